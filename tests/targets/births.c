/* Starts one thread after another, so that samples find some before their first instruction. */
#include <pthread.h>
#include <stdio.h>

static void *do_nothing(void *unused)
{
    return unused;
}

int main(void)
{
    (void)puts("ready");
    (void)fflush(stdout);
    for (pthread_t thread; pthread_create(&thread, NULL, do_nothing, NULL) == 0;)
        (void)pthread_join(thread, NULL);
    return 1;
}
