#include "userspace/sources/collections.h"

void collections_subscribe(struct ipc_tracing *tracing)
{
    tracing->keywords |= KEYWORD_GC;
    tracing->level = MAX(tracing->level, LEVEL_INFORMATION);
}

static void set_trigger(struct trigger *trigger, uint64_t thread, uint64_t time, struct cursor stack)
{
    trigger->thread = thread;
    trigger->time = time;
    text_clear(&trigger->stack);
    text_append(&trigger->stack, stack.at, MIN(stack.left, EVENT_MAX_FRAMES * sizeof(uint64_t)));
}

static struct cursor stack_of(const struct trigger *trigger)
{
    return cursor_over(trigger->stack.bytes, trigger->stack.length);
}

/* One trigger may start both a background collection and a blocking one. */
static void begin(struct collections *collections, const struct nettrace_event *event, struct gc_start start)
{
    struct collection *collection = start.is_background ? &collections->background : &collections->blocking;
    const struct trigger *latest = &collections->latest;
    if (latest->time)
        set_trigger(&collection->trigger, latest->thread, latest->time, stack_of(latest));
    else
        set_trigger(&collection->trigger, event->thread, event->time, cursor_over(NULL, 0));
    collection->is_counted = false;
    text_clear(&collection->leaf);
    text_printf(&collection->leaf, "gen%u%s, %s", start.generation, start.is_background ? " in the background" : "",
                start.reason);
}

static int emit(struct source_process *process, struct collection *collection, uint64_t pause)
{
    if (collection->leaf.length == 0 || (collection->is_counted && pause == 0))
        return 0;
    const struct trigger *trigger = &collection->trigger;
    const struct nettrace_event event = {.thread = trigger->thread, .time = trigger->time, .stack = stack_of(trigger)};
    struct sample sample = {.kinds = EVENT_BIT(EVENT_GC), .amount = pause, .type = collection->leaf.bytes};
    const int result = runtime_events_fill_sample(&process->events, &event, &sample);
    sample.count = !collection->is_counted;
    collection->is_counted = true;
    if (result == 0)
        source_emit(process, &sample);
    return result;
}

/* A pause with no blocking collection in it is one of the background collection's two. */
static int end_pause(struct collections *collections, struct source_process *process, uint64_t pause)
{
    const int result = emit(process, &collections->background, collections->blocking.leaf.length > 0 ? 0 : pause);
    const int of_blocking = emit(process, &collections->blocking, pause);
    text_clear(&collections->blocking.leaf);
    collections->latest.time = 0;
    return MIN(result, of_blocking);
}

int collections_take_event(struct collections *collections, struct source_process *process,
                           const struct nettrace_event *event)
{
    const uint64_t earlier_pauses = collections->summary.total_pause;
    const int result = gc_summary_add(&collections->summary, event);
    struct gc_start start;
    if (gc_event_is_trigger(event))
        set_trigger(&collections->latest, event->thread, event->time, event->stack);
    else if (gc_event_read_start(event, &start))
        begin(collections, event, start);
    else if (result == 0 && collections->summary.total_pause != earlier_pauses)
        return end_pause(collections, process, collections->summary.total_pause - earlier_pauses);
    return result;
}

void collections_forget(struct collections *collections)
{
    collections->latest.time = 0;
    text_clear(&collections->blocking.leaf);
    text_clear(&collections->background.leaf);
    hash_map_done(&collections->summary.suspended_at);
}

void collections_describe(const struct collections *collections, const struct source_process *process,
                          struct text *lines)
{
    if (!runtime_events_have_answered(&process->events))
        return;
    gc_summary_describe(&collections->summary, lines);
    text_add_char(lines, '\n');
}

void collections_done(struct collections *collections)
{
    gc_summary_done(&collections->summary);
    text_done(&collections->latest.stack);
    text_done(&collections->blocking.trigger.stack);
    text_done(&collections->blocking.leaf);
    text_done(&collections->background.trigger.stack);
    text_done(&collections->background.leaf);
}
