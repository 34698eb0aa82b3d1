#include "userspace/store/inventory.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/support/times.h"

#define MAX_NAMES_IN_A_LINE 20

static int add_sample(struct inventory *inventory, const struct reading *reading, const struct profile *window,
                      const struct profile_sample *sample)
{
    AUTO_TEXT struct text name = {0};
    text_add_printable(&name, profile_label(window, sample->labels, LABEL_SERVICE));
    uint32_t id;
    if (string_table_intern(&inventory->names, name.length > 0 ? name.bytes : "[unknown]", &id) < 0)
        return -ENOMEM;
    const struct inventory_service new = {.name = string_table_get(&inventory->names, id), .first = UINT64_MAX};
    if (id > inventory->services.count && ARRAY_PUSH(&inventory->services, new) < 0)
        return -ENOMEM;

    struct inventory_service *service = &inventory->services.items[id - 1];
    uint64_t start = reading->window.start;
    uint64_t end = reading->window.end;
    service->last_pid = label_pid(profile_label(window, sample->labels, LABEL_PID));
    window_notes_narrow(&reading->notes, service->last_pid, &start, &end);
    service->first = MIN(service->first, start);
    service->last = MAX(service->last, end);
    service->samples += sample->count;
    service->nanoseconds += sample->amount;
    const uint64_t key = (uint64_t)id << 32 | service->last_pid;
    service->pid_count += !hash_map_number(&inventory->seen_pids, key);
    return hash_map_set_number(&inventory->seen_pids, key, 1);
}

int inventory_add(struct inventory *inventory, struct reading *reading)
{
    for (;;) {
        AUTO(profile_done) struct profile window = {0};
        const int result = reading_next(reading, &window);
        if (result <= 0)
            return result;
        ARRAY_FOREACH(sample, &window.samples)
            if (add_sample(inventory, reading, &window, sample) < 0)
                return -ENOMEM;
    }
}

static int compare_busiest_first(const void *left_pointer, const void *right_pointer)
{
    const struct inventory_service *left = left_pointer;
    const struct inventory_service *right = right_pointer;
    return left->nanoseconds != right->nanoseconds ? COMPARE(right->nanoseconds, left->nanoseconds)
                                                   : strcmp(left->name, right->name);
}

void inventory_print(struct inventory *inventory, FILE *out)
{
    ARRAY_SORT(&inventory->services, compare_busiest_first);
    (void)fprintf(out, "%-19s  %-19s  %10s  %11s  %9s  %8s  %s\n", "FROM", "TO", "SAMPLES", "CPU-SECONDS", "PROCESSES",
                  "LAST-PID", "SERVICE");
    ARRAY_FOREACH(service, &inventory->services) {
        char first[TIME_TEXT_BYTES];
        char last[TIME_TEXT_BYTES];
        (void)fprintf(out, "%s  %s  %10" PRIu64 "  %11.1f  %9u  %8u  %s\n", times_format(service->first, first),
                      times_format(service->last, last), service->samples, clock_in_seconds(service->nanoseconds),
                      service->pid_count, service->last_pid, service->name);
    }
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
    string_table_done(&inventory->names);
    ARRAY_DONE(&inventory->services);
    hash_map_done(&inventory->seen_pids);
}
