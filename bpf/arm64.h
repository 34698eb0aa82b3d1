/* What the BPF programs need to know of arm64. */
#pragma once

#define RED_ZONE_BYTES 0
#define HAS_LINK_REGISTER 1
#define LINK_REGISTER 30
/* A signal frame holds a ucontext of 4.5 KB, and beyond it the vector registers that do not fit. */
#define SIGNAL_FRAME_MIN_BYTES 4096
#define SIGNAL_FRAME_MAX_BYTES (14 * 1024)
#define SIGNAL_FRAME_ALIGNMENT 16
#define UCONTEXT_STACK_OFFSET 16
#define UCONTEXT_SP_OFFSET 432

static __always_inline __u64 program_counter(const struct pt_regs *registers)
{
    return registers->pc;
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
    return task->thread.uw.tp_value;
}

static __always_inline void copy_registers(__u64 *out, const struct pt_regs *user)
{
    bpf_probe_read_kernel(out, RECORD_REGISTERS * sizeof(*out), user);
}

/* glibc keeps the vector of thread-local variables at the thread pointer. musl, whose entries are words, below it. */
static __always_inline __u64 tls_vector_place(__u64 pointer, const struct hijack_record *hijack)
{
    return hijack->vector_entry_bytes == sizeof(__u64) ? pointer - sizeof(__u64) : pointer;
}

/* From the epilogue on, the stub's address is in the link register. Either copy may be signed, in its upper half. */
static __always_inline void undo_hijack_in_registers(struct sample_record *record, __u64 slot, __u64 stub, __u64 real)
{
    if (slot && (__u32)record->registers[LINK_REGISTER] == (__u32)stub)
        record->registers[LINK_REGISTER] = real;
}
