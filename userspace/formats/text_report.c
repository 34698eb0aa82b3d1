/* Tables for a terminal: the hottest methods, the types that fill a heap, or what changed between two profiles. */
#include <math.h>

#include "userspace/formats/text_summary.h"
#include "userspace/formats/writers.h"
#include "userspace/profile/method_totals.h"

#define MAX_ROWS 20U
#define MAX_CALLERS 3
#define MIN_CALLER_SHARE 0.05
#define MAX_HOLDERS 5
#define INDENT "                              "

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

static double value_of(const struct report *report, enum exhibit_side side, uint32_t function,
                       enum exhibit_measure measure)
{
    const struct method_total *totals = report->sides[side].functions;
    if (!totals) /* one profile has no earlier side */
        return 0;
    return measure == BY_SELF ? totals[function].self : totals[function].total;
}

static double percent(const struct report *report, double weight)
{
    return text_summary_percent(report->exhibit, weight);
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
static double node_score(const struct report *report, uint32_t node, enum exhibit_measure measure, int direction)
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

static int print_callers(const struct report *report, const struct row *row, enum exhibit_measure measure,
                         int direction)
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
static void print_holders(const struct report *report, const struct row *row, enum exhibit_measure measure,
                          int direction)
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

static void print_row(const struct report *report, const struct row *row, enum exhibit_measure measure)
{
    const double after = value_of(report, SIDE_AFTER, row->function, measure);
    if (exhibit_is_comparison(report->exhibit)) {
        text_summary_print_change(report->exhibit, value_of(report, SIDE_BEFORE, row->function, measure), after,
                                  report->out);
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
        text_summary_print_weight(report->exhibit, after, report->out);
        (void)fprintf(report->out, "%9.1f%%%9.1f%%",
                      percent(report, value_of(report, SIDE_AFTER, row->function, BY_SELF)),
                      percent(report, value_of(report, SIDE_AFTER, row->function, BY_TOTAL)));
    }
    (void)fprintf(report->out, "%s%s\n", row->is_noise ? " ~" : "  ", row->name);
}

/* By total, the top would be the frames that every stack passes through, unless only the application's are listed. */
static bool is_listed(const struct report *report, uint32_t function, enum exhibit_measure measure, bool has_app_code)
{
    return measure == BY_SELF || !has_app_code ||
           category_of(report->stacks, &report->stacks->functions.items[function]) == CATEGORY_APP;
}

static int rank(const struct report *report, enum exhibit_measure measure, int direction, bool has_app_code,
                struct rows *rows)
{
    const bool is_comparison = exhibit_is_comparison(report->exhibit);
    for (uint32_t function = 0; function < report->stacks->functions.count; function++) {
        const double after = value_of(report, SIDE_AFTER, function, measure);
        const double before = value_of(report, SIDE_BEFORE, function, measure);
        const struct row row = {function, direction * (after - before),
                                is_comparison && exhibit_is_noise_of(report->exhibit, function, measure, before, after),
                                name_of(report, function)};
        if (row.score >= 0.5 && is_listed(report, function, measure, has_app_code) && ARRAY_PUSH(&rows->all, row) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&rows->all, compare_rows);
    return 0;
}

static void print_title(const struct report *report, enum exhibit_measure measure, int direction, bool has_app_code)
{
    const bool is_counted = event_kinds[report->stacks->event].unit == UNIT_COUNT;
    const char *what = is_counted ? "count" : profile_is_in_bytes(report->stacks) ? "bytes" : "time";
    const bool is_comparison = exhibit_is_comparison(report->exhibit);
    const char *verb = direction > 0 ? "Grew" : "Shrank";
    if (report->stacks->event == EVENT_HEAP && measure == BY_TOTAL)
        (void)fputs("\nThe app's own types, by their total\n", report->out);
    else if (report->stacks->event == EVENT_HEAP)
        (void)fprintf(report->out, "\n%s\n", is_comparison ? verb : "Types by bytes; the total is with what they hold");
    else if (report->exhibit->screen_lines)
        (void)fprintf(report->out, "\n%10s      self     total  Hottest by %s\n",
                      text_summary_weight_heading(report->exhibit),
                      measure == BY_SELF ? "self"
                      : has_app_code     ? "total, in the app's own code"
                                         : "total");
    else
        (void)fprintf(report->out, "\n%s by %s %s%s\n", is_comparison ? verb : "Hottest",
                      measure == BY_SELF ? "self" : "total", what,
                      measure == BY_TOTAL && has_app_code ? ", in the app's own code" : "");
}

static void print_columns(const struct report *report)
{
    if (exhibit_is_comparison(report->exhibit))
        (void)fprintf(report->out, TEXT_COMPARISON_COLUMNS "%s\n",
                      compares_objects(report) ? "    objects     change" : "");
    else if (report->stacks->event == EVENT_HEAP)
        (void)fputs("   objects       bytes   total\n", report->out);
    else if (!report->exhibit->screen_lines)
        (void)fprintf(report->out, "%10s      self     total\n", text_summary_weight_heading(report->exhibit));
}

static int print_table(const struct report *report, enum exhibit_measure measure, int direction, bool has_app_code)
{
    AUTO(rows_done) struct rows rows = {0};
    int result = rank(report, measure, direction, has_app_code, &rows);
    print_title(report, measure, direction, has_app_code);
    print_columns(report);
    const bool is_short =
        exhibit_is_comparison(report->exhibit) || (report->stacks->event == EVENT_HEAP && measure == BY_TOTAL);
    const size_t usual = report->exhibit->screen_lines ? text_summary_count_brief_rows(report->exhibit)
                         : is_short                    ? MAX_ROWS / 2
                                                       : MAX_ROWS;
    const size_t limit = report->exhibit->top ? report->exhibit->top : usual;
    for (size_t i = 0; i < MIN(rows.all.count, limit) && result == 0; i++) {
        const struct row *row = &rows.all.items[i];
        print_row(report, row, measure);
        if (report->stacks->event == EVENT_HEAP)
            print_holders(report, row, measure, direction);
        else if (!row->is_noise && !report->exhibit->screen_lines)
            result = print_callers(report, row, measure, direction);
    }
    if (rows.all.count == 0)
        (void)fputs("      none\n", report->out);
    return result;
}

static bool shows_app_code(const struct report *report, const struct blame *blame)
{
    for (uint32_t function = 0; function < report->stacks->functions.count; function++)
        if (blame->categories[function] == CATEGORY_APP && value_of(report, SIDE_AFTER, function, BY_TOTAL) > 0)
            return true;
    return false;
}

static int write_report(const struct exhibit *exhibit, FILE *out)
{
    AUTO(report_done) struct report report = {.exhibit = exhibit, .stacks = exhibit->stacks, .out = out};
    AUTO(breakdown_done) struct breakdown breakdown = {0};
    for (enum exhibit_side side = 0; side < exhibit->side_count; side++)
        if (method_totals_init(&report.sides[side], exhibit, side) < 0)
            return -ENOMEM;
    if (find_callers(&report) < 0 || breakdown_init(&breakdown, exhibit) < 0)
        return -ENOMEM;
    int result = text_summary_print(exhibit, &breakdown, out);

    const bool has_app_code = shows_app_code(&report, &breakdown.blame);
    const bool lists_totals = exhibit->stacks->event != EVENT_HEAP || (has_app_code && !exhibit_is_comparison(exhibit));
    const enum exhibit_measure first_measure =
        exhibit->screen_lines && breakdown.waits.all.count > 0 ? BY_TOTAL : BY_SELF;
    const enum exhibit_measure last_measure = lists_totals ? BY_TOTAL : BY_SELF;
    const int last_direction = exhibit_is_comparison(exhibit) ? -1 : 1;
    for (enum exhibit_measure measure = first_measure; measure <= last_measure; measure++)
        for (int direction = 1; direction >= last_direction && result == 0; direction -= 2)
            result = print_table(&report, measure, direction, has_app_code);
    return result;
}

int text_report_write(const struct exhibit *exhibits, size_t count, FILE *out)
{
    int result = 0;
    text_summary_print_findings(exhibits, count, out);
    for (size_t i = 0; i < count && result == 0; i++) {
        (void)fputs(i > 0 ? "\n\n" : "", out);
        result = write_report(&exhibits[i], out);
    }
    return result;
}
