/* A native program whose stacks are known. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile int sink;

/* It calls nothing, so it needs no frame. */
KEEP static void leaf(int rounds)
{
    for (int i = 0; i < rounds; i++)
        sink = sink ^ i;
}

KEEP static void short_calls(void)
{
    for (int i = 0; i < 5000; i++)
        leaf(sink & 1);
}

KEEP static void sized_frame(int size)
{
    volatile char *bytes = alloca((size_t)size);
    for (int i = 0; i < 100000; i++)
        bytes[0] = (char)i;
    short_calls();
    leaf(30000 + bytes[0]);
}

static void on_signal(int number)
{
    leaf(60000 + number);
}

KEEP static void ask_kernel(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    (void)raise(SIGUSR1);
    (void)raise(SIGUSR2);
}

static void *work(void *unused)
{
    static char signal_stack[64 * 1024];
    (void)sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof(signal_stack)}, NULL);
    for (;;) {
        sized_frame(5000 + (sink & 16));
        ask_kernel();
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    (void)sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    (void)sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    (void)pthread_create(&thread, NULL, work, NULL);
    (void)!write(STDOUT_FILENO, "ready\n", 6);
    return (int)sleep(1000);
}
