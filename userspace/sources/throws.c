#include "userspace/sources/throws.h"

#include "base/clock.h"
#include "userspace/replay/sample_codec.h"

#define MAX_HELD_BYTES (256 * MIB)
/* From a hit to its event. An older hit is that of an event which the runtime has dropped. */
#define MAX_GAP SECONDS(1)
#define MAX_WAIT_FOR_EVENT SECONDS(5)

void throws_hold(struct throws *throws, const struct source_process *process, const struct sample *sample)
{
    const bool is_hit = sample->form == SAMPLE_COPIED;
    struct held_sample held = {sample->time, sample->tid, sample->inner_tid, {0}};
    if (throws->held_bytes < MAX_HELD_BYTES) {
        const struct cursor rest = sample_codec_write(sample, &held.bytes);
        text_append(&held.bytes, rest.at, rest.left);
    }
    if (held.bytes.length > 0 && !held.bytes.failed &&
        (is_hit ? ARRAY_PUSH(&throws->hits, held) : ARRAY_PUSH(&throws->events, held)) == 0) {
        throws->held_bytes += held.bytes.length;
        return;
    }
    text_done(&held.bytes);
    throws->unpaired_count += !is_hit;
    if (!is_hit)
        source_emit(process, sample);
}

static void release(struct throws *throws, struct held_sample *held)
{
    throws->held_bytes -= held->bytes.length;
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

/* `hit` may be NULL. */
static void emit(struct throws *throws, const struct source_process *process, const struct held_sample *event,
                 const struct held_sample *hit)
{
    struct decoded_sample told;
    struct decoded_sample seen;
    if (!decode(event, process, &told))
        return;
    const bool is_paired =
        hit && hit->tid == event->tid && event->time - hit->time < MAX_GAP && decode(hit, process, &seen);
    seen.sample.type = told.sample.type;
    throws->unpaired_count += !is_paired;
    source_emit(process, is_paired ? &seen.sample : &told.sample);
}

static void forget_old_hits(struct throws *throws)
{
    const uint64_t now = clock_now();
    size_t kept = 0;
    ARRAY_FOREACH(hit, &throws->hits) {
        if (hit->time + MAX_WAIT_FOR_EVENT < now)
            release(throws, hit);
        if (hit->bytes.length > 0)
            throws->hits.items[kept++] = *hit;
    }
    throws->hits.count = kept;
}

void throws_emit(struct throws *throws, const struct source_process *process)
{
    ARRAY_SORT(&throws->hits, compare_held);
    ARRAY_SORT(&throws->events, compare_held);
    size_t next = 0;
    ARRAY_FOREACH(event, &throws->events) {
        const size_t first = next;
        while (next < throws->hits.count && compare_held(&throws->hits.items[next], event) <= 0)
            next++;
        emit(throws, process, event, next > first ? &throws->hits.items[next - 1] : NULL);
        for (size_t i = first; i < next; i++)
            if (throws->hits.items[i].tid == event->tid)
                release(throws, &throws->hits.items[i]);
        release(throws, event);
    }
    throws->events.count = 0;
    forget_old_hits(throws);
}

void throws_done(struct throws *throws)
{
    ARRAY_FOREACH(hit, &throws->hits)
        release(throws, hit);
    ARRAY_FOREACH(event, &throws->events)
        release(throws, event);
    ARRAY_DONE(&throws->hits);
    ARRAY_DONE(&throws->events);
}
