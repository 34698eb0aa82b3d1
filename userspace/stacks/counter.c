#include "userspace/stacks/counter.h"

#include "base/clock.h"
#include "symbolizer/names/display_name.h"

#define CACHE_LINE_BYTES 64
#define PREFETCHED_BYTES (16 * KIB)

static void describe_kernel(const struct frame *frame, struct frame_name *name)
{
    const struct counter *counter = frame->owner;
    name->kind = FRAME_KERNEL;
    counter->name_kernel(counter->kernel_context, frame->key, &name->display);
    if (name->display.length == 0)
        frame_name_set_placeholder(name, FRAME_KERNEL, "kernel");
    text_add(&name->display, "_[k]");
    text_add(&name->module, "kernel");
}

static void add_to_entry(struct counter *counter, uint32_t index, uint64_t count, uint64_t bytes)
{
    struct tally_entry *entry = &counter->tally.entries.items[index];
    entry->count += count;
    entry->bytes += bytes;
    entry->inexact_count += entry->is_inexact ? count : 0;
    counter->counts.taken += count;
    counter->counts.truncated += entry->is_truncated ? count : 0;
    counter->counts.inexact += entry->is_inexact ? count : 0;
}

static void walk_sample(struct process_model *model, const struct sample_record *sample, const uint8_t *stack,
                        struct walk *walk)
{
    if (!model || !sample->has_user_stack) {
        walk->frames.count = 0;
        walk->cut = sample->has_user_stack ? CUT_NO_PROCESS : CUT_NONE;
        walk->is_inexact = false;
        return;
    }
    struct thread_state thread = {
        .time = sample->time,
        .first_sp = sample->first_sp,
        .signal_stack = {sample->signal_stack_start, cursor_over(stack, sample->signal_stack_size)},
        .stack = {sample->stack_start, cursor_over(stack + sample->signal_stack_size, sample->stack_size)},
        .is_stack_cut = sample->signal_stack_size + sample->stack_size >= RECORD_MAX_STACK_BYTES,
        .code = cursor_over(sample->code, sample->code_size),
    };
    /* The copy is cold, and each step of the walk would wait for the next of its lines in turn. */
    for (size_t offset = 0; offset < MIN(sample->stack_size, PREFETCHED_BYTES); offset += CACHE_LINE_BYTES)
        __builtin_prefetch(stack + offset);
    _Static_assert(sizeof(thread.registers) == sizeof(sample->registers), "both are in DWARF's order");
    memcpy(thread.registers, sample->registers, sizeof(thread.registers));
    process_walk_copy(model, &thread, walk);
}

static struct frame *find_leaf(struct counter *counter, enum thread_activity state, const struct tally_stack *stack)
{
    if (state == THREAD_RUNNING)
        return NULL;
    return wait_reason_frame(&counter->waits,
                             state == THREAD_QUEUED
                                 ? WAIT_CPU
                                 : wait_reason_find(&counter->waits, stack->kernel, stack->kernel_depth,
                                                    stack->user->frames.items, stack->user->frames.count));
}

void counter_add_sample(struct counter *counter, uint32_t subject, struct process_model *model,
                        const struct sample_record *sample, const uint8_t *stack_bytes)
{
    walk_sample(model, sample, stack_bytes, &counter->walk);
    struct frame *kernel[RECORD_MAX_KERNEL_FRAMES];
    char thread_name[sizeof(sample->thread_name) + 1] = {0};
    memcpy(thread_name, sample->thread_name, sizeof(sample->thread_name));
    struct tally_stack stack = {
        subject, thread_name, &counter->walk, kernel, MIN(sample->kernel_depth, COUNT_OF(kernel)), NULL};
    for (size_t i = 0; i < stack.kernel_depth; i++) {
        const bool is_return_address = i > 0 || sample->state != THREAD_RUNNING;
        kernel[i] = frame_set_get(&counter->kernel_frames, describe_kernel, counter,
                                  sample->kernel_stack[i] - is_return_address);
    }
    stack.leaf = find_leaf(counter, sample->state, &stack);
    uint32_t entry;
    if (tally_find(&counter->tally, &stack, &entry) < 0 ||
        (stack.leaf && hash_map_set_number(&counter->entry_by_thread, sample->tid, entry + 1) < 0))
        counter->counts.lost += sample->weight;
    else
        add_to_entry(counter, entry, sample->weight, 0);
}

uint32_t counter_repeat_waits(struct counter *counter, struct cursor repeats)
{
    uint32_t count = 0;
    while (repeats.left >= sizeof(struct repeat_record)) {
        const uint32_t tid = cursor_u32(&repeats);
        const uint32_t weight = cursor_u32(&repeats);
        const uint64_t entry = weight ? hash_map_number(&counter->entry_by_thread, tid) : 0;
        if (entry)
            add_to_entry(counter, (uint32_t)entry - 1, weight, 0);
        else
            counter->counts.lost += weight;
        count += weight > 0;
    }
    return count;
}

static void describe_type(const struct frame *frame, struct frame_name *name)
{
    display_name_set_type(name, frame->owner);
    name->kind = FRAME_MARKER;
}

void counter_add_allocation(struct counter *counter, uint32_t subject, struct process_model *model,
                            const struct allocation *allocation)
{
    if (allocation->lost_events > 0) {
        counter->counts.lost += allocation->lost_events;
        counter->counts.missing_bytes += allocation->bytes;
        return;
    }
    process_walk_addresses(model, allocation->time, allocation->addresses, &counter->walk);
    if (allocation->is_cut && !counter->walk.cut)
        counter->walk.cut = allocation->addresses.left > 0 ? CUT_BY_RUNTIME : CUT_NO_FRAMES;
    const struct tally_stack stack = {subject, allocation->thread_name, &counter->walk,
                                      .leaf =
                                          frame_set_get_text(&counter->type_frames, describe_type, allocation->type)};
    uint32_t entry;
    if (!stack.leaf || tally_find(&counter->tally, &stack, &entry) < 0) {
        counter->counts.lost++;
        counter->counts.missing_bytes += allocation->bytes;
    } else {
        add_to_entry(counter, entry, 1, allocation->bytes);
    }
}

static void forget_frames(struct counter *counter)
{
    tally_done(&counter->tally);
    wait_reasons_done(&counter->waits);
    hash_map_done(&counter->entry_by_thread);
}

int counter_name(struct counter *counter, tally_labels_fn *find_labels, void *context)
{
    counter->profile.event = counter->event;
    counter->profile.period = counter->event == EVENT_ALLOC ? 0 : SECONDS(1) / counter->hz;
    const int result = tally_resolve(&counter->tally, find_labels, context, &counter->profile);
    forget_frames(counter);
    return result;
}

void counter_note_process(struct counter *counter, uint32_t pid, uint64_t start, uint64_t end)
{
    const uint64_t offset = clock_wall_offset();
    (void)process_table_add(&counter->profile.processes, (struct process_entry){pid, start + offset, end + offset, 0});
}

static struct quality quality_since(const struct sample_counts *earlier, const struct sample_counts *counts,
                                    const struct profile *profile)
{
    struct quality quality = {.lost = counts->lost - earlier->lost,
                              .truncated = counts->truncated - earlier->truncated,
                              .inexact = counts->inexact - earlier->inexact,
                              .missing_bytes = counts->missing_bytes - earlier->missing_bytes};
    (void)profile_count_unnamed(profile, &quality.unnamed);
    return quality;
}

void counter_collect(struct counter *counter, struct profile *profile)
{
    *profile = counter->profile;
    profile->quality = quality_since(&counter->collected, &counter->counts, profile);
    counter->profile = (struct profile){0};
    counter->collected = counter->counts;
}

void counter_add_quality(const struct counter *counter, struct profile *profile, struct text *out)
{
    const size_t start = out->length;
    const struct quality quality = quality_since(&(struct sample_counts){0}, &counter->counts, profile);
    quality_describe(&quality, out);
    (void)profile_add_comment(profile, text_string(out) + start);
}

void counter_done(struct counter *counter)
{
    forget_frames(counter);
    profile_done(&counter->profile);
    ARRAY_DONE(&counter->walk.frames);
    frame_set_done(&counter->kernel_frames);
    frame_set_done(&counter->type_frames);
}
