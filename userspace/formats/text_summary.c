#include "userspace/formats/text_summary.h"

#include "userspace/profile/endpoint_totals.h"

#define MAX_ROWS 10U
#define MAX_BRIEF_ENDPOINTS 3U
#define MAX_BRIEF_PACKAGES 3U
#define MIN_BRIEF_ROWS 3U
#define BRIEF_OTHER_LINES 16U /* titles, facts, endpoints, and the prompt */

double text_summary_percent(const struct exhibit *exhibit, double weight)
{
    return 100 * weight / (double)MAX(exhibit->sides[SIDE_AFTER].whole, 1);
}

const char *text_summary_weight_heading(const struct exhibit *exhibit)
{
    if (exhibit_amount_of_one(exhibit) == 0)
        return event_kind_counted(exhibit->stacks->event);
    return profile_is_in_bytes(exhibit->stacks) ? "bytes" : "time";
}

static void print_signed(const struct exhibit *exhibit, const char *sign, double weight, FILE *out)
{
    AUTO_TEXT struct text text = {0};
    text_add(&text, sign);
    exhibit_add_weight(exhibit, weight, &text);
    (void)fprintf(out, "%10s", text_string(&text));
}

void text_summary_print_weight(const struct exhibit *exhibit, double weight, FILE *out)
{
    print_signed(exhibit, "", weight, out);
}

void text_summary_print_change(const struct exhibit *exhibit, double before, double after, FILE *out)
{
    if (exhibit_amount_of_one(exhibit) == 0) {
        (void)fprintf(out, "%9.1f%%%9.1f%%%+9.1f%%", text_summary_percent(exhibit, before),
                      text_summary_percent(exhibit, after), text_summary_percent(exhibit, after - before));
        return;
    }
    print_signed(exhibit, "", before, out);
    print_signed(exhibit, "", after, out);
    print_signed(exhibit, after > before ? "+" : "", after - before, out);
}

void text_summary_print_findings(const struct exhibit *exhibits, size_t count, FILE *out)
{
    size_t number = 0;
    for (size_t i = 0; i < count; i++) {
        ARRAY_FOREACH(finding, &exhibits[i].findings.all) {
            (void)fputs(number == 0 ? "Findings\n" : "", out);
            (void)fprintf(out, "%3zu. %s\n     $ %s\n", ++number, text_string(&finding->sentence),
                          text_string(&finding->command));
        }
    }
    (void)fputs(number > 0 ? "\n" : "", out);
}

/* In brief, the labels of the processes share the title's line, and the summary has told the quality. */
static void print_facts(const struct exhibit *exhibit, FILE *out)
{
    AUTO(exhibit_facts_done) struct exhibit_facts list = {0};
    exhibit_list_facts(exhibit, &list);
    (void)fputs(event_kinds[exhibit->stacks->event].title, out);
    ARRAY_FOREACH(fact, &list.facts) {
        if (!exhibit->screen_lines || strcmp(fact->name, "total") == 0)
            (void)fprintf(out, "\n  %-10s%s", fact->name, text_string(&fact->value));
        else if (strcmp(fact->name, LABEL_SERVICE) == 0)
            (void)fprintf(out, " in %s", text_string(&fact->value));
    }
    (void)fputc('\n', out);
}

size_t text_summary_count_brief_rows(const struct exhibit *exhibit)
{
    const size_t taken = BRIEF_OTHER_LINES + 2 * exhibit->findings.all.count;
    return MIN(MAX((exhibit->screen_lines - MIN(taken, exhibit->screen_lines)) / 2, MIN_BRIEF_ROWS), MAX_ROWS);
}

static size_t count_rows(const struct exhibit *exhibit, size_t count, size_t in_brief)
{
    return MIN(count, exhibit->top ? exhibit->top : exhibit->screen_lines ? in_brief : MAX_ROWS);
}

static void print_shares(const struct exhibit *exhibit, const struct breakdown *breakdown, FILE *out)
{
    const char *separator = "  shares    ";
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        const bool is_rare = category == CATEGORY_PACKAGE || category == CATEGORY_GENERATED ||
                             category == CATEGORY_GC || category == CATEGORY_OTHER || exhibit->screen_lines;
        if (is_rare && breakdown->shares[category] == 0)
            continue;
        (void)fprintf(out, "%s%s %.1f%%", separator, category_name(category),
                      text_summary_percent(exhibit, breakdown->shares[category]));
        separator = ", ";
    }
    (void)fputs(separator[0] == ',' ? "\n" : "", out);
}

static void print_share(const struct exhibit *exhibit, double weight, FILE *out)
{
    text_summary_print_weight(exhibit, weight, out);
    (void)fprintf(out, "%9.1f%%", text_summary_percent(exhibit, weight));
}

static void print_rest(const struct exhibit *exhibit, size_t shown, size_t count, FILE *out)
{
    if (count > shown && !exhibit->screen_lines)
        (void)fprintf(out, "      and %zu more\n", count - shown);
}

static void print_heading(const struct exhibit *exhibit, const char *title, FILE *out)
{
    (void)fprintf(out, "\n%s\n", title);
    if (exhibit_is_comparison(exhibit))
        (void)fputs(TEXT_COMPARISON_COLUMNS "\n", out);
    else if (!exhibit->screen_lines)
        (void)fprintf(out, "%10s     share\n", text_summary_weight_heading(exhibit));
}

static int print_endpoints(const struct exhibit *exhibit, FILE *out)
{
    AUTO(endpoint_totals_done) struct endpoint_totals totals = {0};
    const int result = endpoint_totals_init(&totals, exhibit);
    if (result < 0 || totals.rows.count == 0)
        return result;
    endpoint_totals_sort(&totals);
    print_heading(exhibit, "Endpoints", out);
    const size_t count = count_rows(exhibit, totals.rows.count, MAX_BRIEF_ENDPOINTS);
    for (const struct endpoint_total *row = totals.rows.items; row < totals.rows.items + count; row++) {
        const bool is_comparison = exhibit_is_comparison(exhibit);
        if (is_comparison)
            text_summary_print_change(exhibit, row->weights[SIDE_BEFORE], row->weights[SIDE_AFTER], out);
        else
            print_share(exhibit, row->weights[SIDE_AFTER], out);
        const bool is_noise =
            is_comparison && exhibit_is_noise(exhibit, row->weights[SIDE_BEFORE], row->weights[SIDE_AFTER]);
        (void)fprintf(out, "%s%s\n", is_noise ? " ~" : "  ", row->name);
    }
    print_rest(exhibit, count, totals.rows.count, out);
    return 0;
}

static void print_rows(const struct exhibit *exhibit, const char *title, const struct breakdown_rows *rows, FILE *out)
{
    if (rows->all.count == 0)
        return;
    print_heading(exhibit, title, out);
    const size_t count = count_rows(exhibit, rows->all.count, text_summary_count_brief_rows(exhibit));
    for (const struct breakdown_row *row = rows->all.items; row < rows->all.items + count; row++) {
        print_share(exhibit, row->weight, out);
        if (row->holder)
            (void)fprintf(out, "  %s, held by %s\n", row->name, row->holder);
        else
            (void)fprintf(out, "  %s%s%s\n", row->name, row->reason ? ": " : "", row->reason ? row->reason : "");
    }
    print_rest(exhibit, count, rows->all.count, out);
}

static void print_packages_in_brief(const struct exhibit *exhibit, const struct breakdown_rows *rows, FILE *out)
{
    for (size_t i = 0; i < MIN(rows->all.count, MAX_BRIEF_PACKAGES); i++)
        (void)fprintf(out, "%s%s %.1f%%", i == 0 ? "  packages  " : ", ", rows->all.items[i].name,
                      text_summary_percent(exhibit, rows->all.items[i].weight));
    (void)fputs(rows->all.count > 0 ? "\n" : "", out);
}

int text_summary_print(const struct exhibit *exhibit, const struct breakdown *breakdown, FILE *out)
{
    const bool is_heap = exhibit->stacks->event == EVENT_HEAP;
    print_facts(exhibit, out);
    if (exhibit_is_comparison(exhibit) && !is_heap)
        (void)fprintf(out, "  ~         marks a change that is within %s\n",
                      exhibit->margins ? "the noise of sampling, or that between runs" : "sampling noise");
    if (exhibit_is_comparison(exhibit) || is_heap)
        return print_endpoints(exhibit, out);
    if (!exhibit->screen_lines || exhibit->stacks->event == EVENT_CPU)
        print_shares(exhibit, breakdown, out);
    if (exhibit->screen_lines)
        print_packages_in_brief(exhibit, &breakdown->packages, out);
    print_rows(exhibit, "Waits, by the app's method that waits", &breakdown->waits, out);
    const int result = print_endpoints(exhibit, out);
    if (!exhibit->screen_lines)
        print_rows(exhibit, "Packages, with the framework's and the native code that each calls", &breakdown->packages,
                   out);
    return result;
}
