#include "ipc/gc_events.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"

enum {
    EVENT_GC_START = 1,
    EVENT_RESTART_END = 3,
    EVENT_SUSPEND_BEGIN = 9,
    EVENT_ALLOCATION_TICK = 10,
    EVENT_TRIGGERED = 35,
    EVENT_ALLOCATION_SAMPLED = 303,
    TYPE_BACKGROUND = 1,
    SUSPEND_FOR_GC = 1,
    SUSPEND_FOR_BACKGROUND_GC = 6,
};

#define MEAN_BYTES_BETWEEN_SAMPLES 102400.0
#define MAX_OBJECT_BYTES ((uint64_t)1 << 40)
#define NOT_SUSPENDED UINT64_MAX

int gc_summary_add(struct gc_summary *summary, const struct nettrace_event *event)
{
    struct gc_start start;
    if (gc_event_read_start(event, &start))
        summary->collections[start.generation]++;
    if (event->id != EVENT_SUSPEND_BEGIN && event->id != EVENT_RESTART_END)
        return 0;

    const uint64_t since = hash_map_number(&summary->suspended_at, event->thread);
    if (event->id == EVENT_RESTART_END && since && since <= event->time) {
        summary->total_pause += event->time - since;
        summary->longest_pause = MAX(summary->longest_pause, event->time - since);
    }
    const uint64_t reason = event->id == EVENT_SUSPEND_BEGIN ? cursor_field(event->payload, 0, 4) : 0;
    const bool is_for_gc = event->time && (reason == SUSPEND_FOR_GC || reason == SUSPEND_FOR_BACKGROUND_GC);
    if (summary->suspended_at.count >= NETTRACE_MAX_IDS)
        return -EFBIG;
    return hash_map_set_number(&summary->suspended_at, event->thread, is_for_gc ? event->time : NOT_SUSPENDED);
}

void gc_summary_describe(const struct gc_summary *summary, struct text *out)
{
    text_printf(out,
                "%" PRIu64 " gen0, %" PRIu64 " gen1 and %" PRIu64
                " gen2 collections paused it for %.1f ms in all, and %.1f ms at most",
                summary->collections[0], summary->collections[1], summary->collections[2],
                1000 * clock_in_seconds(summary->total_pause), 1000 * clock_in_seconds(summary->longest_pause));
}

void gc_summary_done(struct gc_summary *summary)
{
    hash_map_done(&summary->suspended_at);
}

bool gc_event_is_trigger(const struct nettrace_event *event)
{
    return event->id == EVENT_TRIGGERED;
}

bool gc_event_read_start(const struct nettrace_event *event, struct gc_start *ret_start)
{
    static const char *const reasons[] = {[0] = "small allocations",
                                          [1] = "induced",
                                          [2] = "low memory",
                                          [4] = "large allocations",
                                          [5] = "no room for small objects",
                                          [6] = "no room for large objects",
                                          [7] = "induced",
                                          [9] = "low memory",
                                          [10] = "induced",
                                          [11] = "low memory",
                                          [12] = "high memory load",
                                          [13] = "low memory",
                                          [17] = "induced"};
    if (event->id != EVENT_GC_START)
        return false;
    const uint64_t reason = cursor_field(event->payload, 8, 4);
    *ret_start = (struct gc_start){(unsigned)MIN(cursor_field(event->payload, 4, 4), GC_GENERATIONS - 1),
                                   cursor_field(event->payload, 12, 4) == TYPE_BACKGROUND,
                                   reason < COUNT_OF(reasons) && reasons[reason] ? reasons[reason] : "other reason"};
    return true;
}

const char *gc_event_read_heap(const struct nettrace_event *event)
{
    static const char *const heaps[] = {NULL, "large", "pinned"};
    const uint64_t heap = cursor_field(event->payload, event->id == EVENT_ALLOCATION_TICK ? 4 : 0, 4);
    return heap < COUNT_OF(heaps) ? heaps[heap] : NULL;
}

uint64_t gc_event_read_allocation(const struct nettrace_event *event, struct text *type, uint64_t *ret_type_id)
{
    struct cursor in = event->payload;
    uint64_t bytes = 0;
    if (event->id == EVENT_ALLOCATION_TICK) {
        cursor_skip(&in, 10); /* the amount in 32 bits, the kind of heap, the runtime's instance */
        bytes = cursor_u64(&in);
        *ret_type_id = cursor_u64(&in);
        nettrace_read_string(&in, type);
    } else if (event->id == EVENT_ALLOCATION_SAMPLED) {
        cursor_skip(&in, 6); /* the kind of heap, the instance */
        *ret_type_id = cursor_u64(&in);
        nettrace_read_string(&in, type);
        cursor_skip(&in, 8); /* address */
        /* Each byte is picked with the same chance, so an object stands for its size over its own chance. */
        const uint64_t size = cursor_u64(&in);
        const double chance = -expm1((double)size * log1p(-1 / MEAN_BYTES_BETWEEN_SAMPLES));
        bytes = size > 0 && size <= MAX_OBJECT_BYTES ? (uint64_t)((double)size / chance + 0.5) : 0;
    }
    return in.failed || bytes > MAX_OBJECT_BYTES ? 0 : bytes;
}
