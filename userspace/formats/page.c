/* The flame graph page: page/page.html, with the style, the scripts and the data put in place of its marks. */
#include "userspace/formats/json_stream.h"
#include "userspace/formats/writers.h"
#include "userspace/profile/breakdown.h"

#define TIME_BINS 2000U

#define EMBED(symbol, file)                                                                                            \
    extern const char(symbol)[];                                                                                       \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"userspace/formats/page/" file "\"\n.byte 0\n.popsection")

EMBED(page_html, "page.html");
EMBED(page_style, "page.css");
EMBED(page_model, "model.js");
EMBED(page_graph, "graph.js");
EMBED(page_timeline, "timeline.js");
EMBED(page_tables, "tables.js");
EMBED(page_address, "address.js");
EMBED(page_panels, "panels.js");
EMBED(page_controls, "controls.js");

static void write_functions(const struct profile *stacks, FILE *out)
{
    (void)fputs("\"names\":[\"all\"", out);
    ARRAY_FOREACH(function, &stacks->functions) {
        (void)fputc(',', out);
        json_stream_string(profile_string(stacks, function->name), out);
    }
    (void)fprintf(out, "],\n\"categories\":[%d", CATEGORY_OTHER);
    ARRAY_FOREACH(function, &stacks->functions)
        json_stream_next(category_of(stacks, function), out);
    (void)fputs("],\n\"plumbing\":[0", out);
    ARRAY_FOREACH(function, &stacks->functions)
        json_stream_next(category_is_plumbing(profile_string(stacks, function->name)), out);
    if (profile_has_awaiting_frames(stacks)) {
        (void)fputs("],\n\"awaiting\":[0", out);
        ARRAY_FOREACH(function, &stacks->functions)
            json_stream_next(function->is_awaiting, out);
    }
    (void)fputs("],\n\"inlined\":[0", out);
    ARRAY_FOREACH(function, &stacks->functions)
        json_stream_next(profile_is_inlined(stacks, function), out);
    (void)fputs("],\n", out);
}

/* Lists the values that a label has on any side, from index 1 on; and for each side, that index by set of labels. */
static int write_label(const struct exhibit *exhibit, const char *label, FILE *out)
{
    AUTO(string_table_done) struct string_table values = {0};
    (void)fprintf(out, "\"%s\":{\"bySet\":[", label);
    for (size_t side = 0; side < exhibit->side_count; side++) {
        const struct profile *shown = exhibit->sides[side].shown;
        (void)fputs(side > 0 ? ",[0" : "[0", out);
        for (uint32_t set = 0; set < shown->label_sets.sets.count; set++) {
            uint32_t id;
            if (string_table_intern(&values, profile_label(shown, set, label), &id) < 0)
                return -ENOMEM;
            json_stream_next(id, out);
        }
        (void)fputc(']', out);
    }
    (void)fprintf(out, "],\"values\":[\"[no %s]\"", label);
    ARRAY_FOREACH(value, &values.strings) {
        (void)fputc(',', out);
        json_stream_string(*value, out);
    }
    (void)fputs("]},\n", out);
    return 0;
}

/* Triples of a sample, a bin of time and a weight. A thread that waits has many moments in one bin. */
static int write_moments(const struct profile *shown, FILE *out)
{
    struct run {
        uint64_t bin, weight;
    };
    AUTO_FREE struct run *runs = calloc(shown->samples.count + 1, sizeof(*runs));
    if (!runs)
        return -ENOMEM;
    const uint64_t bin_length = (shown->end - shown->start) / TIME_BINS + 1;
    (void)fprintf(out, "\"start\":%ju,\"binLength\":%ju,\"binCount\":%u,\"moments\":[0,0,0",
                  (uintmax_t)(shown->start / 1000000), (uintmax_t)bin_length, TIME_BINS);
    for (size_t i = 0; i < shown->moments.count + shown->samples.count; i++) {
        const struct profile_moment *moment = i < shown->moments.count ? &shown->moments.items[i] : NULL;
        const size_t sample = moment ? moment->sample : i - shown->moments.count;
        const uint64_t bin =
            moment ? MIN((moment->time - MIN(moment->time, shown->start)) / bin_length, TIME_BINS - 1) : TIME_BINS;
        struct run *run = &runs[sample];
        if (run->weight > 0 && run->bin != bin) {
            json_stream_next(sample + 1, out);
            json_stream_next(run->bin, out);
            json_stream_next(run->weight, out);
            run->weight = 0;
        }
        run->bin = bin;
        run->weight += !moment ? 0 : profile_is_in_amounts(shown) ? moment->amount : moment->count;
    }
    (void)fputs("],\n", out);
    return 0;
}

/* Entry 0 of each list is the root, or stands for nothing. A parent is given by its distance, which is mostly 1. A
 * sample is a triple of its node, its set of labels and its weight. */
static void write_tree(const struct exhibit *exhibit, FILE *out)
{
    const struct stack_tree *tree = &exhibit->stacks->tree;
    (void)fputs("\"parentDistances\":[0", out);
    for (uint32_t node = 1; node <= tree->nodes.count; node++)
        json_stream_next(node - stack_tree_node(tree, node).parent, out);
    (void)fputs("],\n\"frames\":[0", out);
    ARRAY_FOREACH(node, &tree->nodes)
        json_stream_next(node->frame + 1, out);
    (void)fputs("],\n\"sides\":[", out);
    for (size_t side = 0; side < exhibit->side_count; side++) {
        const struct exhibit_column *column = &exhibit->sides[side];
        (void)fprintf(out, "%s{\"factor\":%.17g,\"grain\":%.17g,\"samples\":[0,0,0", side > 0 ? "," : "",
                      column->factor, column->grain);
        ARRAY_FOREACH(sample, &column->shown->samples) {
            json_stream_next(exhibit_node(column, sample), out);
            json_stream_next(sample->labels + 1, out);
            json_stream_next(profile_weight(column->shown, sample), out);
        }
        (void)fputs("]}", out);
    }
    (void)fputs("],\n\"margins\":[0,0", out);
    for (size_t i = 0; exhibit->margins && i < 2 * exhibit->stacks->functions.count; i++)
        (void)fprintf(out, ",%.6g", exhibit->margins[i]);
    (void)fputc(']', out);
}

static int write_stacks(const struct exhibit *exhibit, FILE *out)
{
    const struct profile *stacks = exhibit->stacks;
    (void)fprintf(out, "{\"name\":\"%s\",", exhibit->is_logical ? "logical" : "physical");
    write_functions(stacks, out);
    if (write_label(exhibit, LABEL_ENDPOINT, out) < 0 || write_label(exhibit, LABEL_THREAD, out) < 0 ||
        (stacks->moments.count > 0 && stacks->end > stacks->start && write_moments(stacks, out) < 0))
        return -ENOMEM;
    write_tree(exhibit, out);
    (void)fprintf(out, ",\"total\":%ju}", (uintmax_t)exhibit->sides[SIDE_AFTER].whole);
    return 0;
}

static void write_facts(const struct exhibit *exhibit, FILE *out)
{
    AUTO(exhibit_facts_done) struct exhibit_facts list = {0};
    exhibit_list_facts(exhibit, &list);
    (void)fputs("\"facts\":[", out);
    ARRAY_FOREACH(fact, &list.facts) {
        (void)fprintf(out, "%s[\"%s\",", fact > list.facts.items ? "," : "", fact->name);
        json_stream_string(text_string(&fact->value), out);
        (void)fputc(']', out);
    }
    (void)fputs("],\n\"findings\":[", out);
    ARRAY_FOREACH(finding, &exhibit->findings.all) {
        (void)fputs(finding > exhibit->findings.all.items ? ",{\"text\":" : "{\"text\":", out);
        json_stream_string(text_string(&finding->sentence), out);
        (void)fputs(",\"method\":", out);
        json_stream_string(text_string(&finding->method), out);
        (void)fputs(",\"command\":", out);
        json_stream_string(text_string(&finding->command), out);
        (void)fputc('}', out);
    }
    (void)fputs("],\n", out);
}

static int write_packages(const struct exhibit *exhibit, FILE *out)
{
    AUTO(breakdown_done) struct breakdown breakdown = {0};
    if (exhibit->stacks->package_by_module.count > 0 && breakdown_init(&breakdown, exhibit) < 0)
        return -ENOMEM;
    (void)fputs("\"packages\":[", out);
    ARRAY_FOREACH(row, &breakdown.packages.all) {
        (void)fputs(row > breakdown.packages.all.items ? ",[" : "[", out);
        json_stream_string(row->name, out);
        (void)fprintf(out, ",%.0f]", row->weight);
    }
    (void)fputs("],\n", out);
    return 0;
}

static int write_kind(const struct exhibit *exhibit, FILE *out)
{
    const enum event_kind kind = exhibit->stacks->event;
    const double amount = exhibit_amount_of_one(exhibit);
    (void)fprintf(out,
                  "{\"event\":\"%s\",\"title\":\"%s\",\"unit\":\"%s\",\"amountOfOne\":%.0f,\"period\":%ju,"
                  "\"counted\":\"%s\",\"hasEqualTotals\":%d,",
                  event_kinds[kind].name, event_kinds[kind].title,
                  amount == 0                            ? ""
                  : profile_is_in_bytes(exhibit->stacks) ? "B"
                                                         : "ns",
                  amount, (uintmax_t)exhibit->stacks->period, event_kind_counted(kind), exhibit->scale == SCALE_TOTAL);
    write_facts(exhibit, out);
    int result = write_packages(exhibit, out);
    (void)fputs("\"stacks\":[", out);
    if (result == 0)
        result = write_stacks(exhibit, out);
    if (result == 0 && exhibit->other_stacks) {
        (void)fputc(',', out);
        result = write_stacks(exhibit->other_stacks, out);
    }
    (void)fputs("]}", out);
    return result;
}

static int write_data(const struct exhibit *exhibits, size_t count, FILE *out)
{
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        (void)fputc(i == 0 ? '[' : ',', out);
        result = write_kind(&exhibits[i], out);
    }
    (void)fputc(']', out);
    return result;
}

/* Writes the template up to a mark, and gives what follows it. */
static const char *write_up_to(const char *template, const char *mark, FILE *out)
{
    const char *found = strstr(template, mark);
    (void)fwrite(template, 1, (size_t)(found - template), out);
    return found + strlen(mark);
}

int page_write(const struct exhibit *exhibits, size_t count, FILE *out)
{
    const char *rest = write_up_to(page_html, "/* page.css */", out);
    (void)fputs(page_style, out);
    rest = write_up_to(rest, "\"the profile\"", out);
    if (write_data(exhibits, count, out) < 0)
        return -ENOMEM;
    rest = write_up_to(rest, "/* the scripts */", out);
    (void)fprintf(out, "%s%s%s%s%s%s%s%s", page_model, page_graph, page_timeline, page_tables, page_address,
                  page_panels, page_controls, rest);
    return 0;
}
