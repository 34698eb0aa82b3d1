#include "userspace/process/static_roots.h"

#include "symbolizer/heap/statics.h"
#include "symbolizer/heap/type_text.h"
#include "symbolizer/names/display_name.h"
#include "userspace/process/type_memory.h"

#define MAX_FIELDS 1000000
#define MAX_NAME_BYTES (256 * MIB)
#define MAX_HOLDER_SLOTS (1U << 20)
#define ARRAY_BYTES_AROUND_ITEMS 24
#define UNKNOWN_TYPE UINT64_MAX

/* The runtime keeps the references of static fields in the slots of a few arrays, their holders. */
struct static_field {
    uint64_t slot;
    uint32_t told_name, whole_name; /* as an event would have it, and with its class */
};

struct survey {
    const struct type_reader *reader;
    struct heap_dump *dump;
    ARRAY(struct static_field) fields; /* by slot, once all are found */
    struct hash_map told_objects;      /* by slot, of the roots that the runtime has reported */
    ARRAY(size_t) holders;             /* indexes of objects */
    struct hash_map held_types;        /* by address; the index of its type + 1 */
    struct managed_type type;          /* whose fields are being visited */
    struct text type_name;
    int result;
};

static void survey_done(struct survey *survey)
{
    ARRAY_DONE(&survey->fields);
    ARRAY_DONE(&survey->holders);
    hash_map_done(&survey->told_objects);
    hash_map_done(&survey->held_types);
    text_done(&survey->type_name);
}

static bool take_field(void *context, const char *name, uint64_t slot)
{
    struct survey *survey = context;
    struct string_table *names = &survey->dump->names;
    if (survey->fields.count >= MAX_FIELDS || names->storage.total_bytes > MAX_NAME_BYTES ||
        (survey->type_name.length == 0 && !type_text_add(survey->reader, survey->type.address, &survey->type_name)))
        return false;
    AUTO_TEXT struct text told = {0};
    AUTO_TEXT struct text whole = {0};
    text_printf(&told, HEAP_STATIC_ROOT "%s", name);
    text_add(&whole, HEAP_STATIC_ROOT);
    display_name_add_field(text_string(&survey->type_name), name, &whole);
    struct static_field field = {.slot = slot};
    if (string_table_intern(names, text_string(&told), &field.told_name) < 0 ||
        string_table_intern(names, text_string(&whole), &field.whole_name) < 0 ||
        ARRAY_PUSH(&survey->fields, field) < 0)
        survey->result = -ENOMEM;
    return survey->result == 0;
}

static void search_run(void *context, uint64_t address, struct cursor bytes)
{
    struct survey *survey = context;
    const struct type_reader *reader = survey->reader;
    for (; bytes.left >= sizeof(uint64_t); cursor_skip(&bytes, sizeof(uint64_t)), address += sizeof(uint64_t)) {
        const bool may_be_type =
            type_may_start_with(cursor_field(bytes, 0, 8)) &&
            (bytes.left < TYPE_HEADER_BYTES || type_decode(reader->layout, address, bytes, &survey->type));
        if (may_be_type && type_read(reader, address, &survey->type)) {
            text_clear(&survey->type_name);
            statics_visit(reader, &survey->type, take_field, survey);
        }
    }
}

static int compare_fields(const void *left, const void *right)
{
    return COMPARE(((const struct static_field *)left)->slot, ((const struct static_field *)right)->slot);
}

static int find_fields(struct survey *survey, const struct live_process *process, const struct address_space *code)
{
    AUTO(resident_memory_close) struct resident_memory memory;
    AUTO(type_memory_done) struct type_memory types = {0};
    const struct memory_range heap = {survey->dump->heap_start, survey->dump->heap_end};
    if (resident_memory_open(&memory, process) < 0 || type_memory_list(process, code, heap, &types) < 0)
        return 0;
    ARRAY_FOREACH(range, &types.ranges)
        while (range->start < range->end && survey->result == 0)
            resident_memory_visit(&memory, range, 0, search_run, survey);
    ARRAY_SORT(&survey->fields, compare_fields);
    return survey->result;
}

/* The first whose slot is in that range, or NULL. */
static const struct static_field *find_field(const struct survey *survey, uint64_t start, uint64_t size)
{
    size_t low = 0;
    for (size_t high = survey->fields.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (survey->fields.items[middle].slot < start)
            low = middle + 1;
        else
            high = middle;
    }
    const bool is_found = low < survey->fields.count && survey->fields.items[low].slot - start < size;
    return is_found ? &survey->fields.items[low] : NULL;
}

static int rename_told_roots(struct survey *survey)
{
    ARRAY_FOREACH(root, &survey->dump->roots) {
        if (!root->slot || !root->address)
            continue;
        const struct static_field *field = find_field(survey, root->slot, 1);
        if (field && field->told_name == root->name)
            root->name = field->whole_name;
        if (hash_map_set_number(&survey->told_objects, root->slot, root->address) < 0)
            return -ENOMEM;
    }
    return 0;
}

static uint64_t first_edge(const struct heap_dump *dump, size_t object)
{
    return object > 0 ? dump->objects.items[object - 1].edges_end : 0;
}

static int find_holders(struct survey *survey)
{
    const struct heap_dump *dump = survey->dump;
    for (size_t i = 0; i < dump->objects.count; i++) {
        const struct heap_object *object = &dump->objects.items[i];
        if (object->size > sizeof(uint64_t) * MAX_HOLDER_SLOTS || !find_field(survey, object->address, object->size))
            continue;
        for (uint64_t edge = first_edge(dump, i); edge < object->edges_end; edge++)
            if (hash_map_set_number(&survey->held_types, dump->edges.items[edge], UNKNOWN_TYPE) < 0)
                return -ENOMEM;
        if (ARRAY_PUSH(&survey->holders, i) < 0)
            return -ENOMEM;
    }
    ARRAY_FOREACH(object, &dump->objects)
        if (hash_map_number(&survey->held_types, object->address))
            (void)hash_map_set_number(&survey->held_types, object->address, object->type + 1U);
    return 0;
}

/* A slot that is in use now. */
struct held {
    uint64_t slot, object;
};

/* Some slots of a holder, and the references that the walk has reported from there on. */
struct stretch {
    const struct held *slots;
    const uint64_t *edges;
    size_t slot_count, edge_count;
};

static bool may_be_same(const struct survey *survey, uint64_t object_now, uint64_t object_then)
{
    if (object_now == object_then)
        return true;
    const uint64_t type = target_follow(survey->reader->target, object_now, 0) & ~(uint64_t)OBJECT_TYPE_FLAGS;
    return hash_map_number(&survey->dump->type_by_id, type) == hash_map_number(&survey->held_types, object_then);
}

/* Pairs the first `count` slots with the first references, unless one pair cannot be the same object. */
static int add_roots(struct survey *survey, struct stretch stretch, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!may_be_same(survey, stretch.slots[i].object, stretch.edges[i]))
            return 0;
    for (size_t i = 0; i < count; i++) {
        const struct static_field *field = find_field(survey, stretch.slots[i].slot, 1);
        if (field &&
            ARRAY_PUSH(&survey->dump->roots, (struct heap_root){stretch.edges[i], field->slot, field->whole_name}) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Objects may have moved since the walk, so what a slot has now does not say what it had. But the walk lists a holder's
 * references in the order of their slots. The reported fields divide both lists, and between two of those the lists
 * must agree in their lengths and types. New slots are taken from the end. */
static int match_slots(struct survey *survey, struct stretch rest)
{
    for (size_t count = 0; count < rest.slot_count;) {
        const uint64_t told = hash_map_number(&survey->told_objects, rest.slots[count].slot);
        if (!told) {
            count++;
            continue;
        }
        size_t edge = count < rest.edge_count && rest.edges[count] == told ? count : 0;
        while (edge < rest.edge_count && rest.edges[edge] != told)
            edge++;
        if (edge == rest.edge_count)
            return 0;
        if (edge == count && add_roots(survey, rest, count) < 0)
            return -ENOMEM;
        rest = (struct stretch){rest.slots + count + 1, rest.edges + edge + 1, rest.slot_count - count - 1,
                                rest.edge_count - edge - 1};
        count = 0;
    }
    return rest.slot_count >= rest.edge_count ? add_roots(survey, rest, rest.edge_count) : 0;
}

static int add_untold_roots(struct survey *survey, size_t index)
{
    const struct heap_dump *dump = survey->dump;
    const struct heap_object *holder = &dump->objects.items[index];
    const struct target *target = survey->reader->target;
    const size_t length = (uint32_t)target_follow(target, holder->address, ARRAY_LENGTH);
    const uint64_t first = first_edge(dump, index);
    if (holder->size != ARRAY_BYTES_AROUND_ITEMS + sizeof(uint64_t) * length || length == 0 ||
        first == holder->edges_end)
        return 0;
    AUTO_FREE uint64_t *objects = calloc(length, sizeof(*objects));
    AUTO_FREE struct held *slots = calloc(length, sizeof(*slots));
    if (!objects || !slots)
        return -ENOMEM;
    if (target_read(target, holder->address + ARRAY_FIRST_ITEM, objects, length * sizeof(*objects)) < 0)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < length; i++) {
        const uint64_t slot = holder->address + ARRAY_FIRST_ITEM + sizeof(*objects) * i;
        if (objects[i] || hash_map_number(&survey->told_objects, slot))
            slots[count++] = (struct held){slot, objects[i]};
    }
    return match_slots(survey, (struct stretch){slots, &dump->edges.items[first], count, holder->edges_end - first});
}

int static_roots_complete(const struct live_process *process, struct live_heap *heap, struct heap_dump *dump)
{
    AUTO(survey_done) struct survey survey = {.reader = &heap->reader, .dump = dump};
    if (find_fields(&survey, process, heap->assemblies.space) < 0 || rename_told_roots(&survey) < 0 ||
        find_holders(&survey) < 0)
        return -ENOMEM;
    ARRAY_FOREACH(holder, &survey.holders)
        if (add_untold_roots(&survey, *holder) < 0)
            return -ENOMEM;
    return 0;
}
