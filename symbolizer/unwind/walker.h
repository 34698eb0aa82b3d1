/* Follows a copy of a thread's stack from the interrupted frame to the thread's entry. Each step must move up the stack
 * and land behind a call instruction in executable code, so a wrong rule ends the walk and does not mislead it. */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "symbolizer/frame.h"
#include "symbolizer/unwind/rule.h"

#define WALK_MAX_DEPTH 32768

struct stack_copy {
    uint64_t start;
    struct cursor bytes;
};

/* A thread at the moment of a sample. */
struct thread_state {
    uint64_t time;
    uint64_t registers[REGISTER_COUNT];
    uint64_t first_sp; /* the main thread's, at the process's first instruction */
    struct stack_copy stack, signal_stack;
    bool is_stack_cut;  /* the copy ends at a limit, and not at the thread's entry */
    bool is_in_kernel;  /* so its pc is that of a fault or a system call, and not where a timer has stopped it */
    struct cursor code; /* at the pc; may be empty */
};

enum site_arrival {
    ARRIVAL_UNKNOWN, /* the code could not be read */
    ARRIVAL_AFTER_CALL,
    ARRIVAL_NOT_AFTER_CALL,
};

struct frame_list {
    size_t count;
    struct frame *frames[]; /* leaf first */
};

/* Stands for code into which methods may have been inlined. */
struct inlining {
    /* Gives those that lead to `callee`, and last the frame of the code itself; or NULL. `callee` is NULL unless the
     * code has called a managed method. */
    const struct frame_list *(*find_frames)(struct inlining *inlining, const struct frame *callee);
};

/* What is known of one pc. */
struct unwind_site {
    struct unwind_rule rule;
    struct frame *frame;
    struct frame *line_frame;  /* if set, it is shown in place of `frame` */
    struct inlining *inlining; /* if set, its frames are shown in place of both */
    uint32_t method_key;       /* equal for all code of one method, where a runtime has async thunks; else 0 */
    uint8_t arrival;
    bool is_method;    /* `frame` is that of a managed method */
    bool is_thunk;     /* left out if it has called its own method */
    bool is_hidden;    /* always left out */
    bool is_generated; /* left out if its caller has the next flag */
    bool hides_generated;
    bool is_funclet;    /* a catch, finally or filter block of its method */
    bool is_in_runtime; /* native code of the .NET runtime */
    bool follows_clone; /* the rule is the parent's, and a new thread has no caller */
    bool is_guess;      /* the rule does not come from a table that is known to have held at the sample's time */
};

/* NULL if `pc` is not in executable code. The site need stay valid only until the next call. `is_interrupted` tells a
 * pc that was about to run from a return address, which may still be signed. */
typedef const struct unwind_site *site_finder_fn(void *context, uint64_t pc, bool is_interrupted);

/* Why a walk did not reach the thread's entry. */
enum walk_cut {
    CUT_NONE,
    CUT_TOO_LARGE,
    CUT_NO_TABLE,
    CUT_NO_CALLER,
    CUT_UNKNOWN_CODE,
    CUT_NO_PROCESS,
    CUT_BY_BUDGET,
    CUT_BY_RUNTIME, /* of a stack that the runtime has walked */
    CUT_NO_FRAMES,
    CUT_COUNT,
};

struct walk {
    ARRAY(struct frame *) frames; /* leaf first */
    ARRAY(uint64_t) bottoms;      /* the stack pointer in each, if `keeps_bottoms` is set; inlined ones share it */
    bool keeps_bottoms;
    enum walk_cut cut;
    bool is_inexact; /* a step rests on a guess */
};

/* What a walk remembers of the site before. Zeroed at the leaf. */
struct walk_callee {
    const struct frame *method, *funclet_of;
    uint32_t method_key;
    bool is_generated;
};

/* Such as "no unwind table". */
const char *walk_cut_reason(enum walk_cut cut);
/* Appends a caller. */
int walk_add(struct walk *walk, const struct unwind_site *site, struct walk_callee *callee);
/* Replaces `walk`, whose array is reused. */
void walker_run(const struct thread_state *thread, site_finder_fn *find_site, void *context, struct walk *walk);
