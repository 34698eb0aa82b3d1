#include "userspace/sources/lock_waits.h"

#include "base/clock.h"

#define MAX_FRAMES 32
#define MAX_CHAINS 4096
#define RETRY_FOR_FIELDS SECONDS(1)

/* The meaning of a chain is one of these, or the last plus the distance of the monitor's note from the stack pointer.
 */
enum {
    CHAIN_OF_RUNTIME = 1,
    CHAIN_OF_PROGRAM,
    CHAIN_OF_MONITOR,
};

/* The native frames at the leaf. */
struct native_chain {
    uint64_t hash;
    unsigned frames_in_runtime;
};

static struct native_chain find_chain(const struct process_model *model, const struct walk *walk)
{
    struct native_chain chain = {0};
    for (size_t i = 0; model->runtime_module && i < MIN(walk->frames.count, MAX_FRAMES); i++) {
        const struct frame *frame = walk->frames.items[i];
        if (!native_image_of(frame))
            break;
        chain.hash = hash_bytes(&frame->key, sizeof(frame->key), chain.hash) | 1;
        chain.frames_in_runtime += native_image_of(frame) == model->runtime_module->native;
    }
    return chain;
}

static bool names_show_lock(struct frame *const *frames, size_t depth)
{
    AUTO(frame_name_done) struct frame_name name = {0};
    for (size_t i = 0; i < depth; i++) {
        frame_describe(frames[i], &name);
        const char *text = text_string(&name.display);
        if (name.kind != FRAME_MANAGED)
            continue;
        if (string_after(text, "System.Threading.Lock.Try"))
            return true;
        if (!string_after(text, "System.Threading.") && !string_after(text, "Interop."))
            return false;
    }
    return false;
}

static bool is_entering_lock(struct kept_stacks *kept, const struct walk *walk)
{
    const size_t depth = MIN(walk->frames.count, MAX_FRAMES);
    const uint64_t key = hash_bytes(walk->frames.items, depth * sizeof(void *), 0);
    const uint64_t known = hash_map_number(&kept->lock_entry_by_frames, key);
    if (known)
        return known - 1;
    const bool is_entering = names_show_lock(walk->frames.items, depth);
    (void)hash_map_set_number(&kept->lock_entry_by_frames, key, is_entering + 1U);
    return is_entering;
}

static void learn_fields(struct lock_waits *waits)
{
    if (waits->fields.type || clock_now() < waits->next_try_for_fields)
        return;
    waits->next_try_for_fields = clock_now() + RETRY_FOR_FIELDS;
    AUTO(live_heap_close) struct live_heap heap;
    struct managed_type object;
    if (live_heap_open(&heap, waits->process, waits->model) &&
        type_read(&heap.reader, target_follow(&heap.target, heap.runtime.globals[CLR_GLOBAL_OBJECT_TYPE], 0), &object))
        (void)lock_fields_learn(&heap.reader, object.module, &waits->fields);
}

static uint64_t read_meaning(const struct lock_waits *waits, uint64_t runtime_thread, const struct stack_copy *copy)
{
    const struct target target = live_process_target(waits->process);
    const struct native_wait wait =
        native_wait_read(&target, &waits->model->runtime.layout, runtime_thread,
                         module_hijack_code(waits->model->runtime_module)->state_offset, copy);
    if (wait.note)
        return CHAIN_OF_MONITOR + wait.note - copy->start;
    return wait.is_for_program ? CHAIN_OF_PROGRAM : CHAIN_OF_RUNTIME;
}

static bool has_native_waits(const struct process_model *model)
{
    return model->runtime_module && model->runtime.is_known_version && model->runtime.layout.monitor_wait_kind;
}

bool lock_waits_sees_monitors(const struct lock_waits *waits)
{
    return !has_native_waits(waits->model) || module_hijack_code(waits->model->runtime_module);
}

struct lock_wait lock_waits_find(struct lock_waits *waits, const struct sample *sample, const struct stack *stack)
{
    const struct sample_record *record = sample->record;
    struct lock_wait wait = {0};
    if (record->state != THREAD_BLOCKED || !record->has_user_stack || stack->user.frames.count == 0)
        return wait;
    const uint64_t sp = record->registers[RECORD_SP];
    const struct cursor bytes = cursor_over(sample->stack_bytes + record->signal_stack_size, record->stack_size);
    const struct stack_copy copy = {sp, cursor_at(bytes, sp - record->stack_start)};

    /* A single-file application has the one native function of a managed wait in the same file as the runtime. */
    const struct native_chain chain = find_chain(waits->model, &stack->user);
    if (chain.frames_in_runtime > 1) {
        if (!has_native_waits(waits->model) || !record->runtime_thread || !lock_waits_sees_monitors(waits))
            return wait;
        wait.meaning = hash_map_number(&waits->meaning_by_chain, chain.hash);
        if (!wait.meaning) {
            wait.new_chain = chain.hash;
            wait.meaning = read_meaning(waits, record->runtime_thread, &copy);
        }
    }
    if (wait.meaning >= CHAIN_OF_MONITOR) {
        wait.is_for_lock = true;
        wait.note = lock_note_of_monitor(&waits->model->runtime.layout, &copy, sp + wait.meaning - CHAIN_OF_MONITOR);
    } else if (wait.meaning != CHAIN_OF_RUNTIME && is_entering_lock(waits->kept, &stack->user)) {
        learn_fields(waits);
        wait.is_for_lock = true;
        wait.note = lock_note_find(&waits->fields, &copy);
    }
    return wait;
}

void lock_waits_confirm(struct lock_waits *waits, struct lock_wait *wait)
{
    if (wait->new_chain && waits->meaning_by_chain.count < MAX_CHAINS)
        (void)hash_map_set_number(&waits->meaning_by_chain, wait->new_chain, wait->meaning);
    wait->new_chain = 0;
}

/* A waiter's pointer is updated before its Lock is moved, and until then may lead to another. */
bool lock_waits_locate(struct lock_waits *waits, struct lock_wait *wait)
{
    const struct target target = live_process_target(waits->process);
    const uint64_t address = lock_note_locate(&target, &wait->note);
    if (wait->note.is_managed && address != wait->address &&
        live_heap_is_moving(waits->process, waits->model, &waits->moving_count))
        return false;
    wait->address = address;
    return true;
}

void lock_waits_done(struct lock_waits *waits)
{
    hash_map_done(&waits->meaning_by_chain);
}
