#include "userspace/profile/retention.h"

#include "symbolizer/names/display_name.h"

#define MAX_PATH_DEPTH 100
#define NOT_FOUND UINT32_MAX

struct search {
    const struct heap_dump *dump;
    struct profile *profile;
    uint32_t labels;
    uint32_t *functions;  /* by type */
    uint32_t *by_address; /* a hash table of objects + 1, a quarter the size of a general one */
    size_t table_size;
    uint32_t *nodes; /* by object; 0 until it is reached */
    uint32_t *queue;
    size_t queued, visited;
    struct hash_map steps;           /* from a node and a function to the next node */
    struct hash_map last_dependency; /* by key; + 1 */
    uint32_t *earlier_dependencies;  /* with the same key; + 1 */
};

static void search_done(struct search *search)
{
    free(search->functions);
    free(search->by_address);
    free(search->nodes);
    free(search->queue);
    free(search->earlier_dependencies);
    hash_map_done(&search->steps);
    hash_map_done(&search->last_dependency);
}

static uint32_t *slot_of(const struct search *search, uint64_t address)
{
    size_t index = hash_mix(address) % search->table_size;
    while (search->by_address[index] && search->dump->objects.items[search->by_address[index] - 1].address != address)
        index = index + 1 < search->table_size ? index + 1 : 0;
    return &search->by_address[index];
}

static int build_indexes(struct search *search)
{
    const struct heap_dump *dump = search->dump;
    search->table_size = 2 * dump->objects.count + 1;
    search->functions = calloc(dump->type_names.count + 1, sizeof(*search->functions));
    search->by_address = calloc(search->table_size, sizeof(*search->by_address));
    search->nodes = calloc(dump->objects.count + 1, sizeof(*search->nodes));
    search->queue = calloc(dump->objects.count + 1, sizeof(*search->queue));
    search->earlier_dependencies = calloc(dump->dependencies.count + 1, sizeof(*search->earlier_dependencies));
    if (!search->functions || !search->by_address || !search->nodes || !search->queue || !search->earlier_dependencies)
        return -ENOMEM;
    for (uint32_t i = 0; i < dump->objects.count; i++)
        *slot_of(search, dump->objects.items[i].address) = i + 1;

    int result = 0;
    for (size_t i = 0; i < dump->dependencies.count && result == 0; i++) {
        const uint64_t key = dump->dependencies.items[i].key;
        search->earlier_dependencies[i] = (uint32_t)hash_map_number(&search->last_dependency, key);
        result = hash_map_set_number(&search->last_dependency, key, i + 1);
    }
    AUTO(frame_name_done) struct frame_name name = {0};
    for (size_t i = 0; i < dump->type_names.count && result == 0; i++) {
        frame_name_clear(&name);
        display_name_set_type(&name, string_table_get(&dump->names, dump->type_names.items[i]));
        result = profile_add_function(search->profile, &name, &search->functions[i]);
    }
    return result;
}

/* A linked list or a tree of nodes would make a stack as deep as itself. So a type that holds its own kind is one
 * frame, and a step that the path has taken before leads back to where it led then. */
static int step(struct search *search, uint32_t *node, uint32_t function)
{
    struct stack_tree *tree = &search->profile->tree;
    const uint64_t key = (uint64_t)*node << 32 | function;
    const uint32_t holder = stack_tree_node(tree, *node).frame;
    uint32_t next = holder == function ? *node : (uint32_t)hash_map_number(&search->steps, key);
    if (next) {
        *node = next;
        return 0;
    }
    unsigned depth = 0;
    for (uint32_t at = *node, parent; !next && (parent = stack_tree_node(tree, at).parent); at = parent, depth++)
        if (stack_tree_node(tree, at).frame == function && stack_tree_node(tree, parent).frame == holder)
            next = at;
    if (!next) {
        next = depth < MAX_PATH_DEPTH ? *node : stack_tree_node(tree, *node).parent;
        if (stack_tree_descend(tree, &next, function) < 0)
            return -ENOMEM;
    }
    *node = next;
    return hash_map_set_number(&search->steps, key, next);
}

static int reach_object(struct search *search, uint32_t index, uint32_t node)
{
    const struct heap_object *object = &search->dump->objects.items[index];
    if (step(search, &node, search->functions[object->type]) < 0)
        return -ENOMEM;
    search->nodes[index] = node;
    search->queue[search->queued++] = index;
    return profile_add_sample(search->profile, (struct profile_sample){search->labels, node, 1, object->size});
}

/* NOT_FOUND for an object that has been reached, and for an address that is none, such as a frozen string's. */
static uint32_t find_unreached(const struct search *search, uint64_t address)
{
    const uint32_t found = *slot_of(search, address);
    return found && !search->nodes[found - 1] ? found - 1 : NOT_FOUND;
}

static int reach(struct search *search, uint64_t address, uint32_t node)
{
    const uint32_t index = find_unreached(search, address);
    return index == NOT_FOUND ? 0 : reach_object(search, index, node);
}

static int follow_references(struct search *search)
{
    const struct heap_dump *dump = search->dump;
    int result = 0;
    while (search->visited < search->queued && result == 0) {
        const uint32_t index = search->queue[search->visited++];
        const struct heap_object *object = &dump->objects.items[index];
        for (uint64_t edge = index > 0 ? object[-1].edges_end : 0; edge < object->edges_end && result == 0; edge++)
            result = reach(search, dump->edges.items[edge], search->nodes[index]);
        for (uint64_t next = hash_map_number(&search->last_dependency, object->address); next && result == 0;
             next = search->earlier_dependencies[next - 1])
            result = reach(search, dump->dependencies.items[next - 1].value, search->nodes[index]);
    }
    return result;
}

static int add_root_node(struct search *search, const char *text, uint32_t *ret_node)
{
    AUTO(frame_name_done) struct frame_name name = {.kind = FRAME_MARKER};
    uint32_t function;
    text_printf(&name.display, "[root] %s", text);
    *ret_node = 0;
    const int result = profile_add_function(search->profile, &name, &function);
    return result < 0 ? result : stack_tree_descend(&search->profile->tree, ret_node, function);
}

/* The runtime holds static fields through handles of its own, which would hide the fields' names if they came first. */
static int follow_roots(struct search *search, bool are_static)
{
    ARRAY_FOREACH(root, &search->dump->roots) {
        const uint32_t index = (root->slot != 0) == are_static ? find_unreached(search, root->address) : NOT_FOUND;
        uint32_t node;
        if (index != NOT_FOUND &&
            (add_root_node(search, string_table_get(&search->dump->names, root->name), &node) < 0 ||
             reach_object(search, index, node) < 0))
            return -ENOMEM;
    }
    return follow_references(search);
}

/* The runtime walks its frozen objects too: literals, types and constant arrays, which it keeps outside the collector's
 * range and for good. */
static int add_frozen_objects(struct search *search)
{
    const struct heap_dump *dump = search->dump;
    uint32_t frozen;
    if (dump->heap_start >= dump->heap_end)
        return 0;
    if (add_root_node(search, "frozen heap", &frozen) < 0)
        return -ENOMEM;
    for (uint32_t index = 0; index < dump->objects.count; index++) {
        const uint64_t address = dump->objects.items[index].address;
        if (!search->nodes[index] && (address < dump->heap_start || address >= dump->heap_end) &&
            reach_object(search, index, frozen) < 0)
            return -ENOMEM;
    }
    return follow_references(search);
}

int retention_add(const struct heap_dump *dump, bool is_whole, const struct label *labels, size_t label_count,
                  struct profile *profile)
{
    AUTO(search_done) struct search search = {.dump = dump, .profile = profile};
    uint32_t unknown;
    profile->event = EVENT_HEAP;
    if (build_indexes(&search) < 0 || profile_add_labels(profile, labels, label_count, &search.labels) < 0 ||
        (is_whole &&
         (follow_roots(&search, true) < 0 || follow_roots(&search, false) < 0 || add_frozen_objects(&search) < 0)) ||
        add_root_node(&search, is_whole ? "unknown" : "unknown, as the snapshot is partial", &unknown) < 0)
        return -ENOMEM;
    for (uint32_t index = 0; index < dump->objects.count; index++)
        if (!search.nodes[index] &&
            (reach_object(&search, index, unknown) < 0 || (is_whole && follow_references(&search) < 0)))
            return -ENOMEM;
    return 0;
}
