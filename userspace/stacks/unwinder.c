#include "userspace/stacks/unwinder.h"

#include "symbolizer/names/display_name.h"
#include "userspace/profile/gc_causes.h"

#define CACHE_LINE_BYTES 64
#define PREFETCHED_BYTES (16 * KIB)

static void describe_kernel(const struct frame *frame, struct frame_name *name)
{
    const struct unwinder *unwinder = frame->owner;
    name->kind = FRAME_KERNEL;
    unwinder->name_kernel(unwinder->kernel_context, frame->key, &name->display);
    if (name->display.length == 0)
        frame_name_set_placeholder(name, FRAME_KERNEL, "kernel");
    text_add(&name->display, "_[k]");
    text_add(&name->module, "kernel");
}

static void describe_type(const struct frame *frame, struct frame_name *name)
{
    const char *note = strchrnul(frame->owner, SAMPLE_TYPE_NOTE);
    AUTO_TEXT struct text type = {0};
    text_append(&type, frame->owner, (size_t)(note - (const char *)frame->owner));
    display_name_set_type(name, text_string(&type));
    name->kind = FRAME_MARKER;
    if (!note[0])
        return;
    text_printf(&name->display, " (%s)", note + 1);
    text_printf(&name->raw, " (%s)", note + 1);
}

static void describe_collection(const struct frame *frame, struct frame_name *name)
{
    name->kind = FRAME_MARKER;
    text_printf(&name->display, GC_CAUSES_LEAF "%s", (const char *)frame->owner);
}

static void describe_awaited(const struct frame *frame, struct frame_name *name)
{
    name->kind = FRAME_MARKER;
    text_printf(&name->display, "[await] %s", (const char *)frame->owner);
}

static void clear_walk(struct walk *walk, enum walk_cut cut)
{
    walk->frames.count = 0;
    walk->cut = cut;
    walk->is_inexact = false;
}

static void walk_copy(struct process_model *model, const struct sample_record *record, const uint8_t *bytes,
                      struct walk *walk)
{
    struct thread_state thread = {
        .time = record->time,
        .first_sp = record->first_sp,
        .signal_stack = {record->signal_stack_start, cursor_over(bytes, record->signal_stack_size)},
        .stack = {record->stack_start, cursor_over(bytes + record->signal_stack_size, record->stack_size)},
        .is_stack_cut = record->signal_stack_size + record->stack_size >= RECORD_MAX_STACK_BYTES,
        .is_in_kernel = record->kernel_depth > 0,
        .code = cursor_over(record->code, record->code_size),
    };
    /* The copy is not in the CPU's cache, and each step of the walk would wait for the next of its lines in turn. */
    for (size_t offset = 0; offset < MIN(record->stack_size, PREFETCHED_BYTES); offset += CACHE_LINE_BYTES)
        __builtin_prefetch(bytes + offset);
    _Static_assert(sizeof(thread.registers) == sizeof(record->registers), "both are in DWARF's order");
    memcpy(thread.registers, record->registers, sizeof(thread.registers));
    process_walk_copy(model, &thread, walk);
}

static struct frame *find_wait(struct unwinder *unwinder, const struct sample *sample)
{
    const enum thread_activity activity = sample->record->state;
    const struct stack *stack = &unwinder->stack;
    if (activity == THREAD_RUNNING)
        return NULL;
    return wait_reason_frame(&unwinder->waits,
                             activity == THREAD_QUEUED
                                 ? WAIT_CPU
                                 : wait_reason_find(&unwinder->waits, stack->kernel, stack->kernel_depth,
                                                    stack->user.frames.items, stack->user.frames.count,
                                                    stack->user.cut ? NULL : sample->thread_name));
}

static const struct stack *take_splice(struct unwinder *unwinder, const struct splice *splice)
{
    unwinder->stack.request = splice->request;
    unwinder->stack.has_chain = splice->has_chain;
    unwinder->stack.lacks_chain = splice->resumed && !splice->has_chain;
    unwinder->resumed = splice->resumed;
    return &unwinder->stack;
}

/* So that an allocation's stack reads like those that the runtime has walked. */
static void drop_native_frames(struct walk *walk)
{
    size_t kept = 0;
    ARRAY_FOREACH(frame, &walk->frames)
        if (!*frame || !native_image_of(*frame))
            walk->frames.items[kept++] = *frame;
    walk->frames.count = kept;
}

static const struct stack *unwind_copied(struct unwinder *unwinder, struct process_model *model,
                                         const struct sample *sample)
{
    const struct sample_record *record = sample->record;
    struct stack *stack = &unwinder->stack;
    stack->user.keeps_bottoms = sample->chain != NULL;
    if (model && record->has_user_stack)
        walk_copy(model, record, sample->stack_bytes, &stack->user);
    else
        clear_walk(&stack->user, record->has_user_stack ? CUT_NO_PROCESS : CUT_NONE);
    if (sample->kinds == EVENT_BIT(EVENT_ALLOC))
        drop_native_frames(&stack->user);
    stack->kernel_depth = MIN(record->kernel_depth, COUNT_OF(stack->kernel));
    for (size_t i = 0; i < stack->kernel_depth; i++) {
        const bool is_return_address = i > 0 || record->state != THREAD_RUNNING;
        stack->kernel[i] = frame_set_get(&unwinder->kernel_frames, describe_kernel, unwinder,
                                         record->kernel_stack[i] - is_return_address);
    }
    stack->leaf = sample->type ? frame_set_get_text(&unwinder->type_frames, describe_type, sample->type)
                               : find_wait(unwinder, sample);
    struct splice splice = {0};
    if (model && record->has_user_stack && sample->chain &&
        splice_into_walk(&unwinder->splicer, model, sample, &stack->user, &splice) < 0)
        return NULL;
    return take_splice(unwinder, &splice);
}

static const struct stack *unwind_walked(struct unwinder *unwinder, struct process_model *model,
                                         const struct sample *sample)
{
    struct stack *stack = &unwinder->stack;
    if (model)
        process_walk_addresses(model, sample->time, sample->addresses, &stack->user);
    else
        clear_walk(&stack->user, CUT_NO_PROCESS);
    if (sample->is_cut && !stack->user.cut)
        stack->user.cut = CUT_BY_RUNTIME;
    stack->kernel_depth = 0;
    stack->leaf = sample->kinds == EVENT_BIT(EVENT_GC)
                      ? frame_set_get_text(&unwinder->collection_frames, describe_collection, sample->type)
                      : frame_set_get_text(&unwinder->type_frames, describe_type, sample->type);
    return stack->leaf ? take_splice(unwinder, &(struct splice){0}) : NULL;
}

static const struct stack *unwind_pending(struct unwinder *unwinder, struct process_model *model,
                                          const struct sample *sample)
{
    struct stack *stack = &unwinder->stack;
    struct splice splice;
    clear_walk(&stack->user, CUT_NONE);
    stack->kernel_depth = 0;
    stack->leaf = frame_set_get_text(&unwinder->awaited_frames, describe_awaited, sample->type);
    if (!model || !sample->chain || !stack->leaf ||
        splice_pending(&unwinder->splicer, model, sample, &stack->user, &splice) < 0)
        return NULL;
    return take_splice(unwinder, &splice);
}

const struct stack *unwinder_run(struct unwinder *unwinder, struct process_model *model, const struct sample *sample)
{
    if (sample->form == SAMPLE_COPIED)
        return unwind_copied(unwinder, model, sample);
    if (sample->form == SAMPLE_PENDING)
        return unwind_pending(unwinder, model, sample);
    return sample->form == SAMPLE_WALKED ? unwind_walked(unwinder, model, sample) : NULL;
}

void unwinder_forget_frames(struct unwinder *unwinder)
{
    wait_reasons_done(&unwinder->waits);
    splicer_done(&unwinder->splicer);
}

void unwinder_done(struct unwinder *unwinder)
{
    unwinder_forget_frames(unwinder);
    ARRAY_DONE(&unwinder->stack.user.frames);
    ARRAY_DONE(&unwinder->stack.user.bottoms);
    frame_set_done(&unwinder->kernel_frames);
    frame_set_done(&unwinder->type_frames);
    frame_set_done(&unwinder->collection_frames);
    frame_set_done(&unwinder->awaited_frames);
}
