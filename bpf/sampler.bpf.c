// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Copies the registers and the live stack of a watched thread into the ring buffer. All unwinding is in user space.
 *
 * The verifier follows inline code and loops at every use, but a global function once, which keeps loading quick. Such
 * a function can neither sleep nor take a task, so those named "current" serve the timer alone. The thread iterator has
 * bpf_loop() to the same end, which is too new for the oldest kernels that run the timer. */
#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/records.h"
/* It needs the above. */
#include "bpf/chase_thread.h"
#ifdef __TARGET_ARCH_arm64
#include "bpf/arm64.h"
#else
#include "bpf/x86_64.h"
#endif

#define PAGE_BYTES ((__u64)RECORD_PAGE_BYTES)
#define PAGE_START(address) ((address) & ~(PAGE_BYTES - 1))
#define MAX_PID_NAMESPACE_DEPTH 32
#define PROBES_PER_RUN 16
#define PROBED_BYTES_PER_RUN (PROBES_PER_RUN * SIGNAL_FRAME_ALIGNMENT)
#define PROBE_RUNS ((SIGNAL_FRAME_MAX_BYTES - SIGNAL_FRAME_MIN_BYTES + PROBED_BYTES_PER_RUN - 1) / PROBED_BYTES_PER_RUN)
#define LARGE_STACK_BYTES (64 * 1024)
#define THREAD_STATE_HIJACKED 0x80

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u32 pid_namespace_inode;
const volatile __u64 wake_up_bytes, room_for_large_stacks;
const volatile __u64 period;
const volatile bool follows_awaits, has_breakpoints;
__u64 lost_samples[THREAD_ACTIVITY_COUNT];
/* For each pass of the thread iterator: the periods since the last, and a number that changes when user space has
 * forgotten the stacks. */
__u32 elapsed_periods, stack_generation;
__u32 breakpoint_pids[RECORD_MAX_BREAKPOINTS]; /* the process that each is set for */
struct hit_totals hit_totals;

/* Before Linux 6.1, a timer's program may use only a map that is allocated in full. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, RECORD_MAX_WATCHED);
    __type(key, __u32);
    __type(value, struct hijack_record);
} watched SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

/* The pids of the children that watched processes make. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 16 * RECORD_PAGE_BYTES);
} births SEC(".maps");

struct thread_history {
    __u64 switches; /* when its stack was last copied */
    __u64 counted_delay;
    __u32 tid, generation;
    __u8 state;
    bool is_known;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread_history);
} histories SEC(".maps");

/* What to copy of the user stacks. */
struct stack_plan {
    __u64 start, top;
    __u64 signal_start, signal_pages;
    __u64 hijacked_slot, hijacked_return; /* a return address that the runtime has replaced, and its real value */
    __u64 hijacking_stub;
    __u64 runtime_thread;
    __u64 chain; /* the address of its struct chain_record, or 0 */
};

/* The number of `pid` in dnprof's namespace, or 0. No helper gives it for a task in a nested namespace. */
__noinline int visible_number(__u64 pid_address)
{
    const struct pid *pid = (const struct pid *)pid_address;
    const unsigned depth = BPF_CORE_READ(pid, level);
    for (unsigned level = 0; level <= depth && level <= MAX_PID_NAMESPACE_DEPTH; level++) {
        const struct upid *number = (const void *)&pid->numbers[0] + (__u64)level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace_inode)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

/* The vector registers that the kernel saves above a ucontext may hold a copy of an earlier one. Where a ucontext
 * points to those registers, only the true one has them right behind it. */
static __always_inline bool is_copy(const struct sampled *thread, __u64 context)
{
#ifdef UCONTEXT_VECTORS_OFFSET
    return read_user_word(thread, context + UCONTEXT_VECTORS_OFFSET) - context > SIGNAL_FRAME_MIN_BYTES;
#else
    (void)thread;
    (void)context;
    return false;
#endif
}

/* Finds the outermost signal frame of an alternate stack, by the description of that stack which the kernel saved in
 * it. Gives how far below `top` it is, among the next PROBES_PER_RUN places, or 0. */
static __always_inline int probe_signal_stack(const struct sampled *thread, __u64 base, __u64 top, int below)
{
    for (int probe = 0; probe < PROBES_PER_RUN; probe++, below += SIGNAL_FRAME_ALIGNMENT)
        if (read_user_word(thread, top - below + UCONTEXT_STACK_OFFSET) == base && !is_copy(thread, top - below))
            return below;
    return 0;
}

__noinline int probe_current_signal_stack(__u64 base, __u64 top, int below)
{
    return probe_signal_stack(&(struct sampled){.is_current = true}, base, top, below);
}

struct signal_search {
    struct task_struct *task;
    __u64 base, top;
    __u64 found;
};

static long probe_waiting_signal_stack(__u32 run, struct signal_search *search)
{
    const int below = (int)(SIGNAL_FRAME_MIN_BYTES + run * PROBED_BYTES_PER_RUN);
    search->found = probe_signal_stack(&(struct sampled){.task = search->task}, search->base, search->top, below);
    return search->found != 0;
}

/* The stack pointer that the signal interrupted, or 0. */
static __always_inline __u64 find_interrupted_sp(const struct sampled *thread, __u64 base, __u64 size)
{
    const __u64 top = (base + size) & ~(__u64)(SIGNAL_FRAME_ALIGNMENT - 1);
    if (!thread->is_current) {
        struct signal_search search = {thread->task, base, top, 0};
        bpf_loop(PROBE_RUNS, probe_waiting_signal_stack, &search, 0);
        return search.found ? read_user_word(thread, top - search.found + UCONTEXT_SP_OFFSET) : 0;
    }
    for (int below = SIGNAL_FRAME_MIN_BYTES; below < SIGNAL_FRAME_MAX_BYTES; below += PROBED_BYTES_PER_RUN) {
        const int found = probe_current_signal_stack(base, top, below);
        if (found)
            return read_user_word(thread, top - found + UCONTEXT_SP_OFFSET);
    }
    return 0;
}

static __always_inline __u64 find_runtime_thread(const struct sampled *thread, const struct hijack_record *hijack)
{
    __u64 variables = thread_pointer(thread->task);
    if (hijack->tls_module) {
        const __u64 vector = read_user_word(thread, tls_vector_place(variables, hijack));
        variables = read_user_word(thread, vector + hijack->tls_module * hijack->vector_entry_bytes);
    }
    variables += hijack->tls_offset;
    return hijack->is_direct ? variables : read_user_word(thread, variables);
}

/* The real address is kept only until the thread returns, which is why user space cannot read it. */
static __always_inline void plan_hijack(const struct sampled *thread, struct stack_plan *plan)
{
    const __u32 pid = thread->pid;
    const struct hijack_record *hijack = bpf_map_lookup_elem(&watched, &pid);
    const __u64 runtime_thread = hijack && hijack->saved_offset ? find_runtime_thread(thread, hijack) : 0;
    if (!runtime_thread)
        return;
    if (!hijack->is_direct) {
        plan->runtime_thread = runtime_thread;
        if (!(read_user_word(thread, runtime_thread + hijack->state_offset) & THREAD_STATE_HIJACKED))
            return;
    }
    plan->hijacked_return = read_user_word(thread, runtime_thread + hijack->saved_offset);
    plan->hijacked_slot = read_user_word(thread, runtime_thread + hijack->slot_offset);
    if (HAS_LINK_REGISTER)
        plan->hijacking_stub = read_user_word(thread, plan->hijacked_slot);
}

static __always_inline void plan_stack(const struct sampled *thread, struct stack_plan *plan)
{
    struct task_struct *task = thread->task;
    const __u64 sp = ((const struct pt_regs *)bpf_task_pt_regs(task))->sp;
    const __u64 signal_base = task->sas_ss_sp;
    const __u64 signal_size = task->sas_ss_size;
    const __u64 interrupted_sp =
        sp - signal_base < signal_size ? find_interrupted_sp(thread, signal_base, signal_size) : 0;
    plan->start = interrupted_sp ? interrupted_sp : sp;
    if (interrupted_sp) {
        plan->signal_start = PAGE_START(sp - RED_ZONE_BYTES);
        plan->signal_pages = (signal_base + signal_size - plan->signal_start + PAGE_BYTES - 1) / PAGE_BYTES;
    }

    /* The C library puts a thread's control block at the top of its stack. The main thread's has no such block. */
    const __u64 thread_block = thread_pointer(task);
    const __u64 first_sp = task->mm->start_stack + sizeof(__u64);
    __u64 top = plan->start + RECORD_MAX_STACK_BYTES;
    if (thread_block > plan->start && thread_block < top)
        top = thread_block;
    if (first_sp > plan->start && first_sp < top)
        top = first_sp;
    plan->top = top;
    plan->start -= RED_ZONE_BYTES;
    plan_hijack(thread, plan);
}

__noinline int plan_current_stack(struct stack_plan *plan, __u32 pid)
{
    if (plan)
        plan_stack(&(struct sampled){.task = bpf_get_current_task_btf(), .is_current = true, .pid = pid}, plan);
    return 0;
}

/* Copies the page that belongs `offset` bytes into a record's stacks, unless they end before it. */
static __always_inline void copy_page(const struct sampled *thread, __u8 *out, const struct stack_plan *plan,
                                      __u64 offset)
{
    const __u64 signal_bytes = plan->signal_pages * PAGE_BYTES;
    const __u64 in_signal_stack = (__u64)((__s64)(offset - signal_bytes) >> 63); /* a mask: no branch to verify */
    const __u64 address = offset + ((plan->signal_start & in_signal_stack) |
                                    ((PAGE_START(plan->start) - signal_bytes) & ~in_signal_stack));
    const __u64 is_wanted = in_signal_stack | (__u64)((__s64)(address - plan->top) >> 63);
    read_user(thread, out, PAGE_BYTES & is_wanted, address);
}

struct page_pair {
    __u8 pages[2][PAGE_BYTES];
};

struct page_run {
    struct page_pair pairs[4];
};

__noinline int copy_current_pair(struct page_pair *out, const struct stack_plan *plan, __u64 offset)
{
    for (unsigned page = 0; out && plan && page < 2; page++)
        copy_page(&(struct sampled){.is_current = true}, out->pages[page], plan, offset + page * PAGE_BYTES);
    return 0;
}

__noinline int copy_current_run(struct page_run *out, const struct stack_plan *plan, __u64 offset)
{
    for (unsigned pair = 0; out && pair < 4; pair++)
        copy_current_pair(&out->pairs[pair], plan, offset + pair * sizeof(struct page_pair));
    return 0;
}

struct page_copy {
    struct task_struct *task;
    __u8 *out;
    const struct stack_plan *plan;
    __u64 last_offset;
};

static long copy_waiting_page(__u32 page, const struct page_copy *copy)
{
    __u64 offset = page * PAGE_BYTES;
    barrier_var(offset);
    if (offset <= copy->last_offset)
        copy_page(&(struct sampled){.task = copy->task}, copy->out + offset, copy->plan, offset);
    return 0;
}

/* Notes in the record how copy_page() has laid the stacks out. */
__noinline int describe_pages(struct sample_record *record, const struct stack_plan *plan, __u64 room)
{
    if (!record || !plan)
        return 0;
    const __u64 signal_bytes = plan->signal_pages * PAGE_BYTES;
    const __u64 wanted = signal_bytes + plan->top - PAGE_START(plan->start);
    const __u64 copied = wanted < room ? wanted : room;
    record->signal_stack_size = signal_bytes < copied ? signal_bytes : copied;
    record->stack_start = PAGE_START(plan->start);
    record->stack_size = copied - record->signal_stack_size;
    return 0;
}

static __always_inline void copy_stack(const struct sampled *thread, struct sample_record *record,
                                       const struct stack_plan *plan, const __u64 room)
{
    __u64 size = plan->top - plan->start;
    barrier_var(size); /* keeps the bound below where the verifier can see it */
    if (size > room)
        size = room;
    record->signal_stack_start = plan->signal_start;
    record->signal_stack_size = 0;
    record->stack_start = plan->start;
    record->stack_size = size;
    if (!plan->signal_pages && read_user(thread, record->stack, size, plan->start) == 0)
        return;

    /* One absent page fails a whole read, so go page by page. */
    if (!thread->is_current)
        bpf_loop(room / PAGE_BYTES, copy_waiting_page,
                 &(struct page_copy){thread->task, record->stack, plan, room - PAGE_BYTES}, 0);
    const __u64 step = room % sizeof(struct page_run) == 0 ? sizeof(struct page_run) : sizeof(struct page_pair);
#pragma nounroll
    for (__u64 offset = 0; thread->is_current && offset < room; offset += step) {
        if (step == sizeof(struct page_run))
            copy_current_run((void *)record->stack + offset, plan, offset);
        else
            copy_current_pair((void *)record->stack + offset, plan, offset);
    }
    describe_pages(record, plan, room);
}

/* Gives where in the record's stacks the replaced return address is, or an offset beyond any. The registers are put
 * right too, if the thread has just taken that address from the stack. */
__noinline int locate_hijack(struct sample_record *record, const struct stack_plan *plan)
{
    if (!record || !plan)
        return RECORD_MAX_STACK_BYTES;
    undo_hijack_in_registers(record, plan->hijacked_slot, plan->hijacking_stub, plan->hijacked_return);
    if (plan->hijacked_slot - record->stack_start >= record->stack_size)
        return RECORD_MAX_STACK_BYTES;
    return (int)(plan->hijacked_slot - record->stack_start + record->signal_stack_size);
}

static __always_inline void undo_hijack(struct sample_record *record, const struct stack_plan *plan, const __u64 room)
{
    __u64 offset = (__u32)locate_hijack(record, plan);
    barrier_var(offset);
    if (offset <= room - sizeof(__u64))
        *(__u64 *)(record->stack + offset) = plan->hijacked_return;
}

static __always_inline __u64 count_switches(const struct task_struct *task)
{
    return task->nvcsw + task->nivcsw;
}

static __always_inline void copy_kernel_stack(const struct sampled *thread, struct sample_record *record)
{
    long bytes = 0;
    if (thread->is_current && !thread->is_look && (__s64)program_counter(&thread->timer->regs) < 0)
        bytes = bpf_get_stack(thread->timer, record->kernel_stack, sizeof(record->kernel_stack), 0);
    if (!thread->is_current && thread->state == THREAD_BLOCKED)
        bytes = bpf_get_task_stack(thread->task, record->kernel_stack, sizeof(record->kernel_stack), 0);
    record->kernel_depth = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
}

static __always_inline void describe_thread(const struct sampled *thread, struct sample_record *record,
                                            bool has_user_stack)
{
    struct task_struct *task = thread->task;
    record->time = bpf_ktime_get_ns();
    record->pid = thread->pid;
    record->tid = visible_number((__u64)BPF_CORE_READ(task, thread_pid));
    record->weight = thread->weight;
    record->state = thread->state;
    bpf_core_read(record->thread_name, sizeof(record->thread_name), &task->comm);
    record->has_user_stack = has_user_stack;
    if (!has_user_stack)
        return;
    const struct pt_regs *user = (const struct pt_regs *)bpf_task_pt_regs(task);
    copy_registers(record->registers, user);
    record->first_sp = task->mm->start_stack;
    const long failed = read_user(thread, record->code, sizeof(record->code), program_counter(user));
    record->code_size = failed ? 0 : sizeof(record->code);
}

__noinline int describe_current_thread(struct sample_record *record, __u32 pid, int has_user_stack)
{
    if (record)
        describe_thread(&(struct sampled){bpf_get_current_task_btf(), .is_current = true, .pid = pid, .weight = 1},
                        record, has_user_stack);
    return 0;
}

/* `room` must be a constant, as the size of a reservation is. Gives whether the sample is in the ring. */
static __always_inline bool emit(const struct sampled *thread, const struct stack_plan *plan, const __u64 room)
{
    /* The ring's last part is for ordinary stacks, so that a process with huge ones loses only its own samples. */
    const bool fits =
        room < LARGE_STACK_BYTES || bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) + room <= room_for_large_stacks;
    const __u64 chain_bytes = room > 0 && thread->may_chase && follows_awaits ? sizeof(struct chain_record) : 0;
    struct sample_record *record = fits ? bpf_ringbuf_reserve(&samples, sizeof(*record) + room + chain_bytes, 0) : NULL;
    if (!record) {
        const __u8 activity = thread->is_current ? THREAD_RUNNING : thread->state;
        if (!thread->is_hit) /* the kernel's own count of hits shows those */
            __sync_fetch_and_add(&lost_samples[activity < THREAD_ACTIVITY_COUNT ? activity : 0], thread->weight);
        return false;
    }
    const struct task_struct *task = thread->task;
    if (thread->is_current)
        describe_current_thread(record, thread->pid, room > 0);
    else
        describe_thread(thread, record, room > 0);
    record->runtime_thread = plan->runtime_thread;
    record->chain_offset = chain_bytes ? room : 0;
    if (chain_bytes)
        copy_chain((void *)record->stack + room, plan->chain);
    record->look = (struct look_stamp){thread->switches, thread->probe_tag, thread->is_look};
    record->is_hit = thread->is_hit;
    copy_kernel_stack(thread, record);
    if (room > 0) {
        copy_stack(thread, record, plan, room);
        undo_hijack(record, plan, room);
    }
    if (!thread->is_current && (task->on_cpu || count_switches(task) != thread->switches)) {
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP); /* it woke up meanwhile, and the copy may be torn */
        return false;
    }
    const bool is_filling = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) >= wake_up_bytes;
    bpf_ringbuf_submit(record, is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return true;
}

/* Exiting, inside exec, or an io_uring worker: no user code is behind such a sample. */
static __always_inline bool is_kernel_only(struct task_struct *task)
{
    return !task->mm || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) || task->flags & PF_IO_WORKER;
}

/* Gives the chain as a mere number, so that the verifier need not go through all that follows once with it, and once
 * without. */
static __always_inline __u64 chase_for_plan(const struct sampled *thread, const struct stack_plan *plan)
{
    const struct chain_record *chain =
        chase_thread(thread, plan->runtime_thread, plan->start + RED_ZONE_BYTES, plan->top);
    __u64 address;
    bpf_probe_read_kernel(&address, sizeof(address), &chain);
    return address;
}

static __always_inline bool emit_sample(const struct sampled *thread)
{
    struct stack_plan plan = {0};
    if (is_kernel_only(thread->task))
        return emit(thread, &plan, 0);
    if (thread->is_current)
        plan_current_stack(&plan, thread->pid);
    else
        plan_stack(thread, &plan);
    if (thread->may_chase && follows_awaits)
        plan.chain = chase_for_plan(thread, &plan);

    const __u64 needed = plan.signal_pages * PAGE_BYTES + plan.top - PAGE_START(plan.start);
    if (needed <= 2 * PAGE_BYTES)
        return emit(thread, &plan, 2 * PAGE_BYTES);
    if (needed <= 4 * PAGE_BYTES)
        return emit(thread, &plan, 4 * PAGE_BYTES);
    if (needed <= 6 * PAGE_BYTES)
        return emit(thread, &plan, 6 * PAGE_BYTES);
    if (needed <= 12 * PAGE_BYTES)
        return emit(thread, &plan, 12 * PAGE_BYTES);
    if (needed <= 24 * PAGE_BYTES)
        return emit(thread, &plan, 24 * PAGE_BYTES);
    if (needed <= 56 * PAGE_BYTES)
        return emit(thread, &plan, 56 * PAGE_BYTES);
    return emit(thread, &plan, RECORD_MAX_STACK_BYTES);
}

/* Gives whether the sample can stand for the thread until that runs again. */
static __always_inline bool emit_lasting_sample(const struct sampled *thread)
{
    const bool is_emitted = emit_sample(thread);
    return !(follows_awaits && was_chase_disturbed()) && is_emitted;
}

/* A timer's cookie is 0, and a breakpoint's its number, from 1. */
static __always_inline int sample_current(struct bpf_perf_event_data *context, bool may_chase)
{
    const __u64 cookie = has_breakpoints ? bpf_get_attach_cookie(context) : 0;
    const __u64 hit_at = cookie ? bpf_ktime_get_ns() : 0;
    struct task_struct *task = bpf_get_current_task_btf();
    const __u32 pid = visible_number((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
    if (cookie && pid != breakpoint_pids[(cookie - 1) % RECORD_MAX_BREAKPOINTS])
        __sync_fetch_and_add(&hit_totals.strangers, 1);
    else if (pid && bpf_map_lookup_elem(&watched, &pid))
        emit_sample(&(struct sampled){task, context, .is_current = true, may_chase, THREAD_RUNNING, pid, .weight = 1,
                                      .is_hit = cookie != 0});
    if (!cookie)
        return 0;
    __sync_fetch_and_add(&hit_totals.count, 1);
    __sync_fetch_and_add(&hit_totals.nanoseconds, bpf_ktime_get_ns() - hit_at);
    return 1; /* from Linux 6.10 on, only such a hit counts towards the event's limit */
}

/* Only one of these two is loaded. The first has nothing that is too new for the oldest kernels. */
SEC("perf_event")
int take_sample(struct bpf_perf_event_data *context)
{
    return sample_current(context, false);
}

SEC("perf_event")
int take_chased_sample(struct bpf_perf_event_data *context)
{
    return sample_current(context, true);
}

/* Looking takes a CPU from some thread, which is then found queued. So a queued thread counts not for the period, but
 * for the time that the scheduler says it has spent in queues since it was last found in one. */
static __always_inline __u32 weigh_queued(const struct task_struct *task, struct thread_history *history)
{
    if (!bpf_core_field_exists(task->sched_info.run_delay))
        return elapsed_periods;
    const __u32 weight = (task->sched_info.run_delay - history->counted_delay) / period;
    history->counted_delay += weight * period;
    return weight;
}

/* Loaded only for elapsed time. It visits each thread of one process; the timers see to those that are on a CPU. */
SEC("iter.s/task")
int take_waits(struct bpf_iter__task *context)
{
    static const char padding[RECORD_PADDING_BYTES];
    struct task_struct *task = context->task;
    if (!task || !task->mm)
        return 0;
    struct thread_history *history = bpf_task_storage_get(&histories, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!history)
        return 0;
    if (!history->is_known && bpf_core_field_exists(task->sched_info.run_delay))
        history->counted_delay = task->sched_info.run_delay;
    history->is_known = true;

    struct sampled thread = {task, .may_chase = true, .state = task->__state ? THREAD_BLOCKED : THREAD_QUEUED,
                             .switches = count_switches(task)};
    if (task->on_cpu)
        return 0;
    thread.weight = thread.state == THREAD_BLOCKED ? elapsed_periods : weigh_queued(task, history);
    if (thread.weight == 0)
        return 0;
    if (history->switches == thread.switches && history->state == thread.state &&
        history->generation == stack_generation) {
        const struct repeat_record repeat = {history->tid, thread.weight};
        bpf_seq_write(context->meta->seq, &repeat, sizeof(repeat));
        return 0;
    }

    thread.pid = visible_number((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
    history->tid = visible_number((__u64)BPF_CORE_READ(task, thread_pid));
    history->switches = thread.switches;
    history->generation = stack_generation;
    history->state = emit_lasting_sample(&thread) ? thread.state : THREAD_RUNNING;
    bpf_seq_write(context->meta->seq, padding, sizeof(padding));
    return 0;
}

#include "bpf/looks.h"

/* Loaded only for a launched command: its children are watched from their first instruction. */
SEC("raw_tp/sched_process_fork")
int follow_fork(struct bpf_raw_tracepoint_args *context)
{
    const struct task_struct *parent = (const void *)context->args[0];
    const struct task_struct *child = (const void *)context->args[1];
    if (BPF_CORE_READ(child, group_leader) != child)
        return 0;
    const __u32 parent_pid = visible_number((__u64)BPF_CORE_READ(parent, group_leader, thread_pid));
    __u32 pid = visible_number((__u64)BPF_CORE_READ(child, thread_pid));
    const struct hijack_record unknown = {0};
    if (!bpf_map_lookup_elem(&watched, &parent_pid))
        bpf_map_delete_elem(&watched, &pid); /* a stranger may have got the pid of a watched one */
    else if (bpf_map_update_elem(&watched, &pid, &unknown, BPF_ANY) == 0)
        bpf_ringbuf_output(&births, &pid, sizeof(pid), BPF_RB_FORCE_WAKEUP);
    return 0;
}

/* Run on request, and much quicker than reading /proc/kallsyms. */
SEC("syscall")
int name_kernel_address(struct kernel_name_query *query)
{
    static const char format[] = "%ps";
    char name[sizeof(query->name)] __attribute__((aligned(8))) = {0};
    __u64 address = query->address;
    bpf_snprintf(name, sizeof(name), format, &address, sizeof(address));
    __builtin_memcpy(__builtin_assume_aligned(query->name, 8), name, sizeof(name));
    return 0;
}
