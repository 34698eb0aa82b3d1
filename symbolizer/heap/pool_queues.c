#include "symbolizer/heap/pool_queues.h"

#include "symbolizer/heap/statics.h"

#define WORK_QUEUE "System.Threading.ThreadPoolWorkQueue"
#define CONCURRENT "System.Collections.Concurrent."
#define MAX_QUEUES 32768
#define MAX_SEGMENTS 1024
#define MAX_SEGMENT_SLOTS (1U << 20)

/* The first failure stays, and every later read gives 0. */
struct reading {
    const struct type_reader *reader;
    uint64_t core_library;
    struct managed_type ends; /* of a segment */
    struct text *why;
    int error;
};

struct object {
    uint64_t address;
    struct managed_type type;
};

static void fail(struct reading *reading, int error, const char *problem, const char *name)
{
    if (reading->error == 0)
        reading->error = EXPLAIN(reading->why, error, "%s %s", name, problem);
}

static struct object expect(struct reading *reading, uint64_t address, const char *type_name)
{
    struct object object = {.address = address};
    if (reading->error == 0 && (!type_read_of_object(reading->reader, address, &object.type) ||
                                !type_has_name(reading->reader, &object.type, type_name)))
        fail(reading, -EAGAIN, "is not where it should be", type_name);
    return object;
}

static uint64_t offset_of(struct reading *reading, const struct managed_type *type, const char *name)
{
    const int32_t offset = reading->error == 0 ? type_field_offset(reading->reader, type, name) : 0;
    if (offset < 0)
        fail(reading, -ENOTSUP, "is no field of this runtime", name);
    return (uint64_t)MAX(offset, 0);
}

static uint64_t read_number(struct reading *reading, uint64_t address, size_t size)
{
    uint64_t value = 0;
    if (reading->error == 0 && target_read(reading->reader->target, address, &value, size) < 0)
        fail(reading, -EAGAIN, "cannot be read", "a queue");
    return value;
}

static uint64_t read_field(struct reading *reading, const struct object *object, const char *name, size_t size)
{
    return read_number(reading, object->address + offset_of(reading, &object->type, name), size);
}

static uint64_t read_static(struct reading *reading, const char *type_name, const char *name)
{
    struct managed_type type;
    return statics_find_type(reading->reader, reading->core_library, type_name, &type)
               ? statics_read_object(reading->reader, &type, name)
               : 0;
}

static uint64_t count_segment(struct reading *reading, const struct object *segment)
{
    const uint64_t ends = segment->address + offset_of(reading, &segment->type, "_headAndTail");
    const uint64_t head_address = ends + offset_of(reading, &reading->ends, "Head");
    const uint64_t tail_address = ends + offset_of(reading, &reading->ends, "Tail");
    const uint32_t head = (uint32_t)read_number(reading, head_address, 4);
    uint32_t count = (uint32_t)read_number(reading, tail_address, 4) - head;
    const bool has_head_moved = read_number(reading, head_address, 4) != head;
    const uint64_t slots = read_field(reading, segment, "_slotsMask", 4) + 1;
    if (count >= 2 * slots) /* which is how a segment is closed to more items */
        count -= (uint32_t)(2 * slots);
    if (has_head_moved || count > slots || slots > MAX_SEGMENT_SLOTS)
        fail(reading, -EAGAIN, "changes too fast", "a queue");
    return count;
}

static uint64_t count_shared(struct reading *reading, uint64_t address)
{
    const struct object queue = expect(reading, address, CONCURRENT "ConcurrentQueue`1");
    uint64_t count = 0;
    uint64_t next = read_field(reading, &queue, "_head", 8);
    for (unsigned i = 0; next && i < MAX_SEGMENTS; i++) {
        const struct object segment = expect(reading, next, CONCURRENT "ConcurrentQueueSegment`1");
        count += count_segment(reading, &segment);
        next = read_field(reading, &segment, "_nextSegment", 8);
    }
    if (next)
        fail(reading, -ENOTSUP, "has too many segments", "a queue");
    return count;
}

static uint64_t count_local(struct reading *reading, uint64_t address)
{
    const struct object queue = expect(reading, address, WORK_QUEUE "+WorkStealingQueue");
    const int64_t head = (int32_t)read_field(reading, &queue, "m_headIndex", 4);
    const int64_t tail = (int32_t)read_field(reading, &queue, "m_tailIndex", 4);
    return (uint64_t)MAX(tail - head, 0); /* a thread that takes an item passes the other end for a moment */
}

static uint64_t count_each(struct reading *reading, uint64_t array, uint64_t (*count)(struct reading *, uint64_t))
{
    const uint64_t length = read_number(reading, array + ARRAY_LENGTH, 4);
    if (length > MAX_QUEUES)
        fail(reading, -EAGAIN, "has too many queues", "the pool");
    uint64_t total = 0;
    for (uint64_t i = 0; i < length && reading->error == 0; i++)
        total += count(reading, read_number(reading, array + ARRAY_FIRST_ITEM + 8 * i, 8));
    return total;
}

static bool note_field(void *context, const struct type_field *field)
{
    bool *has_other_queues = context;
    *has_other_queues =
        string_ends_with(field->name, "Queues") && strcmp(field->name, "_assignableWorkItemQueues") != 0;
    return !*has_other_queues;
}

static uint64_t count_all_shared(struct reading *reading, const struct object *pool)
{
    /* A later design keeps the old fields for debuggers, always empty, beside the queues that it uses. */
    bool has_other_queues = false;
    if (reading->error == 0 && type_visit_fields(reading->reader, &pool->type, note_field, &has_other_queues) &&
        has_other_queues)
        fail(reading, -ENOTSUP, "has queues of an unknown kind", "the pool");
    uint64_t total = count_shared(reading, read_field(reading, pool, "workItems", 8));
    total += count_shared(reading, read_field(reading, pool, "highPriorityWorkItems", 8));
    total += count_each(reading, read_field(reading, pool, "_assignableWorkItemQueues", 8), count_shared);
    const int32_t low = reading->error ? -1 : type_field_offset(reading->reader, &pool->type, "lowPriorityWorkItems");
    const uint64_t optional = low < 0 ? 0 : read_number(reading, pool->address + (uint64_t)low, 8);
    return total + (optional ? count_shared(reading, optional) : 0);
}

int pool_queues_read(const struct type_reader *reader, uint64_t core_library, struct pool_queues *ret_queues,
                     struct text *why)
{
    struct reading reading = {reader, core_library, .why = why};
    const uint64_t address = read_static(&reading, "System.Threading.ThreadPool", "s_workQueue");
    uint64_t locals = read_static(&reading, WORK_QUEUE "+WorkStealingQueueList", "s_queues");
    locals = locals ? locals : read_static(&reading, WORK_QUEUE "+WorkStealingQueueList", "_queues");
    if (!address || !locals || !statics_find_type(reader, core_library, CONCURRENT "PaddedHeadAndTail", &reading.ends))
        return EXPLAIN(why, -ENOTSUP, "the pool's queues were not found");
    const struct object pool = expect(&reading, address, WORK_QUEUE);
    ret_queues->shared = count_all_shared(&reading, &pool);
    ret_queues->local = count_each(&reading, locals, count_local);
    return reading.error;
}
