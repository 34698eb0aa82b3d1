#include "userspace/awaits/awaited.h"

#include "symbolizer/names/display_name.h"

#define MAX_TYPES 4096
#define MAX_WRAPPERS 4
#define MAX_WORD_BYTES 256
#define TASK_COMPLETE 0x1600000
#define TASKS "System.Threading.Tasks."
#define COMPILER "System.Runtime.CompilerServices."

static const struct sign {
    const char *start; /* of a type's name */
    const char *word;
    const char *inner; /* the field of a wrapper that has what it wraps */
} signs[] = {
    {TASKS "Task+DelayPromise", .word = "timer"},
    {"System.Threading.PeriodicTimer", .word = "timer"},
    {"System.Threading.SemaphoreSlim+", .word = "SemaphoreSlim"},
    {"System.Threading.Channels.", .word = "channel"},
    {"System.Threading.RateLimiting.", .word = "rate limiter"},
    {"System.IO.Pipelines.", .word = "pipe"},
    {"System.IO.RandomAccess", .word = "file"},
    {"Microsoft.Win32.SafeHandles.SafeFileHandle+", .word = "file"},
    {"System.Net.Sockets.", .word = "socket"},
    {"Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets.", .word = "socket"},
    {TASKS "Task+WhenAllPromise", .word = "WhenAll"},
    {TASKS "Task+TwoTaskWhenAnyPromise", .word = "WhenAny"},
    {TASKS "TaskFactory+CompleteOnInvokePromise", .word = "WhenAny"},
    {TASKS "UnwrapPromise", .word = "Task.Run"},
    {TASKS "Continuation", .word = "ContinueWith"},
    {TASKS "Task+CancellationPromise", "WaitAsync", "_task"},
    {TASKS "ValueTask+ValueTaskSourceAsTask", "ValueTask", "_source"},
    {TASKS "ValueTask`1+ValueTaskSourceAsTask", "ValueTask", "_source"},
    {COMPILER "RuntimeAsyncTaskContinuation", "task", "Task"},
    {COMPILER "AsyncHelpers+ValueTaskSourceContinuation", "ValueTask", "Source"},
    {COMPILER "Async", .word = "task"}, /* another method, which several await */
    {COMPILER "Pooling", .word = "task"},
};

struct awaited_type {
    const char *word; /* NULL for a bare task */
    int32_t inner;    /* an offset, or -1; of a bare task, that of its delegate */
};

static bool read_type(const struct type_reader *reader, const struct managed_type *type, struct arena *storage,
                      struct awaited_type *ret_type)
{
    AUTO_TEXT struct text name = {0};
    *ret_type = (struct awaited_type){AWAITED_UNKNOWN, -1};
    if (!type_add_name(reader, type, &name, NULL))
        return true;
    if (strcmp(name.bytes, TASKS "Task") == 0 || strcmp(name.bytes, TASKS "Task`1") == 0) {
        *ret_type = (struct awaited_type){NULL, type_field_offset(reader, type, "m_action")};
        return true;
    }
    for (const struct sign *sign = signs; sign < signs + COUNT_OF(signs); sign++) {
        if (string_after(name.bytes, sign->start)) {
            *ret_type =
                (struct awaited_type){sign->word, sign->inner ? type_field_offset(reader, type, sign->inner) : -1};
            return true;
        }
    }
    AUTO(frame_name_done) struct frame_name shown = {0};
    display_name_set_type(&shown, name.bytes);
    ret_type->word = arena_copy(storage, shown.display.bytes, MIN(shown.display.length, MAX_WORD_BYTES));
    return ret_type->word != NULL;
}

static const struct awaited_type *find_type(struct awaited_cache *cache, const struct type_reader *reader,
                                            uint64_t address)
{
    static const struct awaited_type unknown = {AWAITED_UNKNOWN, -1};
    const struct awaited_type *known = hash_map_pointer(&cache->by_type, address);
    struct managed_type type;
    if (known || !type_read(reader, address, &type))
        return known;
    struct awaited_type *added = NULL;
    if (type.is_collectible || cache->by_type.count >= MAX_TYPES ||
        !(added = arena_alloc(&cache->storage, sizeof(*added))) || !read_type(reader, &type, &cache->storage, added) ||
        hash_map_set_pointer(&cache->by_type, address, added) < 0)
        return &unknown;
    return added;
}

/* NULL unless it is a task that has ended, or whose method is on a thread. */
static const char *describe_progress(const struct link_types *types, const struct target *target, uint64_t object,
                                     uint64_t type)
{
    const struct known_link *known = link_types_find(types, type);
    if (!known || known->type.kind > LINK_ASYNC_TASK || known->type.flags & BOX_IS_POOLED)
        return NULL;
    if (target_follow(target, object, types->process.task_flags) & TASK_COMPLETE)
        return AWAITED_POOL;
    const bool is_running =
        known->type.kind == LINK_ASYNC_TASK && !target_follow(target, object, known->type.async_task.continuations);
    return is_running ? AWAITED_NOTHING : NULL;
}

const char *awaited_describe(struct awaited_cache *cache, const struct link_types *types, const struct target *target,
                             uint64_t *object)
{
    const char *word = NULL;
    uint64_t next = *object;
    for (unsigned depth = 0; depth < MAX_WRAPPERS && next; depth++) {
        const uint64_t address = target_follow(target, next, 0) & ~(uint64_t)OBJECT_TYPE_FLAGS;
        const struct awaited_type *type = find_type(cache, &types->reader, address);
        if (!type)
            break;
        *object = next;
        const char *progress = describe_progress(types, target, next, address);
        if (progress)
            return progress;
        next = type->inner < 0 ? 0 : target_follow(target, next, (uint64_t)type->inner);
        if (!type->word)
            return next ? "Task.Run" : "TaskCompletionSource";
        word = type->word;
    }
    return word;
}

void awaited_cache_done(struct awaited_cache *cache)
{
    hash_map_done(&cache->by_type);
    arena_done(&cache->storage);
}
