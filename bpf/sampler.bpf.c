// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Copies the registers and the live stack of a watched thread into the ring buffer. All unwinding is in user space. */
#include "vmlinux/vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/records.h"

#define PAGE_BYTES ((__u64)RECORD_PAGE_BYTES)
#define PAGE_START(address) ((address) & ~(PAGE_BYTES - 1))
#define RED_ZONE_BYTES 128
#define MAX_PID_NAMESPACE_DEPTH 32
/* A signal frame holds a ucontext below the vector registers, which take up to 11 KB. */
#define SIGNAL_FRAME_MAX_BYTES (12 * 1024)
#define UCONTEXT_STACK_OFFSET 16
#define UCONTEXT_RSP_OFFSET 160

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u32 pid_namespace_inode;
const volatile __u64 wake_up_bytes;
__u64 lost_samples;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, RECORD_MAX_WATCHED);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, __u32);
    __type(value, __u8);
} watched SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} samples SEC(".maps");

/* The pids of the children that watched processes make. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 16 * RECORD_PAGE_BYTES);
} births SEC(".maps");

/* What to copy of the user stacks. */
struct stack_plan {
    __u64 start, top;
    __u64 signal_start, signal_pages;
};

/* The number of `pid` in dnprof's namespace, or 0. No helper gives it for a task in a nested namespace. Global
 * functions are verified once, whatever calls them, which keeps loading quick. */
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

static __always_inline __u64 read_user_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

/* Finds the outermost signal frame of an alternate stack, by the description of that stack which the kernel saved in
 * it, and keeps the stack pointer that the signal interrupted. */
__noinline int find_interrupted_sp(__u64 base, __u64 size, struct stack_plan *plan)
{
    if (!plan)
        return 0;
    const __u64 top = (base + size) & ~(__u64)63;
    for (__u64 below = 512; below < SIGNAL_FRAME_MAX_BYTES; below += 64) {
        const __u64 ucontext = top - below;
        if (read_user_word(ucontext + UCONTEXT_STACK_OFFSET) == base) {
            plan->start = read_user_word(ucontext + UCONTEXT_RSP_OFFSET);
            return 1;
        }
    }
    return 0;
}

__noinline int plan_stack(struct stack_plan *plan)
{
    if (!plan)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    const __u64 sp = plan->start;
    const __u64 signal_base = task->sas_ss_sp;
    const __u64 signal_size = task->sas_ss_size;
    if (sp - signal_base < signal_size && find_interrupted_sp(signal_base, signal_size, plan)) {
        plan->signal_start = PAGE_START(sp - RED_ZONE_BYTES);
        plan->signal_pages = (signal_base + signal_size - plan->signal_start + PAGE_BYTES - 1) / PAGE_BYTES;
    }

    /* The C library puts a thread's control block at the top of its stack; the main thread's stack has no such block.
     */
    const __u64 thread_block = task->thread.fsbase;
    const __u64 first_sp = task->mm->start_stack + sizeof(__u64);
    __u64 top = plan->start + RECORD_MAX_STACK_BYTES;
    if (thread_block > plan->start && thread_block < top)
        top = thread_block;
    if (first_sp > plan->start && first_sp < top)
        top = first_sp;
    plan->top = top;
    plan->start -= RED_ZONE_BYTES;
    return 0;
}

static __always_inline void copy_registers(__u64 *out, const struct pt_regs *user)
{
    const __u64 ordered[RECORD_REGISTERS] = {user->ax,  user->dx,  user->cx,  user->bx,  user->si,  user->di,
                                             user->bp,  user->sp,  user->r8,  user->r9,  user->r10, user->r11,
                                             user->r12, user->r13, user->r14, user->r15, user->ip};
    __builtin_memcpy(out, ordered, sizeof(ordered));
}

static __always_inline void copy_stack(struct sample_record *record, const struct stack_plan *plan, const __u64 room)
{
    __u64 size = plan->top - plan->start;
    barrier_var(size); /* keeps the bound below where the verifier can see it */
    if (size > room)
        size = room;
    record->signal_stack_start = plan->signal_start;
    record->signal_stack_size = 0;
    record->stack_start = plan->start;
    record->stack_size = size;
    if (!plan->signal_pages && bpf_probe_read_user(record->stack, size, (const void *)plan->start) == 0)
        return;

    /* One absent page fails a whole read, so go page by page. */
    const __u64 signal_bytes = plan->signal_pages * PAGE_BYTES;
    const __u64 first_page = PAGE_START(plan->start);
    const __u64 wanted = signal_bytes + plan->top - first_page;
    for (__u64 offset = 0; offset < room && offset < wanted; offset += PAGE_BYTES) {
        const __u64 in_signal_stack = (__u64)((__s64)(offset - signal_bytes) >> 63); /* a mask: no branch to verify */
        const __u64 origin = (plan->signal_start & in_signal_stack) | ((first_page - signal_bytes) & ~in_signal_stack);
        bpf_probe_read_user(record->stack + offset, PAGE_BYTES, (const void *)(origin + offset));
    }
    const __u64 copied = wanted < room ? wanted : room;
    record->signal_stack_size = signal_bytes < copied ? signal_bytes : copied;
    record->stack_start = first_page;
    record->stack_size = copied - record->signal_stack_size;
}

/* `room` must be a constant, as the size of a reservation is. */
static __always_inline void emit(struct bpf_perf_event_data *context, const struct stack_plan *plan, __u32 pid,
                                 const __u64 room)
{
    struct sample_record *record = bpf_ringbuf_reserve(&samples, sizeof(*record) + room, 0);
    if (!record) {
        __sync_fetch_and_add(&lost_samples, 1);
        return;
    }
    struct task_struct *task = bpf_get_current_task_btf();
    record->time = bpf_ktime_get_ns();
    record->pid = pid;
    record->tid = visible_number((__u64)BPF_CORE_READ(task, thread_pid));
    bpf_get_current_comm(record->thread_name, sizeof(record->thread_name));
    record->kernel_depth = 0;
    if ((__s64)context->regs.ip < 0) {
        const long bytes = bpf_get_stack(context, record->kernel_stack, sizeof(record->kernel_stack), 0);
        record->kernel_depth = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
    }

    record->has_user_stack = room > 0;
    if (room > 0) {
        const struct pt_regs *user = (const struct pt_regs *)bpf_task_pt_regs(task);
        copy_registers(record->registers, user);
        record->first_sp = task->mm->start_stack;
        const long failed = bpf_probe_read_user(record->code, sizeof(record->code), (const void *)user->ip);
        record->code_size = failed ? 0 : sizeof(record->code);
        copy_stack(record, plan, room);
    }
    const bool is_filling = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) >= wake_up_bytes;
    bpf_ringbuf_submit(record, is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* Exiting, inside exec, or an io_uring worker: no user code is behind such a sample. */
static __always_inline bool is_kernel_only(struct task_struct *task)
{
    return !task->mm || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) || task->flags & PF_IO_WORKER;
}

SEC("perf_event")
int take_sample(struct bpf_perf_event_data *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const __u32 pid = visible_number((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
    if (!pid || !bpf_map_lookup_elem(&watched, &pid))
        return 0;

    struct stack_plan plan = {.start = ((const struct pt_regs *)bpf_task_pt_regs(task))->sp};
    if (is_kernel_only(task)) {
        emit(context, &plan, pid, 0);
        return 0;
    }
    plan_stack(&plan);

    const __u64 needed = plan.signal_pages * PAGE_BYTES + plan.top - PAGE_START(plan.start);
    if (needed <= 2 * PAGE_BYTES)
        emit(context, &plan, pid, 2 * PAGE_BYTES);
    else if (needed <= 4 * PAGE_BYTES)
        emit(context, &plan, pid, 4 * PAGE_BYTES);
    else if (needed <= 6 * PAGE_BYTES)
        emit(context, &plan, pid, 6 * PAGE_BYTES);
    else if (needed <= 12 * PAGE_BYTES)
        emit(context, &plan, pid, 12 * PAGE_BYTES);
    else if (needed <= 24 * PAGE_BYTES)
        emit(context, &plan, pid, 24 * PAGE_BYTES);
    else if (needed <= 56 * PAGE_BYTES)
        emit(context, &plan, pid, 56 * PAGE_BYTES);
    else
        emit(context, &plan, pid, RECORD_MAX_STACK_BYTES);
    return 0;
}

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
    const __u8 present = 1;
    if (!bpf_map_lookup_elem(&watched, &parent_pid))
        bpf_map_delete_elem(&watched, &pid); /* a stranger may have got the pid of a watched one */
    else if (bpf_map_update_elem(&watched, &pid, &present, BPF_ANY) == 0)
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
