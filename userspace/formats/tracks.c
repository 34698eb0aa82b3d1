#include "userspace/formats/tracks.h"

#include "base/clock.h"

static int compare_samples(const void *left_pointer, const void *right_pointer)
{
    const struct track_sample *left = left_pointer;
    const struct track_sample *right = right_pointer;
    if (left->labels != right->labels)
        return COMPARE(left->labels, right->labels);
    return left->time != right->time ? COMPARE(left->time, right->time) : COMPARE(left->stack, right->stack);
}

int tracks_init(struct tracks *tracks, const struct profile *shown)
{
    if (ARRAY_RESERVE(&tracks->samples, MAX(shown->moments.count, shown->samples.count)) < 0)
        return -ENOMEM;
    ARRAY_FOREACH(moment, &shown->moments) {
        const struct profile_sample *sample = &shown->samples.items[moment->sample];
        tracks->samples.items[tracks->samples.count++] =
            (struct track_sample){sample->labels, sample->stack, moment->time - MIN(moment->time, shown->start),
                                  profile_is_in_amounts(shown) ? moment->amount : moment->count};
    }
    for (size_t i = 0; profile_lacks_times(shown) && i < shown->samples.count; i++) {
        const struct profile_sample *sample = &shown->samples.items[i];
        tracks->samples.items[tracks->samples.count++] =
            (struct track_sample){sample->labels, sample->stack, 0, profile_weight(shown, sample)};
    }
    ARRAY_SORT(&tracks->samples, compare_samples);
    for (size_t i = 1; profile_lacks_times(shown) && i < tracks->samples.count; i++) {
        struct track_sample *sample = &tracks->samples.items[i];
        if (sample->labels == sample[-1].labels)
            sample->time = sample[-1].time + (shown->period ? sample[-1].weight * shown->period : MILLISECONDS(1));
    }
    return 0;
}

void tracks_done(struct tracks *tracks)
{
    ARRAY_DONE(&tracks->samples);
}

size_t tracks_end_of(const struct tracks *tracks, size_t first)
{
    size_t end = first;
    while (end < tracks->samples.count && tracks->samples.items[end].labels == tracks->samples.items[first].labels)
        end++;
    return end;
}

void tracks_add_name(const struct profile *shown, uint32_t labels, bool names_kind, struct text *out)
{
    const char *thread = profile_label(shown, labels, LABEL_THREAD);
    const char *tid = profile_label(shown, labels, LABEL_TID);
    if (names_kind)
        text_printf(out, "%s: ", event_kinds[shown->event].name);
    text_add(out, thread[0] ? thread : tid[0] ? "thread" : "all threads");
    if (tid[0])
        text_printf(out, " (%s)", tid);
}
