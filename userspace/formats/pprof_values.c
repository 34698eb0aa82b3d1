#include "userspace/formats/pprof_values.h"

#define NO_COLUMN SIZE_MAX

struct value_type {
    const char *name, *unit;
};

static struct value_type read_type(const Pprof__Profile *message, const char *const *strings,
                                   const Pprof__ValueType *type)
{
    return (struct value_type){type && (uint64_t)type->type < message->n_strings ? strings[type->type] : "",
                               type && (uint64_t)type->unit < message->n_strings ? strings[type->unit] : ""};
}

/* 0 if it is no unit of time. */
static uint64_t nanoseconds_in(const char *unit)
{
    static const char *const times[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
    uint64_t nanoseconds = 1;
    for (size_t i = 0; i < COUNT_OF(times); i++, nanoseconds *= 1000)
        if (strcmp(unit, times[i]) == 0)
            return nanoseconds;
    return 0;
}

static enum event_kind event_of(struct value_type type)
{
    if (strcmp(type.unit, "bytes") == 0)
        return strstr(type.name, "alloc") ? EVENT_ALLOC : EVENT_HEAP;
    if (!nanoseconds_in(type.unit))
        return EVENT_UNKNOWN;
    if (strcmp(type.name, "delay") == 0 || string_after(type.name, "lock") || strstr(type.name, "contention"))
        return EVENT_CONTENTION;
    return strstr(type.name, "cpu") && !string_after(type.name, "off") ? EVENT_CPU : EVENT_WALL;
}

/* The format's rule: the default type, or else the last. */
static size_t choose_column(const Pprof__Profile *message)
{
    size_t chosen = message->n_sample_types - 1;
    for (size_t i = 0; i < message->n_sample_types; i++)
        if (message->default_sample_type && message->sample_types[i]->type == message->default_sample_type)
            chosen = i;
    return chosen;
}

static int check_values(const struct pprof_values *values, const Pprof__Profile *message)
{
    uint64_t room = PROFILE_MAX_TOTAL / MAX(values->unit, 1);
    for (size_t i = 0; i < message->n_samples; i++) {
        const Pprof__Sample *sample = message->samples[i];
        if (sample->n_values != message->n_sample_types)
            return -EBADMSG;
        const int64_t amount = sample->values[values->amount];
        const int64_t count = values->count == NO_COLUMN ? 0 : sample->values[values->count];
        if (amount < 0 || count < 0)
            return -EDOM;
        if ((uint64_t)MAX(amount, count) > room)
            return -EFBIG;
        room -= (uint64_t)MAX(amount, count);
    }
    return 0;
}

static uint64_t greatest_common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Views count samples, so counts must be in proportion to time. Where the file's are not, they are made from it. */
static void settle_period(struct pprof_values *values, const Pprof__Profile *message, uint64_t stated_period)
{
    uint64_t divisor = 0;
    bool is_in_proportion = values->count != NO_COLUMN && stated_period > 0;
    for (size_t i = 0; i < message->n_samples; i++) {
        const int64_t *row = message->samples[i]->values;
        const uint64_t amount = (uint64_t)row[values->amount] * values->unit;
        divisor = greatest_common_divisor(divisor, amount);
        is_in_proportion = is_in_proportion && llabs((int64_t)(amount / stated_period) - row[values->count]) <= 1;
    }
    values->period = is_in_proportion ? stated_period : MAX(divisor, values->unit);
    if (!is_in_proportion)
        values->count = NO_COLUMN;
}

int pprof_values_init(struct pprof_values *values, const Pprof__Profile *message, const char *const *strings)
{
    if (message->n_sample_types == 0 || message->period < 0)
        return -EBADMSG;
    const size_t chosen = choose_column(message);
    const struct value_type type = read_type(message, strings, message->sample_types[chosen]);
    const struct value_type period_type = read_type(message, strings, message->period_type);
    const uint64_t period_unit = nanoseconds_in(period_type.unit[0] ? period_type.unit : type.unit);
    if (period_unit && (uint64_t)message->period > PROFILE_MAX_TOTAL / period_unit)
        return -EBADMSG;
    const uint64_t period = (uint64_t)message->period * period_unit;

    *values = (struct pprof_values){.event = event_of(type), .count = chosen, .amount = chosen};
    if (values->event != EVENT_UNKNOWN) {
        /* An amount's count, if there is one, stands before it. */
        const bool has_count =
            chosen > 0 && strcmp(read_type(message, strings, message->sample_types[chosen - 1]).unit, "count") == 0;
        values->count = has_count ? chosen - 1 : NO_COLUMN;
        values->unit = MAX(nanoseconds_in(type.unit), 1);
    } else if (period > 0 && (string_after(type.name, "sample") || strcmp(type.name, period_type.name) == 0)) {
        values->event = event_of(period_type); /* only the period says how long a sample is */
        values->unit = period;
    }
    const int result = check_values(values, message);
    if (result == 0 && (values->event == EVENT_CPU || values->event == EVENT_WALL))
        settle_period(values, message, period);
    return result;
}

struct profile_sample pprof_values_read(const struct pprof_values *values, const Pprof__Sample *sample)
{
    struct profile_sample read = {.amount = (uint64_t)sample->values[values->amount] * values->unit};
    if (values->count != NO_COLUMN)
        read.count = (uint64_t)sample->values[values->count];
    else if (values->period)
        read.count = read.amount / values->period;
    return read;
}
