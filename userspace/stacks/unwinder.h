/* Turns a sample into its stack of frames. Set the kernel's namer, and leave the rest zero. */
#pragma once

#include "symbolizer/process_walk.h"
#include "userspace/stacks/sample.h"
#include "userspace/stacks/splice.h"
#include "userspace/stacks/wait_reason.h"

/* From the root: the user's frames, the kernel's, and a last one that is no code. Both lists are leaf first. */
struct stack {
    struct walk user;
    struct frame *kernel[RECORD_MAX_KERNEL_FRAMES];
    size_t kernel_depth;
    struct frame *leaf;            /* a type, a reason for waiting, or NULL */
    struct sample_request request; /* as far as the stack confirms it */
    bool has_chain;                /* `user` has awaiting frames */
    bool lacks_chain;              /* it is of resumed code, but the callers could not be confirmed */
};

/* Appends the name of the kernel function at an address, or nothing. */
typedef void kernel_namer_fn(void *context, uint64_t address, struct text *out);

struct unwinder {
    kernel_namer_fn *name_kernel;
    void *kernel_context;

    struct stack stack;
    struct frame_set kernel_frames, type_frames, collection_frames, awaited_frames;
    struct wait_reasons waits;
    struct splicer splicer;
    const struct frame *resumed; /* the method of the last stack that was, or NULL */
};

/* The result is valid until the next call; NULL for a sample that has no stack of its own, or if memory has run out.
 * `model` is NULL for a process that was gone before it could be opened. */
const struct stack *unwinder_run(struct unwinder *unwinder, struct process_model *model, const struct sample *sample);
/* Call it before any process's frames are freed. */
void unwinder_forget_frames(struct unwinder *unwinder);
void unwinder_done(struct unwinder *unwinder);
