#include "userspace/profile/spikes.h"

#include "base/clock.h"

#define MIN_LENGTH MILLISECONDS(100)
#define MIN_GAP MILLISECONDS(400) /* between two bursts */
#define MIN_SAMPLES 4U            /* of one */
#define MAX_BUSY_PERCENT 25U      /* of the profile's time */
#define MIN_PERCENT_IN_BURSTS 80U

struct sighting {
    uint64_t time, count;
    uint32_t method;
};

static int compare_sightings(const void *left_pointer, const void *right_pointer)
{
    const struct sighting *left = left_pointer;
    const struct sighting *right = right_pointer;
    return left->method != right->method ? COMPARE(left->method, right->method) : COMPARE(left->time, right->time);
}

/* All of the sightings are of one method. */
static struct spikes find_bursts(const struct profile *profile, const struct sighting *at, const struct sighting *end)
{
    struct spikes spikes = {.method = at->method};
    uint64_t all_samples = 0;
    while (at < end) {
        const uint64_t start = at->time;
        uint64_t samples = at++->count;
        for (; at < end && at->time - at[-1].time < MIN_GAP; at++)
            samples += at->count;
        all_samples += samples;
        const uint64_t length = at[-1].time - start + profile->period;
        if (length < MIN_LENGTH || samples < MIN_SAMPLES || 3 * samples < length / profile->period)
            continue; /* on a busy machine a thread may get only a part of a core */
        if (spikes.count++ == 0) {
            spikes.first_start = start;
            spikes.first_end = start + length;
        }
        spikes.last_start = start;
        spikes.total_length += length;
        spikes.samples += samples;
    }
    const bool is_spiky = spikes.count >= 2 && 100 * spikes.samples >= MIN_PERCENT_IN_BURSTS * all_samples &&
                          spikes.total_length <= (profile->end - profile->start) / 100 * MAX_BUSY_PERCENT;
    return is_spiky ? spikes : (struct spikes){0};
}

struct spikes spikes_find(const struct blame *blame)
{
    const struct profile *profile = blame->profile;
    struct spikes best = {0};
    AUTO_FREE struct sighting *sightings = calloc(profile->moments.count + 1, sizeof(*sightings));
    if (!sightings || !profile->period)
        return best;
    size_t count = 0;
    ARRAY_FOREACH(moment, &profile->moments) {
        const uint32_t method = blame->stacks[profile->samples.items[moment->sample].stack].app;
        if (method != BLAME_NOBODY && moment->time >= profile->start)
            sightings[count++] = (struct sighting){moment->time - profile->start, moment->count, method};
    }
    qsort(sightings, count, sizeof(*sightings), compare_sightings);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sightings[end].method == sightings[first].method)
            end++;
        const struct spikes spikes = find_bursts(profile, sightings + first, sightings + end);
        if (spikes.samples > best.samples)
            best = spikes;
    }
    return best;
}
