/* The native side of Graph.cs. It is built without frame pointers. */
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifdef __GLIBC__
#define sigev_notify_thread_id _sigev_un._tid
#endif

#define KEEP __attribute__((noinline))
#define SIGNAL_ON_SAME_STACK (SIGRTMIN + 6)
#define SIGNAL_ON_OWN_STACK (SIGRTMIN + 7)
#define SIGNAL_OF_TIMER (SIGRTMIN + 8)

int burn(int rounds);
int call_back(int (*back)(int), int x);
int with_aligned_frame(int (*back)(int), int x);
int with_sized_frame(int (*back)(int), int x);
int make_system_calls(void);
int raise_signal(int on_own_stack);
int install_handlers(void);

KEEP int burn(int rounds)
{
    volatile int sum = 0;
    for (int i = 0; i < rounds; i++)
        sum = sum ^ i;
    return sum;
}

/* It leaves whole pages of the stack untouched, and so perhaps absent. */
KEEP int with_sized_frame(int (*back)(int), int x)
{
    volatile int *cells = alloca(16384 + (size_t)(x & 64));
    cells[0] = x;
    return back(cells[0]) + cells[0];
}

#ifdef __x86_64__
#define REALIGN __attribute__((force_align_arg_pointer))
#else
#define REALIGN
#endif

/* Realigning and alloca together make the compiler describe the frame with DWARF expressions. */
KEEP REALIGN int with_aligned_frame(int (*back)(int), int x)
{
    volatile int aligned[4] __attribute__((aligned(64))) = {x};
    volatile int *cells = alloca(16 + (size_t)(x & 16));
    cells[0] = x;
    return with_sized_frame(back, aligned[0]) + cells[0];
}

KEEP int call_back(int (*back)(int), int x)
{
    return with_aligned_frame(back, x) + 1;
}

KEEP int make_system_calls(void)
{
    int sum = 0;
    for (int i = 0; i < 200; i++)
        sum ^= getppid();
    return sum;
}

static void on_signal(int number)
{
    (void)burn(30000 + number);
}

static void on_timer(int number)
{
    (void)burn(30000 - number);
}

KEEP int raise_signal(int on_own_stack)
{
    return raise(on_own_stack ? SIGNAL_ON_OWN_STACK : SIGNAL_ON_SAME_STACK) + 1;
}

int install_handlers(void)
{
    /* The runtime's own alternate stack has no room for the timer's signal on top of a null reference's. */
    static char signal_stack[128 * 1024];
    int failed = sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof(signal_stack)}, NULL);

    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    (void)sigfillset(&action.sa_mask);
    failed |= sigaction(SIGNAL_ON_SAME_STACK, &action, NULL);
    action.sa_flags |= SA_ONSTACK;
    failed |= sigaction(SIGNAL_ON_OWN_STACK, &action, NULL);
    action = (struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART};
    failed |= sigaction(SIGNAL_OF_TIMER, &action, NULL);

    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGNAL_OF_TIMER};
    event.sigev_notify_thread_id = gettid();
    const struct itimerspec period = {.it_interval.tv_nsec = 737000, .it_value.tv_nsec = 737000};
    timer_t timer;
    return failed || timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &period, NULL);
}
