#include "userspace/formats/pprof_moments.h"

static int compare_moments(const void *left_pointer, const void *right_pointer)
{
    const struct profile_moment *left = left_pointer;
    const struct profile_moment *right = right_pointer;
    if (left->time != right->time)
        return COMPARE(left->time, right->time);
    return left->count != right->count ? COMPARE(left->count, right->count) : COMPARE(left->amount, right->amount);
}

/* Sorts the moments of one sample, so that the bytes do not depend on the order in which they were added. */
static bool fill_lists(Pprof__Moments *field, const struct profile_sample *sample, struct profile_moment *moments,
                       uint64_t origin, struct arena *storage)
{
    const size_t count = field->n_steps;
    qsort(moments, count, sizeof(*moments), compare_moments);
    for (size_t i = 0; i < count; i++) {
        if (moments[i].count != 1)
            field->n_counts = count;
        if (sample->count == 0 || moments[i].amount != moments[i].count * (sample->amount / sample->count))
            field->n_amounts = count;
    }
    uint64_t *numbers = arena_alloc(storage, (count + field->n_counts + field->n_amounts) * sizeof(*numbers));
    if (!numbers)
        return false;
    field->steps = (int64_t *)numbers;
    field->counts = numbers + count;
    field->amounts = field->counts + field->n_counts;
    for (size_t i = 0; i < count; i++) {
        field->steps[i] = (int64_t)(moments[i].time - (i > 0 ? moments[i - 1].time : origin));
        if (field->n_counts > 0)
            field->counts[i] = moments[i].count;
        if (field->n_amounts > 0)
            field->amounts[i] = moments[i].amount;
    }
    return true;
}

Pprof__Moments *pprof_moments_encode(const struct profile *profile, uint64_t origin, struct arena *storage)
{
    const size_t count = profile->samples.count;
    Pprof__Moments *fields = arena_alloc(storage, count * sizeof(*fields));
    AUTO_FREE size_t *ends = calloc(count + 1, sizeof(*ends)); /* of each sample's moments in `grouped`, so far */
    AUTO_FREE struct profile_moment *grouped = calloc(profile->moments.count + 1, sizeof(*grouped));
    if (!fields || !ends || !grouped)
        return NULL;
    for (size_t i = 0; i < count; i++)
        pprof__moments__init(&fields[i]);
    ARRAY_FOREACH(moment, &profile->moments)
        fields[moment->sample].n_steps++;
    for (size_t i = 0; i < count; i++)
        ends[i + 1] = ends[i] + fields[i].n_steps;
    ARRAY_FOREACH(moment, &profile->moments)
        grouped[ends[moment->sample]++] = *moment;
    for (size_t i = 0; i < count; i++)
        if (!fill_lists(&fields[i], &profile->samples.items[i], grouped + ends[i] - fields[i].n_steps, origin, storage))
            return NULL;
    return fields;
}

static bool adds_up(const uint64_t *parts, size_t length, uint64_t sum)
{
    for (size_t i = 0; i < length; i++)
        if (__builtin_sub_overflow(sum, parts[i], &sum))
            return false;
    return sum == 0;
}

bool pprof_moments_are_valid(const Pprof__Moments *moments, uint64_t count, uint64_t amount)
{
    const size_t length = moments->n_steps;
    if (length == 0 ||
        (moments->n_counts == 0 ? count != length
                                : moments->n_counts != length || !adds_up(moments->counts, length, count)))
        return false;
    if (moments->n_amounts == 0)
        return count > 0 && amount % count == 0;
    return moments->n_amounts == length && adds_up(moments->amounts, length, amount);
}

static uint64_t count_at(const Pprof__Moments *moments, size_t index)
{
    return moments->n_counts > 0 ? moments->counts[index] : 1;
}

int pprof_moments_add(const Pprof__Moments *moments, uint64_t origin, uint64_t period, struct profile_sample sample,
                      struct profile *profile)
{
    if (profile_add_sample(profile, sample) < 0)
        return -ENOMEM;
    uint64_t count = 0;
    for (size_t i = 0; i < moments->n_steps; i++)
        count += count_at(moments, i);
    const uint64_t amount_of_one = sample.amount / MAX(count, 1);

    struct profile_moment moment = {.time = origin,
                                    .sample = profile_find_sample(profile, sample.labels, sample.stack)};
    uint64_t amount_before = 0;
    for (size_t i = 0; i < moments->n_steps; i++) {
        moment.time += (uint64_t)moments->steps[i];
        moment.amount = moments->n_amounts > 0 ? moments->amounts[i] : count_at(moments, i) * amount_of_one;
        moment.count =
            period ? (amount_before + moment.amount) / period - amount_before / period : count_at(moments, i);
        amount_before += moment.amount;
        if (ARRAY_PUSH(&profile->moments, moment) < 0)
            return -ENOMEM;
    }
    return 0;
}
