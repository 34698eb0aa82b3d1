/* A profiler inside the runtime, as an APM agent is: it hooks every entry and exit, and has methods compiled again. It
 * keeps its counts in the file that PROFILER_COUNTS names. Interfaces are called by the numbers of their slots. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter" /* every slot has the same four */

enum {
    QUERY_INTERFACE = 0,
    FACTORY_CREATE_INSTANCE = 3,
    CALLBACK_INITIALIZE = 3,
    CALLBACK_REJIT_FINISHED = 85,
    CALLBACK_SLOTS = 89,
    INFO_GET_FUNCTION_INFO = 15,
    INFO_SET_EVENT_MASK = 16,
    INFO_SET_HOOKS_WITH_INFO = 62,
    INFO_REQUEST_REJIT = 73,
    EVENTS = 0x20 | 0x1000 | 0x40000 | 0x8000000, /* compilations, entries and exits, ReJIT, frame information */
    NO_INTERFACE = (int)0x80004002,
};

typedef int method_fn(void *self, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d);

struct object {
    method_fn **slots;
};

static volatile struct {
    uint64_t entries, exits, recompilations;
} * counts;
static struct object *info;
static volatile uintptr_t latest_function;

int DllGetClassObject(const void *class_id, const void *interface_id, void **ret_factory);

#define CALL(object, slot, a, b, c, d)                                                                                 \
    (object)->slots[slot](object, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d))
#define METHOD(name) static int name(void *self, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)

static void profiler_hook_entry(uintptr_t function)
{
    latest_function = function;
    counts->entries++;
}

static void profiler_hook_exit(void)
{
    counts->exits++;
}

static void *recompile_what_runs(void *unused)
{
    for (;;) {
        (void)usleep(100000);
        uintptr_t type;
        uintptr_t module;
        uint32_t token;
        if (latest_function && CALL(info, INFO_GET_FUNCTION_INFO, latest_function, &type, &module, &token) == 0)
            (void)CALL(info, INFO_REQUEST_REJIT, 1, &module, &token, 0);
    }
    return unused;
}

METHOD(succeed)
{
    return 0;
}

METHOD(note_recompilation)
{
    counts->recompilations++;
    return 0;
}

/* The first word of an interface's id tells IUnknown and the callbacks 2 to 4 from the later ones. */
METHOD(query_callback)
{
    const uint32_t id = *(const uint32_t *)a;
    const int is_known = id == 0 || id == 0x8a8cc829 || id == 0x4fd2ed52 || id == 0x7b63b2e3;
    *(void **)b = is_known ? self : NULL;
    return is_known ? 0 : NO_INTERFACE;
}

METHOD(initialize)
{
    static const uint32_t info_4[] = {0x0d8fdcaa, 0x47bf6257, 0xda94bfb1, 0xee6684c8};
    const char *path = getenv("PROFILER_COUNTS");
    pthread_t thread;
    counts = mmap(NULL, sizeof(*counts), PROT_WRITE, MAP_SHARED, path ? open(path, O_RDWR | O_CLOEXEC) : -1, 0);
    if (counts == MAP_FAILED || CALL((struct object *)a, QUERY_INTERFACE, info_4, &info, 0, 0) != 0 ||
        CALL(info, INFO_SET_EVENT_MASK, EVENTS, 0, 0, 0) != 0 ||
        CALL(info, INFO_SET_HOOKS_WITH_INFO, profiler_hook_entry, profiler_hook_exit, profiler_hook_exit, 0) != 0)
        abort();
    return pthread_create(&thread, NULL, recompile_what_runs, NULL);
}

METHOD(create_callback)
{
    static method_fn *slots[CALLBACK_SLOTS];
    static struct object callback = {slots};
    for (int slot = 0; slot < CALLBACK_SLOTS; slot++)
        slots[slot] = succeed;
    slots[QUERY_INTERFACE] = query_callback;
    slots[CALLBACK_INITIALIZE] = initialize;
    slots[CALLBACK_REJIT_FINISHED] = note_recompilation;
    *(void **)c = &callback;
    return 0;
}

int DllGetClassObject(const void *class_id, const void *interface_id, void **ret_factory)
{
    static method_fn *slots[] = {succeed, succeed, succeed, [FACTORY_CREATE_INSTANCE] = create_callback, succeed};
    static struct object factory = {slots};
    *ret_factory = &factory;
    return 0;
}
