/* Tables for a terminal: the hottest methods, the types that fill a heap, or what changed between two profiles. */
#include <math.h>

#include "userspace/formats/writers.h"
#include "userspace/profile/category.h"
#include "userspace/profile/endpoint_totals.h"
#include "userspace/profile/method_totals.h"

#define MAX_ROWS 20
#define MAX_ENDPOINTS 10U
#define MAX_CALLERS 3
#define MIN_CALLER_SHARE 0.05
#define MAX_HOLDERS 5
#define COMPARISON_COLUMNS "    before     after    change"
#define INDENT "                              "

enum measure {
    BY_SELF,
    BY_TOTAL,
};

struct row {
    uint32_t function;
    double score;
    bool is_noise;
    const char *name;
};

struct rows {
    ARRAY(struct row) all;
};

struct report {
    const struct exhibit *exhibit;
    const struct profile *stacks;
    struct method_totals sides[2];
    uint32_t *callers; /* by node */
    FILE *out;
};

static void report_done(struct report *report)
{
    method_totals_done(&report->sides[SIDE_AFTER]);
    method_totals_done(&report->sides[SIDE_BEFORE]);
    free(report->callers);
}

static void rows_done(struct rows *rows)
{
    ARRAY_DONE(&rows->all);
}

static const char *name_of(const struct report *report, uint32_t function)
{
    return profile_string(report->stacks, report->stacks->functions.items[function].name);
}

static double value_of(const struct report *report, enum exhibit_side side, uint32_t function, enum measure measure)
{
    const struct method_total *totals = report->sides[side].functions;
    if (!totals) /* one profile has no earlier side */
        return 0;
    return measure == BY_SELF ? totals[function].self : totals[function].total;
}

static double percent(const struct report *report, double weight)
{
    return 100 * weight / (double)MAX(report->exhibit->sides[SIDE_AFTER].whole, 1);
}

static void print_weight(const struct report *report, double weight, const char *sign)
{
    AUTO_TEXT struct text text = {0};
    text_add(&text, sign);
    exhibit_add_weight(report->exhibit, weight, &text);
    (void)fprintf(report->out, "%10s", text_string(&text));
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct row *left = left_pointer;
    const struct row *right = right_pointer;
    if (left->is_noise != right->is_noise)
        return COMPARE(left->is_noise, right->is_noise);
    return left->score != right->score ? COMPARE(right->score, left->score) : strcmp(left->name, right->name);
}

/* What a node adds to its function's score, which for a comparison is the change in `direction`. */
static double node_score(const struct report *report, uint32_t node, enum measure measure, int direction)
{
    double values[2] = {0};
    for (size_t side = 0; side < report->exhibit->side_count; side++) {
        const struct exhibit_column *column = &report->exhibit->sides[side];
        if (measure == BY_SELF)
            values[side] = (double)column->self[node] * column->factor;
        else if (report->sides[side].is_outermost[node])
            values[side] = report->sides[side].node_totals[node];
    }
    return direction * (values[SIDE_AFTER] - values[SIDE_BEFORE]);
}

/* For each node, the nearest one above it that is neither plumbing nor the same function; or 0. What the thread pool
 * has called stays with the outermost plumbing. */
static int find_callers(struct report *report)
{
    const struct profile *stacks = report->stacks;
    AUTO_FREE bool *is_plumbing = malloc(stacks->functions.count + 1);
    report->callers = calloc(stacks->tree.nodes.count + 1, sizeof(*report->callers));
    if (!is_plumbing || !report->callers)
        return -ENOMEM;
    for (uint32_t function = 0; function < stacks->functions.count; function++)
        is_plumbing[function] = category_is_plumbing(name_of(report, function));
    for (uint32_t node = 1; node <= stacks->tree.nodes.count; node++) {
        const struct stack_node edge = stack_tree_node(&stacks->tree, node);
        uint32_t caller = edge.parent;
        if (report->callers[caller] && is_plumbing[stack_tree_node(&stacks->tree, caller).frame] &&
            profile_leaf(stacks, report->callers[caller])->kind == FRAME_MANAGED)
            caller = report->callers[caller];
        if (caller && stack_tree_node(&stacks->tree, caller).frame == edge.frame)
            caller = report->callers[caller];
        report->callers[node] = caller;
    }
    return 0;
}

static int print_callers(const struct report *report, const struct row *row, enum measure measure, int direction)
{
    const struct profile *stacks = report->stacks;
    AUTO_FREE double *scores = calloc(stacks->functions.count, sizeof(*scores));
    if (!scores)
        return -ENOMEM;
    for (uint32_t node = 1; node <= stacks->tree.nodes.count; node++) {
        const uint32_t caller = stack_tree_node(&stacks->tree, node).frame == row->function ? report->callers[node] : 0;
        if (caller)
            scores[stack_tree_node(&stacks->tree, caller).frame] += node_score(report, node, measure, direction);
    }
    for (unsigned count = 0; count < MAX_CALLERS; count++) {
        uint32_t best = 0;
        for (uint32_t function = 0; function < stacks->functions.count; function++)
            best = scores[function] > scores[best] ? function : best;
        if (scores[best] < MIN_CALLER_SHARE * row->score)
            break;
        (void)fprintf(report->out, INDENT "%3.0f%% from %s\n", fmin(100, 100 * scores[best] / row->score),
                      name_of(report, best));
        scores[best] = 0;
    }
    return 0;
}

/* In a heap, the one path that holds most of a type says more than its direct holders do. */
static void print_holders(const struct report *report, const struct row *row, enum measure measure, int direction)
{
    const struct stack_tree *tree = &report->stacks->tree;
    uint32_t best = 0;
    double best_score = 0;
    for (uint32_t node = 1; node <= tree->nodes.count; node++) {
        if (stack_tree_node(tree, node).frame == row->function &&
            node_score(report, node, measure, direction) > best_score) {
            best = node;
            best_score = node_score(report, node, measure, direction);
        }
    }
    if (!best || !stack_tree_node(tree, best).parent)
        return;
    (void)fprintf(report->out, INDENT "%3.0f%% held by", fmin(100, 100 * best_score / row->score));
    unsigned count = 0;
    for (uint32_t node = best; (node = stack_tree_node(tree, node).parent); count++) {
        if (count < MAX_HOLDERS || !stack_tree_node(tree, node).parent)
            (void)fprintf(report->out, "%s %s", count > 0 ? " <-" : "",
                          name_of(report, stack_tree_node(tree, node).frame));
        else if (count == MAX_HOLDERS)
            (void)fputs(" <- ...", report->out);
    }
    (void)fputc('\n', report->out);
}

static double count_objects(const struct report *report, enum exhibit_side side, uint32_t function)
{
    const struct exhibit_column *column = &report->exhibit->sides[side];
    uint64_t count = 0;
    ARRAY_FOREACH(sample, &column->shown->samples)
        if (stack_tree_node(&report->stacks->tree, exhibit_node(column, sample)).frame == function)
            count += sample->count;
    return round((double)count * column->factor);
}

/* Folded text has only the bytes. */
static bool compares_objects(const struct report *report)
{
    const struct exhibit_column *sides = report->exhibit->sides;
    return report->stacks->event == EVENT_HEAP && sides[SIDE_BEFORE].count > 0 && sides[SIDE_AFTER].count > 0;
}

static void print_change(const struct report *report, double before, double after)
{
    if (profile_is_in_amounts(report->stacks)) {
        print_weight(report, before, "");
        print_weight(report, after, "");
        print_weight(report, after - before, after > before ? "+" : "");
    } else {
        (void)fprintf(report->out, "%9.1f%%%9.1f%%%+9.1f%%", percent(report, before), percent(report, after),
                      percent(report, after - before));
    }
}

static void print_row(const struct report *report, const struct row *row, enum measure measure)
{
    const double after = value_of(report, SIDE_AFTER, row->function, measure);
    if (exhibit_is_comparison(report->exhibit)) {
        print_change(report, value_of(report, SIDE_BEFORE, row->function, measure), after);
        if (compares_objects(report)) {
            const double objects = count_objects(report, SIDE_AFTER, row->function);
            (void)fprintf(report->out, "%11.0f%+11.0f", objects,
                          objects - count_objects(report, SIDE_BEFORE, row->function));
        }
    } else if (report->stacks->event == EVENT_HEAP) {
        (void)fprintf(report->out, "%10.0f%12.0f", count_objects(report, SIDE_AFTER, row->function),
                      value_of(report, SIDE_AFTER, row->function, BY_SELF));
        (void)fprintf(report->out, "%7.1f%%", percent(report, value_of(report, SIDE_AFTER, row->function, BY_TOTAL)));
    } else {
        print_weight(report, after, "");
        (void)fprintf(report->out, "%9.1f%%%9.1f%%",
                      percent(report, value_of(report, SIDE_AFTER, row->function, BY_SELF)),
                      percent(report, value_of(report, SIDE_AFTER, row->function, BY_TOTAL)));
    }
    (void)fprintf(report->out, "%s%s\n", row->is_noise ? " ~" : "  ", row->name);
}

/* By total, the top would be the frames that every stack passes through, unless only the application's are listed. */
static bool is_listed(const struct report *report, uint32_t function, enum measure measure, bool has_app_code)
{
    return measure == BY_SELF || !has_app_code ||
           category_of(report->stacks, &report->stacks->functions.items[function]) == CATEGORY_APP;
}

static int rank(const struct report *report, enum measure measure, int direction, bool has_app_code, struct rows *rows)
{
    const bool is_comparison = exhibit_is_comparison(report->exhibit);
    for (uint32_t function = 0; function < report->stacks->functions.count; function++) {
        const double after = value_of(report, SIDE_AFTER, function, measure);
        const double before = value_of(report, SIDE_BEFORE, function, measure);
        const struct row row = {function, direction * (after - before),
                                is_comparison && exhibit_is_noise(report->exhibit, before, after),
                                name_of(report, function)};
        if (row.score >= 0.5 && is_listed(report, function, measure, has_app_code) && ARRAY_PUSH(&rows->all, row) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&rows->all, compare_rows);
    return 0;
}

static const char *weight_heading(const struct report *report)
{
    if (!profile_is_in_amounts(report->stacks))
        return event_kind_counted(report->stacks->event);
    return profile_is_in_bytes(report->stacks) ? "bytes" : "time";
}

static void print_heading(const struct report *report, enum measure measure, int direction, bool has_app_code)
{
    const bool is_counted = event_kinds[report->stacks->event].unit == UNIT_COUNT;
    const char *what = is_counted ? "count" : profile_is_in_bytes(report->stacks) ? "bytes" : "time";
    const bool is_comparison = exhibit_is_comparison(report->exhibit);
    const char *verb = direction > 0 ? "Grew" : "Shrank";
    if (report->stacks->event == EVENT_HEAP && measure == BY_TOTAL)
        (void)fputs("\nThe app's own types, by their total\n", report->out);
    else if (report->stacks->event == EVENT_HEAP)
        (void)fprintf(report->out, "\n%s\n", is_comparison ? verb : "Types by bytes; the total is with what they hold");
    else
        (void)fprintf(report->out, "\n%s by %s %s%s\n", is_comparison ? verb : "Hottest",
                      measure == BY_SELF ? "self" : "total", what,
                      measure == BY_TOTAL && has_app_code ? ", in the app's own code" : "");
    if (is_comparison)
        (void)fprintf(report->out, COMPARISON_COLUMNS "%s\n", compares_objects(report) ? "    objects     change" : "");
    else if (report->stacks->event == EVENT_HEAP)
        (void)fputs("   objects       bytes   total\n", report->out);
    else
        (void)fprintf(report->out, "%10s      self     total\n", weight_heading(report));
}

static int print_table(const struct report *report, enum measure measure, int direction, bool has_app_code)
{
    AUTO(rows_done) struct rows rows = {0};
    int result = rank(report, measure, direction, has_app_code, &rows);
    print_heading(report, measure, direction, has_app_code);
    const bool is_short =
        exhibit_is_comparison(report->exhibit) || (report->stacks->event == EVENT_HEAP && measure == BY_TOTAL);
    const size_t limit = is_short ? MAX_ROWS / 2 : MAX_ROWS;
    for (size_t i = 0; i < MIN(rows.all.count, limit) && result == 0; i++) {
        const struct row *row = &rows.all.items[i];
        print_row(report, row, measure);
        if (report->stacks->event == EVENT_HEAP)
            print_holders(report, row, measure, direction);
        else if (!row->is_noise)
            result = print_callers(report, row, measure, direction);
    }
    if (rows.all.count == 0)
        (void)fputs("      none\n", report->out);
    return result;
}

/* One profile has no earlier side, so its largest change is its largest weight. */
static int compare_endpoints(const void *left_pointer, const void *right_pointer)
{
    const struct endpoint_total *left = left_pointer;
    const struct endpoint_total *right = right_pointer;
    const double left_change = fabs(left->weights[SIDE_AFTER] - left->weights[SIDE_BEFORE]);
    const double right_change = fabs(right->weights[SIDE_AFTER] - right->weights[SIDE_BEFORE]);
    return left_change != right_change ? COMPARE(right_change, left_change) : strcmp(left->name, right->name);
}

static void print_endpoint(const struct report *report, const struct endpoint_total *endpoint)
{
    const double after = endpoint->weights[SIDE_AFTER];
    const double before = endpoint->weights[SIDE_BEFORE];
    bool is_noise = false;
    if (exhibit_is_comparison(report->exhibit)) {
        print_change(report, before, after);
        is_noise = exhibit_is_noise(report->exhibit, before, after);
    } else {
        print_weight(report, after, "");
        (void)fprintf(report->out, "%9.1f%%", percent(report, after));
    }
    (void)fprintf(report->out, "%s%s\n", is_noise ? " ~" : "  ", endpoint->name);
}

static int print_endpoints(const struct report *report)
{
    AUTO(endpoint_totals_done) struct endpoint_totals totals = {0};
    const int result = endpoint_totals_init(&totals, report->exhibit);
    if (result < 0 || totals.rows.count == 0)
        return result;
    ARRAY_SORT(&totals.rows, compare_endpoints);
    if (exhibit_is_comparison(report->exhibit))
        (void)fputs("\nEndpoints\n" COMPARISON_COLUMNS "\n", report->out);
    else
        (void)fprintf(report->out, "\nEndpoints\n%10s     share\n", weight_heading(report));
    for (size_t i = 0; i < MIN(totals.rows.count, MAX_ENDPOINTS); i++)
        print_endpoint(report, &totals.rows.items[i]);
    if (totals.rows.count > MAX_ENDPOINTS)
        (void)fprintf(report->out, "      and %zu more\n", totals.rows.count - MAX_ENDPOINTS);
    return 0;
}

/* A sample counts for the code at its leaf. */
static int add_up_categories(const struct report *report, double shares[CATEGORY_COUNT], bool *ret_has_app_code)
{
    const struct profile *stacks = report->stacks;
    AUTO_FREE uint8_t *by_function = malloc(stacks->functions.count + 1);
    AUTO_FREE uint8_t *by_node = malloc(stacks->tree.nodes.count + 1);
    if (!by_function || !by_node)
        return -ENOMEM;
    *ret_has_app_code = false;
    for (uint32_t function = 0; function < stacks->functions.count; function++) {
        by_function[function] = (uint8_t)category_of(stacks, &stacks->functions.items[function]);
        *ret_has_app_code |=
            by_function[function] == CATEGORY_APP && value_of(report, SIDE_AFTER, function, BY_TOTAL) > 0;
    }
    by_node[0] = CATEGORY_OTHER;
    for (uint32_t node = 1; node <= stacks->tree.nodes.count; node++) {
        const struct stack_node edge = stack_tree_node(&stacks->tree, node);
        by_node[node] = (uint8_t)category_under(by_node[edge.parent], by_function[edge.frame]);
        shares[by_node[node]] += (double)report->exhibit->sides[SIDE_AFTER].self[node];
    }
    return 0;
}

static void print_top(const struct report *report, const double shares[CATEGORY_COUNT])
{
    AUTO(exhibit_facts_done) struct exhibit_facts list = {0};
    exhibit_list_facts(report->exhibit, &list);
    (void)fprintf(report->out, "%s\n", event_kinds[report->stacks->event].title);
    ARRAY_FOREACH(fact, &list.facts)
        (void)fprintf(report->out, "  %-10s%s\n", fact->name, text_string(&fact->value));
    if (exhibit_is_comparison(report->exhibit) && report->stacks->event != EVENT_HEAP)
        (void)fputs("  ~         marks a change that is within sampling noise\n", report->out);
    if (exhibit_is_comparison(report->exhibit) || report->stacks->event == EVENT_HEAP)
        return;
    (void)fputs("  shares    ", report->out);
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if ((category != CATEGORY_OTHER && category != CATEGORY_GC) || shares[category] > 0)
            (void)fprintf(report->out, "%s%s %.1f%%", category > 0 ? ", " : "", category_name(category),
                          percent(report, shares[category]));
    (void)fputc('\n', report->out);
}

static int write_report(const struct exhibit *exhibit, FILE *out)
{
    AUTO(report_done) struct report report = {.exhibit = exhibit, .stacks = exhibit->stacks, .out = out};
    double shares[CATEGORY_COUNT] = {0};
    bool has_app_code;
    for (enum exhibit_side side = 0; side < exhibit->side_count; side++)
        if (method_totals_init(&report.sides[side], exhibit, side) < 0)
            return -ENOMEM;
    if (find_callers(&report) < 0 || add_up_categories(&report, shares, &has_app_code) < 0)
        return -ENOMEM;
    print_top(&report, shares);

    int result = print_endpoints(&report);
    const bool lists_totals = exhibit->stacks->event != EVENT_HEAP || (has_app_code && !exhibit_is_comparison(exhibit));
    const enum measure last_measure = lists_totals ? BY_TOTAL : BY_SELF;
    const int last_direction = exhibit_is_comparison(exhibit) ? -1 : 1;
    for (enum measure measure = BY_SELF; measure <= last_measure; measure++)
        for (int direction = 1; direction >= last_direction && result == 0; direction -= 2)
            result = print_table(&report, measure, direction, has_app_code);
    return result;
}

int text_report_write(const struct exhibit *exhibits, size_t count, FILE *out)
{
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        (void)fputs(i > 0 ? "\n\n" : "", out);
        result = write_report(&exhibits[i], out);
    }
    return result;
}
