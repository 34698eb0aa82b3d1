/* What any local user can run: it passes for a .NET runtime, and costs its profiler as much as it is told to. It prints
 * "ready", and then answers each of these lines with "ok":
 *
 *   hold LIBRARY    loads it
 *   keep LIBRARY    loads it, and works in it for a moment
 *   visit LIBRARY   the same, and then unloads it
 *   nest            works for a moment in one stack that leads through all the libraries that it keeps
 *   list COUNT      lists that many methods in its perf map, all at one address, and works there as the last of them
 *   spread COUNT    lists that many methods, each at an address of its own
 *
 * The libraries are builds of plugin.c. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MAX_KEPT 1000
#define WORK_MILLISECONDS 30
#define METHOD_BYTES 64

typedef int step_fn(void);
typedef int plugin_fn(step_fn *next);

/* A runtime is a file with this export and some megabytes of code. */
long g_dacTable;
__asm__(".pushsection .text; .fill 3000000; .popsection");

/* Code to copy: it calls the function that it is given. */
extern const char method_start[], method_end[];
__asm__(".pushsection .text; method_start: push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret; method_end: "
        ".popsection");

static plugin_fn *kept[MAX_KEPT];
static int kept_count, depth;
static FILE *map;
static char *method;

/* It counts CPU time, so that it gives as many samples on a busy machine. */
__attribute__((noinline)) static int work(void)
{
    const clock_t end = clock() + WORK_MILLISECONDS * CLOCKS_PER_SEC / 1000;
    while (clock() < end)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    return 0;
}

static int descend(void)
{
    return depth < kept_count ? kept[depth++](descend) : work();
}

static void load(const char *command, const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    plugin_fn *plugin = library ? dlsym(library, "plugin") : NULL;
    if (!plugin || kept_count == MAX_KEPT)
        abort();
    if (strcmp(command, "hold") != 0)
        (void)plugin(work);
    if (strcmp(command, "visit") == 0)
        (void)dlclose(library);
    else
        kept[kept_count++] = plugin;
}

static void list(long count, long stride)
{
    static long serial;
    for (long i = 0; i < count; i++)
        (void)fprintf(map, "%lx %x Method%ld\n", (long)method + i * stride, METHOD_BYTES, ++serial);
    (void)fflush(map);
    (void)((plugin_fn *)method)(work);
}

int main(void)
{
    char line[4096];
    (void)snprintf(line, sizeof(line), "/tmp/perf-%d.map", getpid());
    map = fopen(line, "w");
    method = mmap(NULL, METHOD_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(method, method_start, (size_t)(method_end - method_start));
    for (const char *answer = "ready"; puts(answer) > 0 && fflush(stdout) == 0; answer = "ok") {
        if (!fgets(line, sizeof(line), stdin))
            break;
        const char *command = strtok(line, " \n");
        const char *argument = strtok(NULL, "\n");
        depth = 0;
        if (!argument)
            (void)descend();
        else if (argument[0] == '/')
            load(command, argument);
        else
            list(strtol(argument, NULL, 10), strcmp(command, "spread") == 0 ? METHOD_BYTES : 0);
    }
    return 0;
}
