/* Folded stacks: a line `root;caller;leaf COUNT` for each stack, in the byte order of the stacks. A comparison has two
 * counts, the earlier first, as flamegraph.pl expects. Of several kinds of event, each has a root such as `[cpu]`. */
#include <inttypes.h>
#include <math.h>

#include "userspace/formats/writers.h"

/* The lines are written in order from the tree, as all of them together can take a hundred times its memory. A node
 * makes up to two items among its siblings, which need not be neighbours: `A` sorts before `A.B`, and `A;` after it. */
struct item {
    uint32_t parent, node;
    const char *name;
    bool is_line; /* the node's own; the other item stands for the lines below it */
};

struct level {
    size_t next_item;
    size_t prefix_length;
    uint32_t parent;
};

struct writer {
    ARRAY(struct item) items;
    size_t *first_item; /* by node; the next node's is the end of its items */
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
    return item->is_line ? '\0' : ';';
}

static int compare_items(const void *left_pointer, const void *right_pointer)
{
    const struct item *left = left_pointer;
    const struct item *right = right_pointer;
    size_t index = 0;
    while (left->name[index] && left->name[index] == right->name[index])
        index++;
    return character_at(left, index) - character_at(right, index);
}

static int add_item(struct writer *writer, const struct profile *stacks, uint32_t node, bool is_line)
{
    const char *name = profile_string(stacks, profile_leaf(stacks, node)->name);
    return ARRAY_PUSH(&writer->items, (struct item){stack_tree_node(&stacks->tree, node).parent, node, name, is_line});
}

/* Groups the items by their parents, and sorts each group. Most groups have one item. */
static int sort_items(struct writer *writer, const struct exhibit *exhibit)
{
    const struct profile *stacks = exhibit->stacks;
    const uint32_t node_count = (uint32_t)stacks->tree.nodes.count;
    const uint64_t *before = exhibit->sides[SIDE_BEFORE].self;
    writer->first_item = calloc(node_count + 2, sizeof(*writer->first_item));
    AUTO_FREE bool *has_lines_below = calloc(node_count + 1, sizeof(*has_lines_below));
    if (!writer->first_item || !has_lines_below)
        return -ENOMEM;
    for (uint32_t node = node_count; node > 0; node--) {
        const bool is_line = exhibit->sides[SIDE_AFTER].self[node] || (before && before[node]);
        if ((is_line && add_item(writer, stacks, node, true) < 0) ||
            (has_lines_below[node] && add_item(writer, stacks, node, false) < 0))
            return -ENOMEM;
        has_lines_below[stack_tree_node(&stacks->tree, node).parent] |= is_line || has_lines_below[node];
    }

    AUTO_FREE struct item *loose = TAKE(writer->items.items);
    writer->items.items = calloc(writer->items.count + 1, sizeof(*loose));
    if (!writer->items.items)
        return -ENOMEM;
    for (size_t i = 0; i < writer->items.count; i++)
        writer->first_item[loose[i].parent]++;
    for (uint32_t node = 0; node <= node_count; node++)
        writer->first_item[node + 1] += writer->first_item[node];
    for (size_t i = 0; i < writer->items.count; i++)
        writer->items.items[--writer->first_item[loose[i].parent]] = loose[i];
    for (uint32_t node = 0; node <= node_count; node++) {
        const size_t count = writer->first_item[node + 1] - writer->first_item[node];
        if (count > 1)
            qsort(writer->items.items + writer->first_item[node], count, sizeof(*loose), compare_items);
    }
    return 0;
}

static int open_level(struct writer *writer, uint32_t parent)
{
    return ARRAY_PUSH(&writer->levels, (struct level){writer->first_item[parent], writer->prefix.length, parent});
}

static void write_counts(const struct exhibit *exhibit, uint32_t node, FILE *out)
{
    const struct exhibit_column *before = &exhibit->sides[SIDE_BEFORE];
    if (exhibit_is_comparison(exhibit))
        (void)fprintf(out, "%.0f ", round((double)before->self[node] * before->factor));
    (void)fprintf(out, "%" PRIu64 "\n", exhibit->sides[SIDE_AFTER].self[node]);
}

static const char *kind_of(const struct exhibit *exhibit)
{
    return event_kinds[exhibit->stacks->event].name;
}

static int write_lines(const struct exhibit *exhibit, bool has_kind_as_root, FILE *out)
{
    AUTO(writer_done) struct writer writer = {0};
    if (has_kind_as_root)
        text_printf(&writer.prefix, "[%s];", kind_of(exhibit));
    if (sort_items(&writer, exhibit) < 0 || open_level(&writer, 0) < 0)
        return -ENOMEM;
    while (writer.levels.count > 0) {
        struct level *level = &writer.levels.items[writer.levels.count - 1];
        if (level->next_item == writer.first_item[level->parent + 1]) {
            writer.levels.count--;
            continue;
        }
        const struct item *item = &writer.items.items[level->next_item++];
        text_truncate(&writer.prefix, level->prefix_length);
        text_add(&writer.prefix, item->name);
        text_add_char(&writer.prefix, item->is_line ? ' ' : ';');
        if (writer.prefix.failed || (!item->is_line && open_level(&writer, item->node) < 0))
            return -ENOMEM;
        if (item->is_line) {
            (void)fwrite(writer.prefix.bytes, 1, writer.prefix.length, out);
            write_counts(exhibit, item->node, out);
        }
    }
    return 0;
}

int folded_write(const struct exhibit *exhibits, size_t count, FILE *out)
{
    /* The kinds go in the order of their names, as all lines are sorted. */
    for (const char *last = "";;) {
        const struct exhibit *next = NULL;
        for (const struct exhibit *exhibit = exhibits; exhibit < exhibits + count; exhibit++)
            if (strcmp(kind_of(exhibit), last) > 0 && (!next || strcmp(kind_of(exhibit), kind_of(next)) < 0))
                next = exhibit;
        if (!next)
            return 0;
        if (write_lines(next, count > 1, out) < 0)
            return -ENOMEM;
        last = kind_of(next);
    }
}
