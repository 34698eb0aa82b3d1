/* The thread of a sample, and the way to its memory. */
#pragma once

/* Both programs inline what takes this, so that `is_current` is a constant. */
struct sampled {
    struct task_struct *task;
    struct bpf_perf_event_data *timer; /* if it is the current task */
    bool is_current;
    bool may_chase;
    __u8 state;
    __u32 pid, weight;
    __u64 switches;
    bool is_look, is_hit;
    __u16 probe_tag;
};

static __always_inline long read_user(const struct sampled *thread, void *buffer, __u32 size, __u64 address)
{
    return thread->is_current ? bpf_probe_read_user(buffer, size, (const void *)address)
                              : bpf_copy_from_user_task(buffer, size, (const void *)address, thread->task, 0);
}

static __always_inline __u64 read_user_word(const struct sampled *thread, __u64 address)
{
    __u64 word;
    read_user(thread, &word, sizeof(word), address);
    return word;
}
