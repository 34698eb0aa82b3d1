/* Stands in for a .NET 8 process in the captures that are kept, which may hold nobody's code but ours. So it has no C
 * library and no vDSO. tests/tools/make_captures.py lays out its "runtime" and its managed code, and passes them and an
 * assembly as open files. For x86-64. */
#include <asm/signal.h>
#include <asm/unistd.h>
#include <linux/auxvec.h>
#include <linux/mman.h>

#define KEEP __attribute__((noinline))
#define PAGE_BYTES 4096L
#define RUNTIME_ADDRESS 0x10000000L
#define ASSEMBLY_ADDRESS 0x10100000L
#define MAPPED_BYTES 0x10000L

enum {
    RUNTIME_FD = 3,
    ASSEMBLY_FD = 4,
};

typedef void managed_fn(void (*callee)(void));

void start(const long *stack);
void return_from_signal(void);

/* What dnprof knows a runtime by: the export, the version, and some megabytes. */
__attribute__((visibility("default"))) long g_dacTable = RUNTIME_ADDRESS;
char version[] = "@(#)Version 8.0.1525.0";
__asm__(".pushsection .text; .fill 3000000; .popsection");

__asm__(".globl _start; .type _start, @function; _start: .cfi_startproc; .cfi_undefined rip; mov %rsp, %rdi;"
        "call start; hlt; .cfi_endproc; .size _start, . - _start;"
        "nop; return_from_signal: mov $15, %rax; syscall");

static inline long ask(long number, long first, long second, long third, long fourth, long fifth)
{
    register long r10 __asm__("r10") = fourth;
    register long r8 __asm__("r8") = fifth;
    register long r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

KEEP static void spin(void)
{
    for (volatile int i = 0; i < 2000000; i++)
        continue;
}

KEEP static void on_signal(void)
{
    spin();
}

KEEP static void work(void)
{
    const long nap[] = {0, 30000000};
    spin();
    for (int i = 0; i < 10000; i++)
        (void)ask(__NR_getppid, 0, 0, 0, 0, 0);
    (void)ask(__NR_kill, ask(__NR_getpid, 0, 0, 0, 0, 0), SIGUSR1, 0, 0, 0);
    (void)ask(__NR_nanosleep, (long)nap, 0, 0, 0, 0);
}

/* The kernel refuses to unmap a part of it, so the first size that works is the right one. */
static void unmap_vdso(const long *stack)
{
    const long *entry = stack + stack[0] + 2;
    while (*entry++)
        continue;
    while (entry[0] != AT_SYSINFO_EHDR)
        entry += 2;
    for (long size = PAGE_BYTES; ask(__NR_munmap, entry[1], size, 0, 0, 0) < 0;)
        size += PAGE_BYTES;
}

void start(const long *stack)
{
    static char signal_stack[4 * PAGE_BYTES];
    const long alternate[] = {(long)signal_stack, 0, sizeof(signal_stack)};
    const long action[] = {(long)on_signal, SA_ONSTACK | SA_RESTORER | SA_SIGINFO, (long)return_from_signal, 0};
    unmap_vdso(stack);
    (void)ask(__NR_sigaltstack, (long)alternate, 0, 0, 0, 0);
    (void)ask(__NR_rt_sigaction, SIGUSR1, (long)action, 0, sizeof(long), 0);
    (void)ask(__NR_mmap, ASSEMBLY_ADDRESS, MAPPED_BYTES, PROT_READ, MAP_PRIVATE | MAP_FIXED, ASSEMBLY_FD);
    (void)ask(__NR_mmap, RUNTIME_ADDRESS, MAPPED_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
              MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS, -1);
    (void)ask(__NR_read, RUNTIME_FD, RUNTIME_ADDRESS, MAPPED_BYTES, 0, 0);
    (void)ask(__NR_prctl, 15 /* PR_SET_NAME */, (long)".NET Finalizer", 0, 0, 0);
    for (;;)
        ((managed_fn *)(RUNTIME_ADDRESS + MAPPED_BYTES / 2 + 0x100))(work);
}
