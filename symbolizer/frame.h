/* A frame is what a stack is made of: a function that the unwinder has identified, and that is named later, once,
 * however many samples it is in. */
#pragma once

#include "base/arena.h"
#include "base/hash_map.h"
#include "base/text.h"

/* Before the file's name, in the placeholder of a Native AOT method. */
#define FRAME_UNNAMED_AOT "managed code in "
/* The awaiting frame that stands between the awaiting callers and the code that was resumed. */
#define FRAME_RESUMED "[resumed]"
/* In a wait for a lock, the waiter's frames are before this one, and the holder's after it. */
#define FRAME_HELD_BY "[held by]"
/* The leaves of a thread that waits and of a pending chain begin so. */
#define FRAME_WAIT "[wait] "
#define FRAME_AWAIT "[await] "
/* Ends the raw name of a method that has no frame of its own, as the JIT has put its code into its caller's. */
#define FRAME_INLINED_MARK " [inlined]"

enum frame_kind {
    FRAME_MANAGED,
    FRAME_STUB,
    FRAME_NATIVE,
    FRAME_KERNEL,
    FRAME_MARKER, /* no code: [truncated], a label put at the root, a type, a reason for waiting */
};

struct frame_name {
    enum frame_kind kind;
    bool is_placeholder; /* it says where the code is, not which function */
    bool is_awaiting;    /* it is not on the thread's stack, but awaits the frame after it */
    struct text display;
    struct text raw;    /* all that is known; the display name if left empty */
    struct text module; /* the assembly or the file, if known */
    struct text file;   /* the source file, if `line` is not 0 */
    uint32_t line;
};

/* A method's name that outlives what it was read from. */
struct kept_name {
    enum frame_kind kind;
    const char *display, *raw, *module; /* `display` is NULL if there is none */
};

struct frame;
typedef void frame_describe_fn(const struct frame *frame, struct frame_name *name);

struct frame {
    frame_describe_fn *describe;
    void *owner;
    uint64_t key;
    uint32_t mark; /* zero at first; it belongs to whoever counts the stacks */
};

/* The frames of one owner, by key. A zeroed set is empty. */
struct frame_set {
    struct hash_map by_key;
    struct arena storage;
};

/* Finds or makes the frame with that key. NULL if memory has run out. */
struct frame *frame_set_get(struct frame_set *set, frame_describe_fn *describe, void *owner, uint64_t key);
/* The same with a text as the key. The owner is a copy of it. */
struct frame *frame_set_get_text(struct frame_set *set, frame_describe_fn *describe, const char *text);
size_t frame_set_bytes(const struct frame_set *set);
void frame_set_done(struct frame_set *set);

/* Replaces `name`, whose buffers are reused. */
void frame_describe(const struct frame *frame, struct frame_name *name);
/* Naming a frame once reads all that naming it later needs. `frame` may be NULL. */
void frame_read_for_name(const struct frame *frame);
/* Sets the name `[WHERE]`, for code of an unknown function. */
void frame_name_set_placeholder(struct frame_name *name, enum frame_kind kind, const char *where);

size_t frame_name_kept_bytes(const struct frame_name *name);
/* Gives none for an empty name, or if memory has run out. */
struct kept_name frame_name_keep(const struct frame_name *name, struct arena *storage);
void frame_name_set_kept(struct frame_name *name, const struct kept_name *kept);

static inline bool frame_raw_name_is_inlined(const char *raw)
{
    return string_ends_with(raw, FRAME_INLINED_MARK);
}

void frame_name_clear(struct frame_name *name);
void frame_name_done(struct frame_name *name);
