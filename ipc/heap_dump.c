#include "ipc/heap_dump.h"

enum {
    EVENT_TYPES = 15,
    EVENT_ROOTS = 16,
    EVENT_DEPENDENCIES = 17,
    EVENT_OBJECTS = 18,
    EVENT_EDGES = 19,
    EVENT_STATICS = 38,

    ROOT_IS_PINNING = 1,
    ROOT_IS_WEAK = 2,
    STATIC_IS_THREAD_LOCAL = 1,
};

#define SIZE_MASK (((uint64_t)1 << 40) - 1)
#define MAX_EDGES (4 * (uint64_t)HEAP_MAX_OBJECTS)

typedef int entry_reader_fn(struct heap_dump *dump, struct cursor *in);

static int find_type(struct heap_dump *dump, uint64_t id, uint32_t *ret_index)
{
    const uint64_t known = hash_map_number(&dump->type_by_id, id);
    *ret_index = (uint32_t)(known ? known - 1 : dump->type_names.count);
    if (known)
        return 0;
    if (dump->type_names.count == HEAP_MAX_TYPES)
        return -EFBIG;
    return ARRAY_PUSH(&dump->type_names, 0) < 0 ? -ENOMEM : hash_map_set_number(&dump->type_by_id, id, *ret_index + 1);
}

static int read_type(struct heap_dump *dump, struct cursor *in)
{
    AUTO_TEXT struct text name = {0};
    uint32_t index;
    const int result = find_type(dump, cursor_u64(in), &index);
    cursor_skip(in, 17); /* module, token, flags, element type */
    nettrace_read_string(in, &name);
    cursor_skip(in, 8 * (uint64_t)cursor_u32(in)); /* arguments */
    return result < 0 ? result : string_table_intern(&dump->names, text_string(&name), &dump->type_names.items[index]);
}

static int read_object(struct heap_dump *dump, struct cursor *in)
{
    const uint64_t address = cursor_u64(in);
    const uint64_t size = cursor_u64(in);
    const uint64_t type_id = cursor_u64(in);
    const uint64_t edge_count = cursor_u64(in);
    const uint64_t edges_start = dump->objects.count > 0 ? dump->objects.items[dump->objects.count - 1].edges_end : 0;
    if (in->failed || size > SIZE_MASK || edge_count > MAX_EDGES)
        return -EBADMSG;
    uint32_t type;
    const int result = dump->objects.count < HEAP_MAX_OBJECTS ? find_type(dump, type_id, &type) : -EFBIG;
    if (result < 0)
        return result;
    return ARRAY_PUSH(&dump->objects, (struct heap_object){address, size & SIZE_MASK, type & (HEAP_MAX_TYPES - 1),
                                                           edges_start + edge_count});
}

static int read_edge(struct heap_dump *dump, struct cursor *in)
{
    const uint64_t address = cursor_u64(in);
    cursor_skip(in, 4); /* field */
    return dump->edges.count < MAX_EDGES ? ARRAY_PUSH(&dump->edges, address) : -EFBIG;
}

static int add_root(struct heap_dump *dump, uint64_t address, const char *name, uint64_t slot)
{
    struct heap_root root = {.address = address, .slot = slot};
    if (dump->roots.count >= HEAP_MAX_OBJECTS)
        return -EFBIG;
    return string_table_intern(&dump->names, name, &root.name) < 0 ? -ENOMEM : ARRAY_PUSH(&dump->roots, root);
}

static int read_root(struct heap_dump *dump, struct cursor *in)
{
    static const char *const kinds[] = {"stack", "finalizer queue", "handle"};
    const uint64_t address = cursor_u64(in);
    const uint8_t kind = cursor_u8(in);
    const uint32_t flags = cursor_u32(in);
    cursor_skip(in, 8);
    if (flags & ROOT_IS_WEAK || !address)
        return 0;
    const char *name = kind < COUNT_OF(kinds) ? kinds[kind] : "runtime";
    return add_root(dump, address, flags & ROOT_IS_PINNING && kind == 2 ? "pinned handle" : name, 0);
}

static int read_static(struct heap_dump *dump, struct cursor *in)
{
    AUTO_TEXT struct text name = {0};
    const uint64_t slot = cursor_u64(in);
    const uint64_t address = cursor_u64(in);
    cursor_skip(in, 8); /* type */
    text_add(&name, cursor_u32(in) & STATIC_IS_THREAD_LOCAL ? "thread " HEAP_STATIC_ROOT : HEAP_STATIC_ROOT);
    nettrace_read_string(in, &name);
    return add_root(dump, address, text_string(&name), slot);
}

static int read_dependency(struct heap_dump *dump, struct cursor *in)
{
    struct heap_dependency dependency;
    dependency.key = cursor_u64(in);
    dependency.value = cursor_u64(in);
    cursor_skip(in, 8);
    return dump->dependencies.count < HEAP_MAX_OBJECTS ? ARRAY_PUSH(&dump->dependencies, dependency) : -EFBIG;
}

int heap_dump_add(struct heap_dump *dump, const struct nettrace_event *event)
{
    static const struct {
        entry_reader_fn *read;
        uint8_t count_offset, header_size;
    } lists[] = {
        [EVENT_TYPES] = {read_type, 0, 6},      [EVENT_ROOTS] = {read_root, 4, 10},
        [EVENT_OBJECTS] = {read_object, 4, 10}, [EVENT_DEPENDENCIES] = {read_dependency, 4, 10},
        [EVENT_EDGES] = {read_edge, 4, 10},     [EVENT_STATICS] = {read_static, 0, 14},
    };
    if (event->id == EVENT_OBJECTS)
        dump->is_repeating |= dump->object_batches++ > 0 && cursor_field(event->payload, 0, 4) == 0;
    if (event->id >= COUNT_OF(lists) || !lists[event->id].read || dump->is_repeating)
        return 0;
    struct cursor in = cursor_at(event->payload, lists[event->id].header_size);
    int result = 0;
    for (uint64_t count = cursor_field(event->payload, lists[event->id].count_offset, 4);
         count > 0 && result == 0 && !in.failed; count--)
        result = lists[event->id].read(dump, &in);
    return in.failed ? -EBADMSG : result;
}

bool heap_dump_is_consistent(const struct heap_dump *dump)
{
    return dump->objects.count > 0 && dump->objects.items[dump->objects.count - 1].edges_end == dump->edges.count;
}

void heap_dump_done(struct heap_dump *dump)
{
    ARRAY_DONE(&dump->objects);
    ARRAY_DONE(&dump->edges);
    ARRAY_DONE(&dump->roots);
    ARRAY_DONE(&dump->dependencies);
    ARRAY_DONE(&dump->type_names);
    hash_map_done(&dump->type_by_id);
    string_table_done(&dump->names);
}
