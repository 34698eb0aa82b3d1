#include "userspace/store/inventory.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/support/times.h"

#define MAX_NAMES_IN_A_LINE 20
#define MAX_VERSION_WIDTH 48

static void add_totals(struct inventory_totals *totals, const struct presence *presence)
{
    totals->first = totals->last ? MIN(totals->first, presence->start) : presence->start;
    totals->last = MAX(totals->last, presence->end);
    totals->samples += presence->count;
    totals->amount += presence->amount;
}

static void add_shown_value(const char *value, const char *if_absent, struct text *out)
{
    text_add_printable(out, value && value[0] ? value : if_absent);
}

static int add_to_service(struct inventory *inventory, const struct label *labels, size_t count,
                          const struct presence *presence)
{
    AUTO_TEXT struct text name = {0};
    add_shown_value(label_find(labels, count, LABEL_SERVICE), "[unknown]", &name);
    uint32_t id;
    if (name.failed || string_table_intern(&inventory->names, name.bytes, &id) < 0)
        return -ENOMEM;
    const struct inventory_service new = {.name = string_table_get(&inventory->names, id)};
    if (id > inventory->services.count && ARRAY_PUSH(&inventory->services, new) < 0)
        return -ENOMEM;

    struct inventory_service *service = &inventory->services.items[id - 1];
    add_totals(&service->totals, presence);
    service->last_pid = label_pid(label_find(labels, count, LABEL_PID));
    const uint64_t key = (uint64_t)id << 32 | service->last_pid;
    service->pid_count += !hash_map_number(&inventory->seen_pids, key);
    return hash_map_set_number(&inventory->seen_pids, key, 1);
}

int inventory_add(struct inventory *inventory, const struct label *labels, size_t count,
                  const struct presence *presence, bool is_new)
{
    const uint64_t identity = catalog_identify(labels, count);
    uint64_t place = hash_map_number(&inventory->process_by_identity, identity);
    if (!place || (is_new && inventory->processes.items[place - 1].totals.last < presence->start)) {
        place = inventory->processes.count + 1;
        if (ARRAY_PUSH(&inventory->processes, (struct inventory_process){0}) < 0 ||
            hash_map_set_number(&inventory->process_by_identity, identity, place) < 0)
            return -ENOMEM;
    }
    struct inventory_process *process = &inventory->processes.items[place - 1];
    add_totals(&process->totals, presence);
    if (profile_add_labels(&inventory->labels, labels, count, &process->labels) < 0)
        return -ENOMEM;
    return add_to_service(inventory, labels, count, presence);
}

static int compare_busiest_first(const void *left_pointer, const void *right_pointer)
{
    const struct inventory_service *left = left_pointer;
    const struct inventory_service *right = right_pointer;
    return left->totals.amount != right->totals.amount ? COMPARE(right->totals.amount, left->totals.amount)
                                                       : strcmp(left->name, right->name);
}

static int compare_starts(const void *left_pointer, const void *right_pointer)
{
    const struct inventory_process *left = left_pointer;
    const struct inventory_process *right = right_pointer;
    return left->totals.first != right->totals.first ? COMPARE(left->totals.first, right->totals.first)
                                                     : COMPARE(left->labels, right->labels);
}

static int compare_latest_first(const void *left_pointer, const void *right_pointer)
{
    const struct inventory_process *left = left_pointer;
    const struct inventory_process *right = right_pointer;
    return left->totals.last != right->totals.last ? COMPARE(right->totals.last, left->totals.last)
                                                   : compare_starts(left, right);
}

static void print_headings(enum event_kind kind, FILE *out)
{
    const enum event_unit unit = event_kinds[kind].unit;
    (void)fprintf(out, "%-19s  %-19s  %10s  %11s", "FROM", "TO", "SAMPLES",
                  kind == EVENT_CPU    ? "CPU-SECONDS"
                  : unit == UNIT_BYTES ? "MEGABYTES"
                  : unit == UNIT_COUNT ? "THOUSANDS"
                                       : "SECONDS");
}

static void print_totals(const struct inventory_totals *totals, enum event_kind kind, FILE *out)
{
    const enum event_unit unit = event_kinds[kind].unit;
    const uint64_t shown_unit = unit == UNIT_BYTES ? MIB : unit == UNIT_COUNT ? 1000 : SECONDS(1);
    char first[TIME_TEXT_BYTES];
    char last[TIME_TEXT_BYTES];
    (void)fprintf(out, "%s  %s  %10" PRIu64 "  %11.1f", times_format(totals->first, first),
                  times_format(totals->last, last), totals->samples, (double)totals->amount / (double)shown_unit);
}

void inventory_print_services(struct inventory *inventory, enum event_kind kind, FILE *out)
{
    ARRAY_SORT(&inventory->services, compare_busiest_first);
    print_headings(kind, out);
    (void)fprintf(out, "  %9s  %8s  %s\n", "PROCESSES", "LAST-PID", "SERVICE");
    ARRAY_FOREACH(service, &inventory->services) {
        print_totals(&service->totals, kind, out);
        (void)fprintf(out, "  %9u  %8u  %s\n", service->pid_count, service->last_pid, service->name);
    }
}

void inventory_print_processes(struct inventory *inventory, enum event_kind kind, size_t max_count, FILE *out)
{
    const size_t left_out = inventory->processes.count - MIN(inventory->processes.count, max_count);
    ARRAY_SORT(&inventory->processes, compare_latest_first);
    inventory->processes.count -= left_out;
    ARRAY_SORT(&inventory->processes, compare_starts);
    size_t width = strlen("VERSION");
    ARRAY_FOREACH(process, &inventory->processes)
        width =
            MAX(width, strnlen(profile_label(&inventory->labels, process->labels, LABEL_VERSION), MAX_VERSION_WIDTH));
    print_headings(kind, out);
    (void)fprintf(out, "  %8s  %-*s  %s\n", "PID", (int)width, "VERSION", "SERVICE");
    ARRAY_FOREACH(process, &inventory->processes) {
        AUTO_TEXT struct text version = {0};
        AUTO_TEXT struct text service = {0};
        add_shown_value(profile_label(&inventory->labels, process->labels, LABEL_VERSION), "-", &version);
        add_shown_value(profile_label(&inventory->labels, process->labels, LABEL_SERVICE), "[unknown]", &service);
        print_totals(&process->totals, kind, out);
        (void)fprintf(out, "  %8u  %-*s  %s\n",
                      label_pid(profile_label(&inventory->labels, process->labels, LABEL_PID)), (int)width,
                      text_string(&version), text_string(&service));
    }
    if (left_out > 0)
        (void)fprintf(out, "and %zu that ended earlier: --processes lists all\n", left_out);
}

void inventory_add_names(struct inventory *inventory, struct text *out)
{
    ARRAY_SORT(&inventory->services, compare_busiest_first);
    for (size_t i = 0; i < MIN(inventory->services.count, MAX_NAMES_IN_A_LINE); i++)
        text_printf(out, "%s%s", i > 0 ? ", " : "", inventory->services.items[i].name);
    if (inventory->services.count > MAX_NAMES_IN_A_LINE)
        text_printf(out, " and %zu more", inventory->services.count - MAX_NAMES_IN_A_LINE);
}

void inventory_done(struct inventory *inventory)
{
    profile_done(&inventory->labels);
    ARRAY_DONE(&inventory->processes);
    hash_map_done(&inventory->process_by_identity);
    string_table_done(&inventory->names);
    ARRAY_DONE(&inventory->services);
    hash_map_done(&inventory->seen_pids);
}
