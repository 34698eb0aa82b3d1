#include "userspace/formats/pprof_values.h"

#include "userspace/formats/pprof_moments.h"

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

static bool is_amount_of(struct value_type type, enum event_kind kind)
{
    return kind != EVENT_UNKNOWN && strcmp(type.name, event_kinds[kind].pprof_amount) == 0 &&
           strcmp(type.unit, pprof_kinds_unit(kind)) == 0;
}

/* By the names that dnprof writes, and else by a guess at those of other tools. `count_name` may be NULL. */
static enum event_kind event_of(struct value_type type, const char *count_name)
{
    for (enum event_kind kind = 0; count_name && kind < EVENT_KIND_COUNT; kind++)
        if (is_amount_of(type, kind) && strcmp(count_name, event_kinds[kind].pprof_count) == 0)
            return kind;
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

static int check_values(struct pprof_values *values, const Pprof__Profile *message, struct text *why)
{
    uint64_t room = PROFILE_MAX_TOTAL / MAX(values->unit, 1);
    values->has_times = values->unit == 1 && values->count != NO_COLUMN && values->count != values->amount;
    for (size_t i = 0; i < message->n_samples; i++) {
        const Pprof__Sample *sample = message->samples[i];
        if (sample->n_values != message->n_sample_types)
            return -EBADMSG;
        const int64_t amount = sample->values[values->amount];
        const int64_t count = values->count == NO_COLUMN ? 0 : sample->values[values->count];
        if (amount < 0 || count < 0)
            return EXPLAIN(why, -EINVAL, "it has negative values, as in a difference: give the two profiles instead");
        if ((uint64_t)MAX(amount, count) > room)
            return EXPLAIN(why, -EOVERFLOW, "the counts add up to more than 63 bits hold");
        room -= (uint64_t)MAX(amount, count);
        if (amount == 0 && count == 0)
            continue;
        values->has_times &= sample->moments != NULL;
        if (values->has_times && !pprof_moments_are_valid(sample->moments, (uint64_t)count, (uint64_t)amount))
            return EXPLAIN(why, -EINVAL, "the times of sample %zu do not add up to its values", i + 1);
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

/* Formats show counts, so counts must be in proportion to time. Where the file's are not, they are made from it. */
static void settle_period(struct pprof_values *values, const Pprof__Profile *message)
{
    const uint64_t stated_period = values->extent.period;
    uint64_t divisor = 0;
    bool is_in_proportion = values->count != NO_COLUMN && stated_period > 0;
    for (size_t i = 0; i < message->n_samples; i++) {
        const int64_t *row = message->samples[i]->values;
        const uint64_t amount = (uint64_t)row[values->amount] * values->unit;
        divisor = greatest_common_divisor(divisor, amount);
        is_in_proportion = is_in_proportion && llabs((int64_t)(amount / stated_period) - row[values->count]) <= 1;
    }
    values->extent.period = is_in_proportion ? stated_period : MAX(divisor, values->unit);
    values->has_made_counts = !is_in_proportion;
}

static struct pprof_extent extent_of(const Pprof__Profile *message, uint64_t period)
{
    const uint64_t start = (uint64_t)message->time_nanos;
    return (struct pprof_extent){period, start, start + (uint64_t)message->duration_nanos};
}

/* The kind that two columns of a file of several kinds hold, or EVENT_UNKNOWN. */
static enum event_kind event_of_pair(struct value_type count, struct value_type amount)
{
    for (enum event_kind kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        AUTO_TEXT struct text count_name = {0};
        pprof_kinds_add_count_type(kind, &count_name);
        if (is_amount_of(amount, kind) && strcmp(count.name, text_string(&count_name)) == 0)
            return kind;
    }
    return EVENT_UNKNOWN;
}

/* Returns the number of kinds, or 0 unless the columns are those that dnprof writes for several. */
static int find_several(const Pprof__Profile *message, const char *const *strings, struct pprof_values *kinds)
{
    if (message->n_sample_types < 4 || message->n_sample_types % 2 != 0)
        return 0;
    unsigned taken = EVENT_BIT(EVENT_UNKNOWN);
    for (size_t column = 0; column < message->n_sample_types; column += 2) {
        const enum event_kind kind = event_of_pair(read_type(message, strings, message->sample_types[column]),
                                                   read_type(message, strings, message->sample_types[column + 1]));
        if (taken & EVENT_BIT(kind))
            return 0;
        taken |= EVENT_BIT(kind);
        struct pprof_values *values = &kinds[column / 2];
        *values = (struct pprof_values){kind, column, column + 1, 1, .extent = extent_of(message, 0)};
        /* If another tool has merged such files there are several extents, and the file's own times are the sum. */
        struct pprof_extent extent;
        size_t found = 0;
        for (size_t i = 0; i < message->n_comments; i++)
            found += (uint64_t)message->comments[i] < message->n_strings &&
                     pprof_kinds_parse_extent(strings[message->comments[i]], kind, &extent);
        if (found > 0)
            values->extent = found == 1 ? extent : extent_of(message, extent.period);
    }
    return (int)(message->n_sample_types / 2);
}

/* Returns 1, the number of kinds. */
static int find_default(const Pprof__Profile *message, const char *const *strings, struct pprof_values *values)
{
    const size_t chosen = choose_column(message);
    const struct value_type type = read_type(message, strings, message->sample_types[chosen]);
    const struct value_type period_type = read_type(message, strings, message->period_type);
    const uint64_t period_unit = nanoseconds_in(period_type.unit[0] ? period_type.unit : type.unit);
    if (period_unit && (uint64_t)message->period > PROFILE_MAX_TOTAL / period_unit)
        return -EBADMSG;
    const uint64_t period = (uint64_t)message->period * period_unit;

    /* An amount's count, if there is one, stands before it. */
    const struct value_type before = read_type(message, strings, chosen > 0 ? message->sample_types[chosen - 1] : NULL);
    const bool has_count = strcmp(before.unit, "count") == 0;
    *values = (struct pprof_values){event_of(type, has_count ? before.name : NULL), chosen, chosen,
                                    .extent = extent_of(message, period)};
    if (values->event != EVENT_UNKNOWN) {
        values->count = has_count ? chosen - 1 : NO_COLUMN;
        values->unit = MAX(nanoseconds_in(type.unit), 1);
    } else if (period > 0 && (string_after(type.name, "sample") || strcmp(type.name, period_type.name) == 0)) {
        values->event = event_of(period_type, NULL); /* only the period says how long a sample is */
        values->unit = period;
    }
    return 1;
}

int pprof_values_find(const Pprof__Profile *message, const char *const *strings,
                      struct pprof_values ret_kinds[EVENT_KIND_COUNT], struct text *why)
{
    if (message->n_sample_types == 0 || message->period < 0 || message->time_nanos < 0 || message->duration_nanos < 0)
        return -EBADMSG;
    int count = find_several(message, strings, ret_kinds);
    if (count == 0)
        count = find_default(message, strings, ret_kinds);
    for (int i = 0; i < count; i++) {
        const int result = check_values(&ret_kinds[i], message, why);
        if (result < 0)
            return result;
        if (event_kinds[ret_kinds[i].event].unit == UNIT_PERIODS)
            settle_period(&ret_kinds[i], message);
        else
            ret_kinds[i].extent.period = 0;
    }
    return count;
}

struct profile_sample pprof_values_read(const struct pprof_values *values, const Pprof__Sample *sample)
{
    struct profile_sample read = {.amount = (uint64_t)sample->values[values->amount] * values->unit};
    if (values->has_made_counts)
        read.count = read.amount / values->extent.period;
    else if (values->count != NO_COLUMN)
        read.count = (uint64_t)sample->values[values->count];
    return read;
}
