/* The few kernel types that the BPF programs use. Only the names of the fields matter: libbpf relocates each access to
 * the layout of the running kernel. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct mm_struct {
    unsigned long start_stack;
};

struct thread_struct {
    unsigned long fsbase; /* x86-64 */
    struct {
        unsigned long tp_value;
    } uw; /* arm64 */
};

struct sched_info {
    unsigned long long run_delay, last_arrival, last_queued;
};

struct thread_info {
    unsigned int cpu;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int __state; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the kernel's name
    unsigned int flags;
    unsigned int on_cpu; /* a byte in later kernels, and libbpf resizes only what is unsigned */
    unsigned long nvcsw, nivcsw;
    struct sched_info sched_info;
    char comm[16];
    unsigned int in_execve : 1;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task { // NOLINT(bugprone-reserved-identifier): the kernel's name
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

#define PF_IO_WORKER 0x10U

/* Part of the ABI, so it needs no relocation. */
struct pt_regs {
#ifdef __TARGET_ARCH_arm64
    __u64 regs[31], sp, pc, pstate;
#else
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss;
#endif
};

struct bpf_perf_event_data {
    struct pt_regs regs;
};
