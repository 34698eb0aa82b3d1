/* The text report's figures for programs, with no row left out. docs/views.md lists the fields.
 *
 * jansson takes over a value even when it fails, and fails for a value of NULL. So a lack of memory anywhere makes the
 * whole NULL. */
#include <jansson.h>
#include <math.h>

#include "base/clock.h"
#include "userspace/formats/writers.h"
#include "userspace/profile/breakdown.h"
#include "userspace/profile/endpoint_totals.h"
#include "userspace/profile/method_totals.h"

#define VERSION 1

struct method_row {
    uint32_t function;
    double total;
    const char *name;
};

static void append(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) < 0)
        json_decref(TAKE(*array));
}

static void set(json_t **object, const char *key, json_t *value)
{
    if (json_object_set_new(*object, key, value) < 0)
        json_decref(TAKE(*object));
}

static json_t *number(double value)
{
    return value == round(value) && fabs(value) < 0x1p62 ? json_integer((json_int_t)value) : json_real(value);
}

static const char *or_null(const char *string)
{
    return string && string[0] ? string : NULL;
}

static json_t *list_findings(const struct exhibit *exhibits, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        ARRAY_FOREACH(finding, &exhibits[i].findings.all)
            append(&list, json_pack("{ss ss ss sf ss? ss}", "rule", finding->rule, "event",
                                    event_kinds[exhibits[i].stacks->event].name, "text",
                                    text_string(&finding->sentence), "share", finding->share, "method",
                                    or_null(finding->method.bytes), "command", text_string(&finding->command)));
    return list;
}

static int compare_methods(const void *left_pointer, const void *right_pointer)
{
    const struct method_row *left = left_pointer;
    const struct method_row *right = right_pointer;
    return left->total != right->total ? COMPARE(right->total, left->total) : strcmp(left->name, right->name);
}

static json_t *describe_method(const struct exhibit *exhibit, const struct method_totals totals[2], uint32_t id)
{
    const struct profile *stacks = exhibit->stacks;
    const struct profile_function *function = &stacks->functions.items[id];
    const struct method_total after = totals[SIDE_AFTER].functions[id];
    json_t *method = json_pack("{ss ss? ss? ss so so}", "name", profile_function_name(stacks, id), "module",
                               or_null(profile_string(stacks, function->module)), "package",
                               profile_package(stacks, function), "code", category_name(category_of(stacks, function)),
                               "self", number(after.self), "total", number(after.total));
    if (!exhibit_is_comparison(exhibit))
        return method;
    const struct method_total before = totals[SIDE_BEFORE].functions[id];
    set(&method, "before", json_pack("{so so}", "self", number(before.self), "total", number(before.total)));
    set(&method, "noise",
        json_pack("{sb sb}", "self", exhibit_is_noise_of(exhibit, id, BY_SELF, before.self, after.self), "total",
                  exhibit_is_noise_of(exhibit, id, BY_TOTAL, before.total, after.total)));
    return method;
}

static void totals_done(struct method_totals (*totals)[2])
{
    method_totals_done(&(*totals)[SIDE_AFTER]);
    method_totals_done(&(*totals)[SIDE_BEFORE]);
}

static json_t *list_methods(const struct exhibit *exhibit)
{
    AUTO(totals_done) struct method_totals totals[2] = {0};
    AUTO_FREE struct method_row *rows = calloc(exhibit->stacks->functions.count + 1, sizeof(*rows));
    const bool is_comparison = exhibit_is_comparison(exhibit);
    if (!rows || method_totals_init(&totals[SIDE_AFTER], exhibit, SIDE_AFTER) < 0 ||
        (is_comparison && method_totals_init(&totals[SIDE_BEFORE], exhibit, SIDE_BEFORE) < 0))
        return NULL;
    size_t count = 0;
    for (uint32_t id = 0; id < exhibit->stacks->functions.count; id++) {
        const double total = totals[SIDE_AFTER].functions[id].total;
        if (total > 0 || (is_comparison && totals[SIDE_BEFORE].functions[id].total > 0))
            rows[count++] = (struct method_row){id, total, profile_function_name(exhibit->stacks, id)};
    }
    qsort(rows, count, sizeof(*rows), compare_methods);
    json_t *list = json_array();
    for (size_t i = 0; i < count && (!exhibit->top || i < exhibit->top); i++)
        append(&list, describe_method(exhibit, totals, rows[i].function));
    return list;
}

static json_t *list_endpoints(const struct exhibit *exhibit)
{
    AUTO(endpoint_totals_done) struct endpoint_totals totals = {0};
    json_t *list = endpoint_totals_init(&totals, exhibit) < 0 ? NULL : json_array();
    endpoint_totals_sort(&totals);
    ARRAY_FOREACH(row, &totals.rows) {
        json_t *endpoint = json_pack("{ss so}", "name", row->name, "weight", number(row->weights[SIDE_AFTER]));
        if (exhibit_is_comparison(exhibit))
            set(&endpoint, "before", number(row->weights[SIDE_BEFORE]));
        append(&list, endpoint);
    }
    return list;
}

static json_t *list_rows(const struct breakdown_rows *rows)
{
    json_t *list = json_array();
    ARRAY_FOREACH(row, &rows->all)
        append(&list, json_pack("{ss ss* ss* so}", "name", row->name, "reason", row->reason, "holder", row->holder,
                                "weight", number(row->weight)));
    return list;
}

static json_t *list_facts(const struct exhibit *exhibit)
{
    AUTO(exhibit_facts_done) struct exhibit_facts facts = {0};
    exhibit_list_facts(exhibit, &facts);
    json_t *list = json_array();
    ARRAY_FOREACH(fact, &facts.facts)
        append(&list, json_pack("{ss ss}", "name", fact->name, "text", text_string(&fact->value)));
    return list;
}

static json_t *describe_profile(const struct exhibit *exhibit)
{
    AUTO(breakdown_done) struct breakdown breakdown = {0};
    if (breakdown_init(&breakdown, exhibit) < 0)
        return NULL;
    const struct profile *stacks = exhibit->stacks;
    const struct exhibit_column *after = &exhibit->sides[SIDE_AFTER];
    const char *amounts = profile_is_in_bytes(stacks) ? "bytes" : "nanoseconds";
    json_t *code = json_object();
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        set(&code, category_name(category), number(breakdown.shares[category]));
    json_t *profile =
        json_pack("{ss ss sI sI sf sI sI sI}", "event", event_kinds[stacks->event].name, "unit",
                  profile_is_in_amounts(stacks) ? amounts : event_kind_counted(stacks->event), "period_ns",
                  (json_int_t)stacks->period, "start_ms", (json_int_t)(stacks->start / MILLISECONDS(1)), "seconds",
                  clock_in_seconds(after->length), "total", (json_int_t)after->total, "out_of_focus",
                  (json_int_t)(after->whole - after->total), "idle", (json_int_t)after->shown->idle_weight);
    if (exhibit_is_comparison(exhibit)) {
        const struct exhibit_column *before = &exhibit->sides[SIDE_BEFORE];
        set(&profile, "before", number((double)before->total * before->factor));
        set(&profile, "noise", json_boolean(exhibit_growth_is_noise(exhibit)));
    }
    set(&profile, "facts", list_facts(exhibit));
    set(&profile, "code", code);
    set(&profile, "packages", list_rows(&breakdown.packages));
    set(&profile, "waits", list_rows(&breakdown.waits));
    set(&profile, "endpoints", list_endpoints(exhibit));
    set(&profile, "methods", list_methods(exhibit));
    return profile;
}

int json_report_write(const struct exhibit *exhibits, size_t count, FILE *out)
{
    json_t *profiles = json_array();
    for (size_t i = 0; i < count; i++)
        append(&profiles, describe_profile(&exhibits[i]));
    json_t *report =
        json_pack("{si so so}", "version", VERSION, "findings", list_findings(exhibits, count), "profiles", profiles);
    if (!report)
        return -ENOMEM;
    (void)json_dumpf(report, out, JSON_INDENT(1) | JSON_REAL_PRECISION(10));
    (void)fputc('\n', out);
    json_decref(report);
    return 0;
}
