/* A native program that hosts the runtime. Usage: host LIBHOSTFXR RUNTIMECONFIG ASSEMBLY
 * A thread calls Strained.Hosted without pause. It prints "ready", and its main thread exits at the next line of input.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum {
    LOAD_ASSEMBLY_AND_GET_FUNCTION = 5
};

static void (*hosted)(void);

static void *work(void *unused)
{
    for (;;)
        hosted();
    return unused;
}

int main(int argc, char **argv)
{
    void *library = argc == 4 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library)
        return 1;
    int (*initialize)(const char *, void *, void **) = dlsym(library, "hostfxr_initialize_for_runtime_config");
    int (*get_delegate)(void *, int, void *) = dlsym(library, "hostfxr_get_runtime_delegate");
    int (*load)(const char *, const char *, const char *, long, void *, void *);
    void *context;
    pthread_t thread;
    if (initialize(argv[2], NULL, &context) || get_delegate(context, LOAD_ASSEMBLY_AND_GET_FUNCTION, &load) ||
        load(argv[3], "Strained, Strained", "Hosted", -1, NULL, &hosted) || pthread_create(&thread, NULL, work, NULL))
        return 1;
    (void)puts("ready");
    (void)fflush(stdout);
    (void)getchar();
    pthread_exit(NULL);
}
