#include "userspace/sources/thread_look.h"

#include "base/clock.h"

/* A probe's tag is this, or the index of a lock + 1. That is also the number of a holder's kept stack. */
#define TAG_OF_THREAD UINT16_MAX
#define FIRST_NUMBER_OF_THREADS (LOOK_MAX_LOCKS + 1)

#define THREAD_FOREACH(thread, look)                                                                                   \
    ARRAY_FOREACH(thread, &(look)->threads)                                                                            \
        if ((thread)->report.tid)

static const struct live_process *live_of(const struct thread_look *look)
{
    return look->process->diagnostics->process;
}

int thread_look_init(struct thread_look *look, struct source_process *process)
{
    look->process = process;
    look->waits = (struct lock_waits){.process = live_of(look), .model = process->model, .kept = process->run->kept};
    const bool is_alive = live_of(look)->pid_fd >= 0;
    look->fd = is_alive ? sampler_open_look(process->run->sampler, live_of(look)->pid) : -1;
    sampler_forget_waits(process->run->sampler); /* its threads may have been copied for an earlier look */
    return is_alive ? MIN(look->fd, 0) : 0;
}

void thread_look_close(struct thread_look *look)
{
    close_fd(&look->fd);
}

void thread_look_done(struct thread_look *look)
{
    thread_look_close(look);
    lock_waits_done(&look->waits);
    ARRAY_DONE(&look->threads);
    hash_map_done(&look->index_by_tid);
    ARRAY_DONE(&look->locks);
}

const struct kept_stack *thread_look_stack(const struct thread_look *look, struct look_copy copy)
{
    return kept_stacks_find(look->process->run->kept, look->process->model, copy.number, copy.time);
}

static struct looked_thread *find_thread(const struct thread_look *look, uint32_t tid)
{
    const uint64_t found = hash_map_number(&look->index_by_tid, tid);
    return found ? &look->threads.items[found - 1] : NULL;
}

/* Gives its index + 1, or 0 if there is no room. */
static size_t add_thread(struct thread_look *look, uint32_t tid)
{
    while (look->first_free < look->threads.count && look->threads.items[look->first_free].report.tid)
        look->first_free++;
    const size_t index = look->first_free;
    look->has_too_many_threads |= index == LOOK_MAX_THREADS;
    if (index == LOOK_MAX_THREADS || ARRAY_RESERVE(&look->threads, index + 1) < 0 ||
        hash_map_set_number(&look->index_by_tid, tid, index + 1) < 0)
        return 0;
    look->threads.count = MAX(look->threads.count, index + 1);
    look->threads.items[index] = (struct looked_thread){.copy.number = FIRST_NUMBER_OF_THREADS + (uint32_t)index};
    look->thread_count++;
    return index + 1;
}

static void drop_ended_threads(struct thread_look *look)
{
    const size_t earlier_count = look->thread_count;
    THREAD_FOREACH(thread, look)
    {
        if (thread->last_look != look->number) {
            *thread = (struct looked_thread){0};
            look->thread_count--;
        }
    }
    if (look->thread_count == earlier_count)
        return;
    look->first_free = 0;
    hash_map_done(&look->index_by_tid);
    THREAD_FOREACH(thread, look)
    (void)hash_map_set_number(&look->index_by_tid, thread->report.tid, 1 + (size_t)(thread - look->threads.items));
}

static bool next_report(struct cursor *in, struct thread_report *ret_report)
{
    for (const uint8_t *bytes; (bytes = cursor_take(in, sizeof(*ret_report)));) {
        memcpy(ret_report, bytes, sizeof(*ret_report));
        if (ret_report->tid)
            return true;
    }
    return false;
}

static void drain(const struct thread_look *look)
{
    (void)look->process->run->drain_ring(look->process->run, true);
}

static void take_first_reports(void *context, struct cursor in)
{
    struct thread_look *look = context;
    for (struct thread_report report; next_report(&in, &report);) {
        size_t found = hash_map_number(&look->index_by_tid, report.tid);
        if (!found && !(found = add_thread(look, report.tid)))
            continue;
        struct looked_thread *thread = &look->threads.items[found - 1];
        thread->report = report;
        thread->last_look = look->number;
        thread->is_still = thread->is_waiting = false;
        thread->lock = NULL;
    }
    drain(look);
}

static bool is_as_copied(const struct looked_thread *thread, const struct thread_report *report)
{
    return thread->copy.time && !thread->stamp.probe_tag && !report->is_on_cpu &&
           report->switches == thread->stamp.switches;
}

bool thread_look_is_current(const struct thread_look *look, const struct looked_thread *thread)
{
    return thread_look_stack(look, thread->copy) &&
           (thread->copy.time >= look->started_at || is_as_copied(thread, &thread->report));
}

static void take_second_reports(void *context, struct cursor in)
{
    for (struct thread_report report; next_report(&in, &report);) {
        struct looked_thread *thread = find_thread(context, report.tid);
        if (thread)
            thread->is_still = is_as_copied(thread, &report);
    }
}

static const struct kept_stack *keep(const struct thread_look *look, struct sample *sample, struct look_copy *copy)
{
    const struct sample_sink *sink = &look->process->run->sink;
    sample->kept_as = copy->number;
    copy->time = sample->time;
    (void)sink->take(sink->context, NULL, sample);
    return thread_look_stack(look, *copy);
}

static void take_holder(struct thread_look *look, struct sample *sample, size_t index)
{
    /* A record may have been held up in the ring since an earlier look, when the index was another lock's. */
    struct looked_lock *lock = index < look->locks.count ? &look->locks.items[index] : NULL;
    if (lock && lock->probed_at && sample->time >= lock->probed_at)
        (void)keep(look, sample, &lock->copy);
}

static uint32_t read_id_in_runtime(const struct thread_look *look, uint64_t runtime_thread)
{
    const struct target target = live_process_target(live_of(look));
    const struct clr_layout *layout = &look->process->model->runtime.layout;
    return layout->has_managed_owners ? (uint32_t)target_follow(&target, runtime_thread, layout->thread_id) : 0;
}

void thread_look_take(struct thread_look *look, struct sample *sample)
{
    const struct sample_record *record = sample->record;
    struct looked_thread *thread = find_thread(look, record->tid);
    if (record->look.probe_tag && record->look.probe_tag != TAG_OF_THREAD) {
        take_holder(look, sample, record->look.probe_tag - 1U);
    } else if (thread) {
        const struct kept_stack *kept = keep(look, sample, &thread->copy);
        if (record->runtime_thread != thread->runtime_thread || !thread->id_in_runtime)
            thread->id_in_runtime = read_id_in_runtime(look, record->runtime_thread);
        thread->runtime_thread = record->runtime_thread;
        thread->stamp = record->look;
        thread->was_heap_moving = sample->chain && sample->chain->was_heap_moving;
        thread->wait = kept ? lock_waits_find(&look->waits, sample, &kept->stack) : (struct lock_wait){0};
    }
}

static void probe(const struct thread_look *look, const struct looked_thread *thread, struct lock_owner owner,
                  uint16_t tag)
{
    const struct thread_probe request = {(uint32_t)live_of(look)->pid, thread->report.tid, owner.address, owner.id,
                                         tag};
    sampler_probe(look->process->run->sampler, thread->report.cpu, &request);
}

/* Only a copy tells the id that a thread has in the runtime, and a thread may never be found off its CPU. */
static void introduce_running_threads(const struct thread_look *look, unsigned *probes)
{
    THREAD_FOREACH(thread, look)
    if (thread->report.is_on_cpu && !thread->id_in_runtime && (*probes)++ < LOOK_MAX_PROBES)
        probe(look, thread, (struct lock_owner){0}, TAG_OF_THREAD);
}

static void find_holder(struct thread_look *look, struct looked_lock *lock, bool is_managed, unsigned *probes)
{
    const struct target target = live_process_target(live_of(look));
    const struct lock_owner owner = lock_read_owner(&target, &look->waits.fields, is_managed, lock->address);
    const bool has_runtime_ids = look->process->model->runtime.layout.has_managed_owners;
    lock->is_free = owner.is_free;
    if (!owner.id)
        return;
    THREAD_FOREACH(thread, look)
    {
        if ((has_runtime_ids ? thread->id_in_runtime : thread->report.inner_tid) != owner.id)
            continue;
        lock->holder = 1 + (uint32_t)(thread - look->threads.items);
        const bool has_long_waited = is_as_copied(thread, &thread->report) && thread->copy.time < look->started_at &&
                                     thread->report.state == THREAD_BLOCKED;
        if (!has_long_waited && (*probes)++ < LOOK_MAX_PROBES) {
            lock->probed_at = clock_now();
            probe(look, thread, owner, (uint16_t)lock->copy.number);
        }
        return;
    }
    if (has_runtime_ids)
        introduce_running_threads(look, probes);
}

static const struct looked_lock *find_lock(struct thread_look *look, struct lock_wait *wait, unsigned *probes)
{
    if (!lock_waits_locate(&look->waits, wait)) {
        look->has_met_moving_lock = true;
        return NULL;
    }
    const uint64_t address = wait->address;
    ARRAY_FOREACH(lock, &look->locks)
        if (lock->address == address)
            return lock;
    if (!address || look->locks.count == LOOK_MAX_LOCKS)
        return NULL;
    struct looked_lock *lock = &look->locks.items[look->locks.count++];
    *lock = (struct looked_lock){address, .copy.number = (uint32_t)look->locks.count};
    find_holder(look, lock, wait->note.is_managed, probes);
    return lock;
}

/* Gives whether a second pass has anything to confirm. */
static bool read_locks(struct thread_look *look)
{
    /* The threads point to the locks, so those must not move. */
    const bool has_holders = !live_heap_obstacle(look->process->model) &&
                             ARRAY_RESERVE(&look->locks, MIN(look->thread_count, LOOK_MAX_LOCKS)) == 0;
    bool needs_pass = false;
    unsigned probes = 0;
    THREAD_FOREACH(thread, look)
    {
        if (!is_as_copied(thread, &thread->report) || thread->report.state != THREAD_BLOCKED)
            continue;
        thread->is_waiting = thread->wait.is_for_lock;
        if (thread->is_waiting && has_holders)
            thread->lock = find_lock(look, &thread->wait, &probes);
        needs_pass |= thread->lock || thread->wait.new_chain;
    }
    return needs_pass;
}

static bool is_confirmed(const struct thread_look *look, const struct looked_thread *waiter)
{
    const struct target target = live_process_target(live_of(look));
    const struct looked_lock *lock = waiter->lock;
    return waiter->is_still && thread_look_stack(look, lock->copy) &&
           &look->threads.items[lock->holder - 1] != waiter &&
           lock_note_locate(&target, &waiter->wait.note) == lock->address;
}

static void confirm(struct thread_look *look)
{
    ARRAY_FOREACH(lock, &look->locks)
        if (lock->holder && look->threads.items[lock->holder - 1].is_still)
            lock->copy = look->threads.items[lock->holder - 1].copy;
    THREAD_FOREACH(thread, look)
    {
        if (thread->is_still)
            lock_waits_confirm(&look->waits, &thread->wait);
        thread->is_waiting &= !thread->wait.new_chain;
        thread->finds_lock_free = thread->lock && thread->lock->is_free;
        if (thread->lock && !is_confirmed(look, thread))
            thread->lock = NULL;
    }
}

void thread_look_run(struct thread_look *look, bool wants_running)
{
    struct sampler *sampler = look->process->run->sampler;
    look->number++;
    look->started_at = clock_now();
    look->locks.count = 0;
    look->has_met_moving_lock = false;
    if (look->fd >= 0)
        sampler_look(sampler, look->fd, true, take_first_reports, look);
    drop_ended_threads(look);
    const bool needs_pass = read_locks(look);
    if (needs_pass && look->fd >= 0)
        sampler_look(sampler, look->fd, false, take_second_reports, look);
    THREAD_FOREACH(thread, look)
    {
        if (wants_running && thread->report.is_on_cpu) {
            probe(look, thread, (struct lock_owner){0}, TAG_OF_THREAD);
            drain(look);
        }
    }
    drain(look);
    confirm(look);
}

void thread_look_describe_gaps(const struct thread_look *look, struct text *lines)
{
    const char *obstacle = live_heap_obstacle(look->process->model);
    if (obstacle)
        text_printf(lines, "the holders of locks cannot be read: %s\n", obstacle);
    if (!lock_waits_sees_monitors(&look->waits))
        text_add(lines, "waits for locks are missing: dnprof cannot find the threads of this build of the runtime\n");
    if (look->has_too_many_threads)
        text_printf(lines, "only %d of its threads were looked at\n", LOOK_MAX_THREADS);
}
