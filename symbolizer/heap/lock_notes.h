/* A thread that blocks on a lock first notes on its stack, for debuggers, which lock that is and how long it will wait.
 * This finds the note in a copy of the stack, and the lock's owner in the live process. docs/runtime.md has the
 * structures. */
#pragma once

#include "symbolizer/heap/types.h"
#include "symbolizer/unwind/walker.h"

struct lock_note {
    bool is_managed; /* a System.Threading.Lock, as opposed to the native monitor of .NET 10 and earlier */
    bool has_timeout;
    /* Of a monitor. A Lock moves, so for that it is the slot of the stack that refers to it. 0 if there is no note. */
    uint64_t address;
};

/* Of System.Threading.Lock and its notes. Zeroed until they are known. */
struct lock_fields {
    uint64_t type;
    uint32_t owner, state;
    uint32_t note_object, note_kind, note_timeout, note_size;
};

struct lock_owner {
    uint64_t address; /* of the id */
    uint32_t id;      /* the layout tells of which kind; 0 if it is not known */
    bool is_free;
};

/* What a native Thread says of the wait that it is in now. */
struct native_wait {
    bool is_for_program; /* as opposed to a wait for a collection, or for a lock of the runtime's own */
    uint64_t note;       /* the address of its note of a monitor, or 0 */
};

bool lock_fields_learn(const struct type_reader *reader, uint64_t core_library, struct lock_fields *ret_fields);
/* `stack` starts at the stack pointer. The result means nothing unless the thread has not run since that was copied. */
struct native_wait native_wait_read(const struct target *target, const struct clr_layout *layout,
                                    uint64_t runtime_thread, uint32_t state_offset, const struct stack_copy *stack);
struct lock_note lock_note_of_monitor(const struct clr_layout *layout, const struct stack_copy *stack, uint64_t note);
/* Only for a stack whose frames show that it waits for a Lock. */
struct lock_note lock_note_find(const struct lock_fields *fields, const struct stack_copy *stack);
/* Where the lock is now, or 0. */
uint64_t lock_note_locate(const struct target *target, const struct lock_note *note);
struct lock_owner lock_read_owner(const struct target *target, const struct lock_fields *fields, bool is_managed,
                                  uint64_t lock);
