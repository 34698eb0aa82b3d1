/* The programs behind userspace/sources/thread_look.h: they tell which threads have run, and copy stacks on request.
 * They are part of sampler.bpf.c, and are loaded only for locks and for `dnprof dump`. */
#pragma once

/* For each pass: whether it copies stacks, or only reports. */
bool look_copies_stacks;

struct look_history {
    __u32 switches, generation; /* when its stack was last copied */
    __u32 tid, inner_tid;
    __u8 state;
    bool has_copy;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct look_history);
} look_histories SEC(".maps");

static __always_inline __u32 innermost_number(const struct pid *pid)
{
    const struct upid *number =
        (const void *)&pid->numbers[0] + (__u64)BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);
    return BPF_CORE_READ(number, nr);
}

/* A thread that has lost its CPU to dnprof would be running if nobody looked. One switch stamps both with one time. */
static __always_inline __u8 find_activity(const struct task_struct *task)
{
    if (task->__state)
        return THREAD_BLOCKED;
    const bool has_made_way = bpf_core_field_exists(task->sched_info.last_queued) &&
                              task->sched_info.last_queued == bpf_get_current_task_btf()->sched_info.last_arrival;
    return has_made_way ? THREAD_RUNNING : THREAD_QUEUED;
}

SEC("iter.s/task")
int look_at_threads(struct bpf_iter__task *context)
{
    static const char padding[RECORD_PADDING_BYTES];
    struct task_struct *task = context->task;
    if (!task || !task->mm)
        return 0;
    struct look_history *history = bpf_task_storage_get(&look_histories, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!history)
        return 0;
    if (!history->tid) {
        history->tid = visible_number((__u64)BPF_CORE_READ(task, thread_pid));
        history->inner_tid = innermost_number(BPF_CORE_READ(task, thread_pid));
    }

    /* In this order, a thread that is off its CPU with an earlier number of switches has not run since. */
    struct thread_report report = {history->tid, history->inner_tid, .is_on_cpu = task->on_cpu != 0};
    barrier();
    struct sampled thread = {task, .may_chase = true, .state = find_activity(task), .switches = count_switches(task),
                             .is_look = true};
    report.switches = thread.switches;
    report.state = report.is_on_cpu ? THREAD_RUNNING : thread.state;
    if (bpf_core_field_exists(task->thread_info.cpu))
        report.cpu = task->thread_info.cpu;
    bpf_seq_write(context->meta->seq, &report, sizeof(report));
    if (report.is_on_cpu || !look_copies_stacks ||
        (history->has_copy && history->switches == report.switches && history->state == thread.state &&
         history->generation == stack_generation))
        return 0;

    thread.pid = visible_number((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
    history->switches = report.switches;
    history->state = thread.state;
    history->generation = stack_generation;
    history->has_copy = emit_lasting_sample(&thread);
    bpf_seq_write(context->meta->seq, padding, sizeof(padding));
    return 0;
}

/* Run on request, in an interrupt of one CPU. The thread there stands still meanwhile, so a lock that names it as its
 * owner is held by the very stack that is copied. */
SEC("raw_tp")
int probe_thread(const struct thread_probe *probe)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if ((__u32)visible_number((__u64)BPF_CORE_READ(task, thread_pid)) != probe->tid)
        return 0;
    __u32 owner = 0;
    if (probe->owner_address)
        bpf_probe_read_user(&owner, sizeof(owner), (const void *)probe->owner_address);
    if (owner == probe->owner_id)
        emit_sample(&(struct sampled){task, .is_current = true, .may_chase = true, .state = THREAD_RUNNING,
                                      .pid = probe->pid, .switches = count_switches(task), .is_look = true,
                                      .probe_tag = probe->tag});
    return 0;
}
