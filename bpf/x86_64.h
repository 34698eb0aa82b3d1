/* What the BPF programs need to know of x86-64. */
#pragma once

#define RED_ZONE_BYTES 128
#define HAS_LINK_REGISTER 0
/* A signal frame holds a ucontext below the vector registers, which take up to 11 KB. */
#define SIGNAL_FRAME_MIN_BYTES 512
#define SIGNAL_FRAME_MAX_BYTES (12 * 1024)
#define SIGNAL_FRAME_ALIGNMENT 64
#define UCONTEXT_STACK_OFFSET 16
#define UCONTEXT_SP_OFFSET 160
#define UCONTEXT_VECTORS_OFFSET 224

static __always_inline __u64 program_counter(const struct pt_regs *registers)
{
    return registers->ip;
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
    return task->thread.fsbase;
}

static __always_inline void copy_registers(__u64 *out, const struct pt_regs *user)
{
    const __u64 ordered[RECORD_REGISTERS] = {user->ax,  user->dx,  user->cx,  user->bx,  user->si,  user->di,
                                             user->bp,  user->sp,  user->r8,  user->r9,  user->r10, user->r11,
                                             user->r12, user->r13, user->r14, user->r15, user->ip};
    __builtin_memcpy(out, ordered, sizeof(ordered));
}

/* The C library keeps the vector of thread-local variables behind the thread pointer. */
static __always_inline __u64 tls_vector_place(__u64 pointer, const struct hijack_record *hijack)
{
    (void)hijack;
    return pointer + sizeof(__u64);
}

/* A thread that has just returned into the runtime's stub is shown where it would have been. */
static __always_inline void undo_hijack_in_registers(struct sample_record *record, __u64 slot, __u64 stub, __u64 real)
{
    (void)stub;
    if (slot + sizeof(__u64) == record->registers[RECORD_SP]) {
        record->registers[RECORD_PC] = real;
        record->code_size = 0;
    }
}
