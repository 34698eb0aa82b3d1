/* What the BPF programs and user space exchange. */
#pragma once

#include <linux/types.h>

enum {
    RECORD_PAGE_BYTES = 4096,
#ifdef __TARGET_ARCH_arm64
    RECORD_REGISTERS = 33, /* in DWARF's order: x0 to x30, sp, pc */
    RECORD_SP = 31,
#else
    RECORD_REGISTERS = 17, /* in DWARF's order: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, rip */
    RECORD_SP = 7,
#endif
    RECORD_PC = RECORD_REGISTERS - 1,
    RECORD_CODE_BYTES = 32,
    RECORD_MAX_KERNEL_FRAMES = 127,
    RECORD_MAX_STACK_BYTES = 512 * 1024,
    RECORD_MAX_WATCHED = 16384,
    RECORD_MAX_BREAKPOINTS = 4,
};

enum thread_activity {
    THREAD_RUNNING,
    THREAD_QUEUED, /* for a CPU */
    THREAD_BLOCKED,
    THREAD_ACTIVITY_COUNT,
};

/* The value for a watched process: where its runtime keeps a return address that it has replaced to stop a thread. All
 * zero if that is not known. symbolizer/clr/hijack.h explains the fields. */
struct hijack_record {
    __u64 tls_module, tls_offset;
    __u32 state_offset, saved_offset, slot_offset;
    __u8 is_direct;
    __u8 vector_entry_bytes; /* in the C library's vector of each module's thread-local variables */
};

/* What a record says besides, if a look at the threads has asked for it. Such a record counts for no kind. */
struct look_stamp {
    __u32 switches;  /* how often the thread had left a CPU */
    __u16 probe_tag; /* 0 for a thread that was off its CPU */
    __u8 is_look;
};

/* A sample in the ring buffer. `stack` holds `signal_stack_size` bytes of the alternate signal stack, if the thread is
 * on it, and then `stack_size` bytes of the ordinary one. A page that was not resident reads as zeros. */
struct sample_record {
    __u64 time;
    __u32 pid, tid; /* in dnprof's pid namespace */
    char thread_name[16];
    __u64 registers[RECORD_REGISTERS];
    __u64 stack_start, signal_stack_start;
    __u64 first_sp;       /* the main thread's, at the process's first instruction */
    __u64 runtime_thread; /* CoreCLR's native Thread for it, or 0 */
    struct look_stamp look;
    __u32 stack_size, signal_stack_size;
    __u32 chain_offset; /* in `stack`, of a struct chain_record; or 0 */
    __u32 weight;       /* the number of samples that it stands for */
    __u8 state;         /* an enum thread_activity */
    __u8 kernel_depth;
    __u8 has_user_stack;
    __u8 code_size;
    __u8 code[RECORD_CODE_BYTES]; /* at rip, as it was when the sample was taken */
    __u8 is_hit;                  /* a breakpoint has taken it, and no timer */
    __u64 kernel_stack[RECORD_MAX_KERNEL_FRAMES];
    __u8 stack[];
};

/* What the program has done for breakpoints so far. */
struct hit_totals {
    __u64 count;
    __u64 strangers;   /* those of them in other processes, which have code at the same address */
    __u64 nanoseconds; /* that it has run for */
};

/* What a read of the thread iterator gives: a thread that waits where its last sample found it. */
struct repeat_record {
    __u32 tid, weight;
};

/* What a look's pass gives for each thread. */
struct thread_report {
    __u32 tid, inner_tid; /* the latter in the thread's own pid namespace */
    __u32 switches;
    __u16 cpu; /* the last that it was on */
    __u8 state;
    __u8 is_on_cpu;
};

/* The context of the program that copies a running thread's stack. With an address, it does so only if the 32 bits
 * there hold that id. */
struct thread_probe {
    __u64 pid, tid;
    __u64 owner_address, owner_id;
    __u64 tag;
};

/* A read ends when this much has been written. For each stack that goes to the ring the iterator writes an eighth of it
 * in zeros, so that the ring can be drained long before it is full. */
enum {
    RECORD_READ_BYTES = 8192,
    RECORD_PADDING_BYTES = RECORD_READ_BYTES / 8,
};

/* The context of the program that names a kernel address. */
struct kernel_name_query {
    __u64 address;
    char name[248];
};
