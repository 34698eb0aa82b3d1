#include "userspace/profile/folded.h"

#include <inttypes.h>

/* The lines are written in order from the tree, as all of them together can take a hundred times its memory. A node
 * makes up to two items among its siblings, which need not be neighbours: `A` sorts before `A.B`, and `A;` after it. */
struct item {
    uint32_t parent, node;
    const char *name;
    uint64_t count; /* of the node's own line; 0 for the item that stands for the lines below it */
};

struct level {
    size_t next_item;
    size_t prefix_length;
    uint32_t parent;
};

struct writer {
    ARRAY(struct item) items;
    size_t *first_item; /* by node, + 1; 0 for a leaf */
    ARRAY(struct level) levels;
    struct text prefix;
};

static void writer_done(struct writer *writer)
{
    ARRAY_DONE(&writer->items);
    free(writer->first_item);
    ARRAY_DONE(&writer->levels);
    text_done(&writer->prefix);
}

static int character_at(const struct item *item, size_t index)
{
    if (item->name[index])
        return (uint8_t)item->name[index];
    return item->count ? '\0' : ';';
}

static int compare_items(const void *left_pointer, const void *right_pointer)
{
    const struct item *left = left_pointer;
    const struct item *right = right_pointer;
    if (left->parent != right->parent)
        return COMPARE(left->parent, right->parent);
    size_t index = 0;
    while (left->name[index] && left->name[index] == right->name[index])
        index++;
    return character_at(left, index) - character_at(right, index);
}

static int add_item(struct writer *writer, const struct profile *shown, uint32_t node, uint64_t count)
{
    const char *name = profile_string(shown, profile_leaf(shown, node)->name);
    return ARRAY_PUSH(&writer->items, (struct item){stack_tree_node(&shown->tree, node).parent, node, name, count});
}

static int sort_items(struct writer *writer, const struct profile *shown)
{
    writer->first_item = calloc(shown->tree.nodes.count + 1, sizeof(*writer->first_item));
    if (!writer->first_item)
        return -ENOMEM;
    ARRAY_FOREACH(node, &shown->tree.nodes) {
        if (node->parent && !writer->first_item[node->parent]++ && add_item(writer, shown, node->parent, 0) < 0)
            return -ENOMEM;
    }
    ARRAY_FOREACH(sample, &shown->samples) {
        if (sample->stack && sample->count && add_item(writer, shown, sample->stack, sample->count) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&writer->items, compare_items);
    memset(writer->first_item, 0, (shown->tree.nodes.count + 1) * sizeof(*writer->first_item));
    for (size_t i = writer->items.count; i > 0; i--)
        writer->first_item[writer->items.items[i - 1].parent] = i;
    return 0;
}

static int open_level(struct writer *writer, uint32_t parent)
{
    if (!writer->first_item[parent])
        return 0;
    return ARRAY_PUSH(&writer->levels, (struct level){writer->first_item[parent] - 1, writer->prefix.length, parent});
}

int folded_write(const struct profile *shown, FILE *out)
{
    AUTO(writer_done) struct writer writer = {0};
    if (sort_items(&writer, shown) < 0 || open_level(&writer, 0) < 0)
        return -ENOMEM;
    while (writer.levels.count > 0) {
        struct level *level = &writer.levels.items[writer.levels.count - 1];
        const struct item *item = &writer.items.items[level->next_item];
        if (level->next_item++ == writer.items.count || item->parent != level->parent) {
            writer.levels.count--;
            continue;
        }
        text_truncate(&writer.prefix, level->prefix_length);
        text_add(&writer.prefix, item->name);
        text_add_char(&writer.prefix, item->count ? ' ' : ';');
        if (writer.prefix.failed || (!item->count && open_level(&writer, item->node) < 0))
            return -ENOMEM;
        if (item->count) {
            (void)fwrite(writer.prefix.bytes, 1, writer.prefix.length, out);
            (void)fprintf(out, "%" PRIu64 "\n", item->count);
        }
    }
    return 0;
}
