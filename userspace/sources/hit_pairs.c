#include "userspace/sources/hit_pairs.h"

#include "base/clock.h"
#include "userspace/replay/sample_codec.h"

#define MAX_HELD_BYTES (256 * MIB)
/* From a hit to its event. An older hit is that of an event which the runtime has dropped. */
#define MAX_GAP SECONDS(1)
#define MAX_WAIT_FOR_EVENT SECONDS(5)

void hit_pairs_hold(struct hit_pairs *pairs, const struct source_process *process, const struct sample *sample)
{
    const bool is_hit = sample->form == SAMPLE_COPIED;
    struct held_sample held = {sample->time, sample->tid, sample->inner_tid, {0}};
    if (pairs->held_bytes < MAX_HELD_BYTES) {
        const struct cursor rest = sample_codec_write(sample, &held.bytes);
        text_append(&held.bytes, rest.at, rest.left);
    }
    if (held.bytes.length > 0 && !held.bytes.failed &&
        (is_hit ? ARRAY_PUSH(&pairs->hits, held) : ARRAY_PUSH(&pairs->events, held)) == 0) {
        pairs->held_bytes += held.bytes.length;
        return;
    }
    text_done(&held.bytes);
    pairs->unpaired_count += !is_hit;
    if (!is_hit)
        source_emit(process, sample);
}

static void release(struct hit_pairs *pairs, struct held_sample *held)
{
    pairs->held_bytes -= held->bytes.length;
    text_done(&held->bytes);
    held->bytes = (struct text){0};
}

static int compare_held(const void *left_pointer, const void *right_pointer)
{
    const struct held_sample *left = left_pointer;
    const struct held_sample *right = right_pointer;
    return left->tid != right->tid ? COMPARE(left->tid, right->tid) : COMPARE(left->time, right->time);
}

static bool decode(const struct held_sample *held, const struct source_process *process, struct decoded_sample *decoded)
{
    const int result = sample_codec_read(cursor_over(held->bytes.bytes, held->bytes.length), decoded);
    decoded->sample.pid = process->diagnostics->process->pid;
    decoded->sample.inner_tid = held->inner_tid;
    return result == 0;
}

/* An event of an allocation may have had no hit, so one must prove to be its own. The runtime gathers the
 * addresses on the thread's stack. */
static bool fits(const struct sample *event, const struct sample *hit)
{
    return event->kinds != EVENT_BIT(EVENT_ALLOC) ||
           (hit->record->has_user_stack &&
            memmem(hit->stack_bytes, hit->record->signal_stack_size + hit->record->stack_size, event->addresses.at,
                   event->addresses.left));
}

/* `hit` may be NULL. */
static void emit(struct hit_pairs *pairs, const struct source_process *process, const struct held_sample *event,
                 const struct held_sample *hit)
{
    struct decoded_sample told;
    struct decoded_sample seen;
    if (!decode(event, process, &told))
        return;
    const bool is_paired = hit && hit->tid == event->tid && event->time - hit->time < MAX_GAP &&
                           decode(hit, process, &seen) && fits(&told.sample, &seen.sample);
    seen.sample.type = told.sample.type;
    seen.sample.amount = told.sample.amount;
    pairs->unpaired_count += !is_paired && (told.sample.is_cut || told.sample.kinds != EVENT_BIT(EVENT_ALLOC));
    source_emit(process, is_paired ? &seen.sample : &told.sample);
}

static void forget_old_hits(struct hit_pairs *pairs)
{
    const uint64_t now = clock_now();
    size_t kept = 0;
    ARRAY_FOREACH(hit, &pairs->hits) {
        if (hit->time + MAX_WAIT_FOR_EVENT < now)
            release(pairs, hit);
        if (hit->bytes.length > 0)
            pairs->hits.items[kept++] = *hit;
    }
    pairs->hits.count = kept;
}

void hit_pairs_emit(struct hit_pairs *pairs, const struct source_process *process)
{
    ARRAY_SORT(&pairs->hits, compare_held);
    ARRAY_SORT(&pairs->events, compare_held);
    size_t next = 0;
    ARRAY_FOREACH(event, &pairs->events) {
        const size_t first = next;
        while (next < pairs->hits.count && compare_held(&pairs->hits.items[next], event) <= 0)
            next++;
        emit(pairs, process, event, next > first ? &pairs->hits.items[next - 1] : NULL);
        for (size_t i = first; i < next; i++)
            if (pairs->hits.items[i].tid == event->tid)
                release(pairs, &pairs->hits.items[i]);
        release(pairs, event);
    }
    pairs->events.count = 0;
    forget_old_hits(pairs);
}

void hit_pairs_done(struct hit_pairs *pairs)
{
    ARRAY_FOREACH(hit, &pairs->hits)
        release(pairs, hit);
    ARRAY_FOREACH(event, &pairs->events)
        release(pairs, event);
    ARRAY_DONE(&pairs->hits);
    ARRAY_DONE(&pairs->events);
}
