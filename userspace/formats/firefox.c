/* The processed format of the Firefox Profiler, in version 47, which it upgrades as it reads. Its tables are columns,
 * and each thread has its own. */
#include <inttypes.h>

#include "base/clock.h"
#include "userspace/formats/json_stream.h"
#include "userspace/formats/speedscope.h"
#include "userspace/formats/tracks.h"
#include "userspace/profile/category.h"

/* The nodes and the functions that a thread uses, each in the order of its own table. */
struct tables {
    const struct profile *shown;
    ARRAY(uint32_t) nodes;
    ARRAY(uint32_t) functions;
    struct hash_map index_by_node, index_by_function; /* + 1 */
};

static void tables_done(struct tables *tables)
{
    ARRAY_DONE(&tables->nodes);
    ARRAY_DONE(&tables->functions);
    hash_map_done(&tables->index_by_node);
    hash_map_done(&tables->index_by_function);
}

static int compare_nodes(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static int fill_tables(struct tables *tables, const struct track_sample *sample, const struct track_sample *end)
{
    const struct stack_tree *tree = &tables->shown->tree;
    for (; sample < end; sample++)
        for (uint32_t node = sample->stack; node && !hash_map_number(&tables->index_by_node, node);
             node = stack_tree_node(tree, node).parent)
            if (hash_map_set_number(&tables->index_by_node, node, 1) < 0 || ARRAY_PUSH(&tables->nodes, node) < 0)
                return -ENOMEM;
    ARRAY_SORT(&tables->nodes, compare_nodes); /* a caller must come first */
    for (size_t i = 0; i < tables->nodes.count; i++) {
        const uint32_t function = stack_tree_node(tree, tables->nodes.items[i]).frame;
        if (hash_map_set_number(&tables->index_by_node, tables->nodes.items[i], i + 1) < 0 ||
            (!hash_map_number(&tables->index_by_function, function) &&
             (ARRAY_PUSH(&tables->functions, function) < 0 ||
              hash_map_set_number(&tables->index_by_function, function, tables->functions.count) < 0)))
            return -ENOMEM;
    }
    return 0;
}

/* Writes `,"NAME":[…]`, with an element from the printf() arguments for each `i` below the count. */
#define WRITE_COLUMN(out, name, count, ...)                                                                            \
    do {                                                                                                               \
        (void)fputs(",\"" name "\":[", out);                                                                           \
        for (size_t i = 0; i < (count); i++) {                                                                         \
            (void)fputs(i > 0 ? "," : "", out);                                                                        \
            (void)fprintf(out, __VA_ARGS__);                                                                           \
        }                                                                                                              \
        (void)fputc(']', out);                                                                                         \
    } while (0)

/* Each of the pairs is a column's name, and the value that all its rows have. */
static void write_constants(const char *const (*columns)[2], size_t column_count, size_t count, FILE *out)
{
    for (size_t column = 0; column < column_count; column++) {
        (void)fprintf(out, ",\"%s\":[", columns[column][0]);
        for (size_t i = 0; i < count; i++)
            (void)fprintf(out, "%s%s", i > 0 ? "," : "", columns[column][1]);
        (void)fputc(']', out);
    }
}

static int category_at(const struct tables *tables, uint32_t function)
{
    return (int)category_of(tables->shown, &tables->shown->functions.items[function]);
}

static void write_functions(const struct tables *tables, FILE *out)
{
    static const char *const of_frames[][2] = {
        {"address", "-1"},      {"inlineDepth", "0"},       {"subcategory", "0"}, {"nativeSymbol", "null"},
        {"innerWindowID", "0"}, {"implementation", "null"}, {"line", "null"},     {"column", "null"}};
    static const char *const of_functions[][2] = {{"isJS", "false"},      {"relevantForJS", "false"},
                                                  {"resource", "-1"},     {"fileName", "null"},
                                                  {"lineNumber", "null"}, {"columnNumber", "null"}};
    const size_t count = tables->functions.count;
    (void)fprintf(out, ",\n\"frameTable\":{\"length\":%zu", count);
    WRITE_COLUMN(out, "func", count, "%zu", i);
    WRITE_COLUMN(out, "category", count, "%d", category_at(tables, tables->functions.items[i]));
    write_constants(of_frames, COUNT_OF(of_frames), count, out);
    (void)fprintf(out, "},\n\"funcTable\":{\"length\":%zu", count);
    WRITE_COLUMN(out, "name", count, "%zu", i);
    write_constants(of_functions, COUNT_OF(of_functions), count, out);
    (void)fputs("},\n\"stringArray\":[", out);
    for (size_t i = 0; i < count; i++) {
        (void)fputs(i > 0 ? "," : "", out);
        json_stream_string(profile_function_name(tables->shown, tables->functions.items[i]), out);
    }
    (void)fputc(']', out);
}

static void write_stacks(const struct tables *tables, FILE *out)
{
    static const char *const constants[][2] = {{"subcategory", "0"}};
    const struct stack_tree *tree = &tables->shown->tree;
    const uint32_t *nodes = tables->nodes.items;
    const size_t count = tables->nodes.count;
    (void)fprintf(out, ",\n\"stackTable\":{\"length\":%zu", count);
    WRITE_COLUMN(out, "frame", count, "%" PRIu64,
                 hash_map_number(&tables->index_by_function, stack_tree_node(tree, nodes[i]).frame) - 1);
    WRITE_COLUMN(out, "category", count, "%d", category_at(tables, stack_tree_node(tree, nodes[i]).frame));
    write_constants(constants, COUNT_OF(constants), count, out);
    (void)fputs(",\"prefix\":[null", out);
    for (size_t i = 1; i < count; i++) {
        const uint32_t parent = stack_tree_node(tree, nodes[i]).parent;
        if (parent)
            json_stream_next(hash_map_number(&tables->index_by_node, parent) - 1, out);
        else
            (void)fputs(",null", out);
    }
    (void)fputs("]}", out);
}

static void write_samples(const struct tables *tables, const struct track_sample *samples, size_t count, double start,
                          FILE *out)
{
    const bool is_in_time = event_kinds[tables->shown->event].unit == UNIT_NANOSECONDS;
    (void)fprintf(out, ",\n\"samples\":{\"length\":%zu,\"weightType\":\"%s\"", count,
                  is_in_time                           ? "tracing-ms"
                  : profile_is_in_bytes(tables->shown) ? "bytes"
                                                       : "samples");
    WRITE_COLUMN(out, "stack", count, "%" PRIu64, hash_map_number(&tables->index_by_node, samples[i].stack) - 1);
    WRITE_COLUMN(out, "time", count, "%.3f", start + (double)samples[i].time / MILLISECONDS(1));
    WRITE_COLUMN(out, "weight", count, "%.15g", (double)samples[i].weight / (double)(is_in_time ? MILLISECONDS(1) : 1));
    (void)fputc('}', out);
}

struct file {
    FILE *out;
    uint64_t start;
    size_t thread_count;
    bool names_kind;
};

static int write_thread(struct file *file, const struct profile *shown, const struct track_sample *samples,
                        size_t count)
{
    AUTO(tables_done) struct tables tables = {.shown = shown};
    AUTO_TEXT struct text name = {0};
    if (fill_tables(&tables, samples, samples + count) < 0)
        return -ENOMEM;
    FILE *out = file->out;
    const uint32_t pid = label_pid(profile_label(shown, samples->labels, LABEL_PID));
    const uint32_t tid = label_pid(profile_label(shown, samples->labels, LABEL_TID));
    tracks_add_name(shown, samples->labels, file->names_kind, &name);
    (void)fputs(file->thread_count > 0 ? ",\n{\"name\":" : "{\"name\":", out);
    json_stream_string(text_string(&name), out);
    (void)fputs(",\"processName\":", out);
    json_stream_string(profile_label(shown, samples->labels, LABEL_SERVICE), out);
    /* A thread that has had two names, or samples of two kinds, must not have one id twice. */
    (void)fprintf(out, ",\"pid\":\"%" PRIu32 "\",\"tid\":\"%" PRIu32 ".%zu\"", pid, tid, file->thread_count++);
    (void)fputs(",\"isMainThread\":false,\"processType\":\"default\",\"processStartupTime\":0,"
                "\"processShutdownTime\":null,\"registerTime\":0,\"unregisterTime\":null,\"pausedRanges\":[],"
                "\"markers\":{\"length\":0,\"category\":[],\"data\":[],\"name\":[],\"phase\":[],\"startTime\":[],"
                "\"endTime\":[]},\"resourceTable\":{\"length\":0,\"lib\":[],\"name\":[],\"host\":[],\"type\":[]},"
                "\"nativeSymbols\":{\"length\":0,\"address\":[],\"functionSize\":[],\"libIndex\":[],\"name\":[]}",
                out);
    write_functions(&tables, out);
    write_stacks(&tables, out);
    write_samples(&tables, samples, count, ((double)shown->start - (double)file->start) / MILLISECONDS(1), out);
    (void)fputc('}', out);
    return 0;
}

static void write_meta(const struct profile *first, FILE *out)
{
    static const char *const colours[CATEGORY_COUNT] = {"green",   "lightgreen", "lightblue", "blue",   "yellow",
                                                        "magenta", "purple",     "red",       "orange", "grey"};
    (void)fprintf(out,
                  "\"meta\":{\"version\":27,\"preprocessedProfileVersion\":47,\"product\":\"dnprof\",\"processType\":0,"
                  "\"stackwalk\":0,\"symbolicated\":true,\"markerSchema\":[],\"interval\":%.6f,\"startTime\":%.3f",
                  (double)(first->period ? first->period : MILLISECONDS(1)) / MILLISECONDS(1),
                  (double)first->start / MILLISECONDS(1));
    WRITE_COLUMN(out, "categories", CATEGORY_COUNT, "{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
                 category_name((enum category)i), colours[i]);
    (void)fputs("},\"libs\":[],\"pages\":[],\"counters\":[],\n\"threads\":[", out);
}

/* speedscope reads no present format of Firefox's, and each of the two passes over the other's members. */
int firefox_write(const struct exhibit *exhibits, size_t count, FILE *out)
{
    struct file file = {out, exhibits[0].stacks->start, .names_kind = count > 1};
    int result = 0;
    (void)fputc('{', out);
    write_meta(exhibits[0].stacks, out);
    for (size_t i = 0; i < count && result == 0; i++) {
        AUTO(tracks_done) struct tracks tracks = {0};
        result = tracks_init(&tracks, exhibits[i].stacks);
        for (size_t first = 0, end; first < tracks.samples.count && result == 0; first = end) {
            end = tracks_end_of(&tracks, first);
            result = write_thread(&file, exhibits[i].stacks, tracks.samples.items + first, end - first);
        }
    }
    (void)fputs("],\n", out);
    if (result == 0)
        result = speedscope_write_members(exhibits, count, out);
    (void)fputs("}\n", out);
    return result;
}
