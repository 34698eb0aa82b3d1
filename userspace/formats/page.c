/* The flame graph page: page/page.html, with the style, the scripts and the data put in place of its marks. */
#include "userspace/formats/writers.h"
#include "userspace/profile/category.h"
#include "userspace/profile/endpoint_totals.h"

#define EMBED(symbol, file)                                                                                            \
    extern const char(symbol)[];                                                                                       \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"userspace/formats/page/" file "\"\n.byte 0\n.popsection")

EMBED(page_html, "page.html");
EMBED(page_style, "page.css");
EMBED(page_model, "model.js");
EMBED(page_graph, "graph.js");
EMBED(page_controls, "controls.js");
EMBED(page_kinds, "kinds.js");

/* With no `<` left in it, no name can end the script element or open a comment. The text is printable UTF-8. */
static void write_string(const char *text, FILE *out)
{
    (void)fputc('"', out);
    for (size_t plain; text[plain = strcspn(text, "\"\\<>&")]; text += plain + 1) {
        (void)fwrite(text, 1, plain, out);
        (void)fprintf(out, "\\u%04x", (unsigned)text[plain]);
    }
    (void)fputs(text, out);
    (void)fputc('"', out);
}

/* There may be tens of millions, for which fprintf() is too slow. */
static void write_element(uint64_t value, FILE *out)
{
    char digits[20];
    size_t count = 0;
    do
        digits[count++] = (char)('0' + value % 10);
    while ((value /= 10) > 0);
    (void)putc_unlocked(',', out);
    while (count > 0)
        (void)putc_unlocked(digits[--count], out);
}

static void write_functions(const struct profile *stacks, FILE *out)
{
    (void)fputs("\"names\":[\"all\"", out);
    ARRAY_FOREACH(function, &stacks->functions) {
        (void)fputc(',', out);
        write_string(profile_string(stacks, function->name), out);
    }
    (void)fprintf(out, "],\n\"categories\":[%d", CATEGORY_OTHER);
    ARRAY_FOREACH(function, &stacks->functions)
        write_element(category_of(stacks, function), out);
    (void)fputs("],\n\"plumbing\":[0", out);
    ARRAY_FOREACH(function, &stacks->functions)
        write_element(category_is_plumbing(profile_string(stacks, function->name)), out);
    if (profile_has_awaiting_frames(stacks)) {
        (void)fputs("],\n\"awaiting\":[0", out);
        ARRAY_FOREACH(function, &stacks->functions)
            write_element(function->is_awaiting, out);
    }
    (void)fputs("],\n\"inlined\":[0", out);
    ARRAY_FOREACH(function, &stacks->functions)
        write_element(profile_is_inlined(stacks, function), out);
    (void)fputs("],\n", out);
}

/* Each side gets the endpoint, the node and the weight of each of its samples, after a triple of zeros. */
static int write_endpoints(const struct exhibit *exhibit, FILE *out)
{
    AUTO(endpoint_totals_done) struct endpoint_totals totals = {0};
    const int result = endpoint_totals_init(&totals, exhibit);
    if (result < 0 || totals.rows.count == 0)
        return result;
    (void)fputs("\"endpoints\":[\"All endpoints\"", out);
    ARRAY_FOREACH(row, &totals.rows) {
        (void)fputc(',', out);
        write_string(row->name, out);
    }
    (void)fputs("],\n\"endpointSamples\":[", out);
    for (size_t side = 0; side < exhibit->side_count; side++) {
        const struct exhibit_column *column = &exhibit->sides[side];
        (void)fputs(side > 0 ? ",[0,0,0" : "[0,0,0", out);
        ARRAY_FOREACH(sample, &column->shown->samples) {
            write_element(totals.row_by_labels[side][sample->labels], out);
            write_element(exhibit_node(column, sample), out);
            write_element(profile_weight(column->shown, sample), out);
        }
        (void)fputc(']', out);
    }
    (void)fputs("],\n", out);
    return 0;
}

/* Entry 0 of each list is the root. A parent is given by its distance, which is mostly 1. */
static void write_tree(const struct exhibit *exhibit, FILE *out)
{
    const struct stack_tree *tree = &exhibit->stacks->tree;
    (void)fputs("\"parentDistances\":[0", out);
    for (uint32_t node = 1; node <= tree->nodes.count; node++)
        write_element(node - stack_tree_node(tree, node).parent, out);
    (void)fputs("],\n\"frames\":[0", out);
    ARRAY_FOREACH(node, &tree->nodes)
        write_element(node->frame + 1, out);
    (void)fputs("],\n\"sides\":[", out);
    for (size_t side = 0; side < exhibit->side_count; side++) {
        const struct exhibit_column *column = &exhibit->sides[side];
        (void)fprintf(out, "%s{\"factor\":%.17g,\"grain\":%.17g,\"nodesAndWeights\":[0,0", side > 0 ? "," : "",
                      column->factor, column->grain);
        for (uint32_t node = 1; node <= tree->nodes.count; node++) {
            if (column->self[node]) {
                write_element(node, out);
                write_element(column->self[node], out);
            }
        }
        (void)fputs("]}", out);
    }
    (void)fputs("]\n", out);
}

/* Of the weights; none for counts. */
static const char *unit_of(const struct profile *stacks)
{
    if (!profile_is_in_amounts(stacks))
        return "";
    return profile_is_in_bytes(stacks) ? "B" : "ns";
}

/* Leaves the object open. */
static int write_kind(const struct exhibit *exhibit, FILE *out)
{
    AUTO(exhibit_facts_done) struct exhibit_facts list = {0};
    exhibit_list_facts(exhibit, &list);
    (void)fprintf(
        out, "{\"title\":\"%s\",\"unit\":\"%s\",\"counted\":\"%s\",\"hasEqualTotals\":%d,\"total\":%ju,\"facts\":[",
        event_kinds[exhibit->stacks->event].title, unit_of(exhibit->stacks), event_kind_counted(exhibit->stacks->event),
        exhibit->scale == SCALE_TOTAL, (uintmax_t)exhibit->sides[SIDE_AFTER].whole);
    ARRAY_FOREACH(fact, &list.facts) {
        (void)fprintf(out, "%s[\"%s\",", fact > list.facts.items ? "," : "", fact->name);
        write_string(text_string(&fact->value), out);
        (void)fputc(']', out);
    }
    (void)fputs("],\n", out);
    write_functions(exhibit->stacks, out);
    const int result = write_endpoints(exhibit, out);
    write_tree(exhibit, out);
    return result;
}

/* The first kind of event is the object itself, and any others are in its member `otherKinds`. */
static int write_data(const struct exhibit *exhibits, size_t count, FILE *out)
{
    int result = write_kind(&exhibits[0], out);
    for (size_t i = 1; i < count && result == 0; i++) {
        (void)fputs(i == 1 ? ",\"otherKinds\":[" : ",", out);
        result = write_kind(&exhibits[i], out);
        (void)fputs(i + 1 < count ? "}" : "}]", out);
    }
    (void)fputc('}', out);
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
    (void)fprintf(out, "%s%s%s%s%s", page_model, page_graph, page_controls, count > 1 ? page_kinds : "", rest);
    return 0;
}
