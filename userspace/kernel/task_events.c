#include "userspace/kernel/task_events.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <time.h>

#include "base/array.h"
#include "base/macros.h"

enum {
    PAGES_PER_CPU = 32
};

struct task_events {
    int map_fd; /* libbpf wants a map to keep the buffers in, though no program writes to them */
    struct perf_buffer *buffers;
    task_filter_fn *is_wanted;
    void *context;
    ARRAY(struct task_event) queue;
    size_t taken;
};

static void read_mapping(struct cursor *in, struct mapping *mapping)
{
    mapping->start = cursor_u64(in);
    mapping->end = mapping->start + cursor_u64(in);
    mapping->file_offset = cursor_u64(in);
    cursor_skip(in, 8); /* device */
    mapping->inode = cursor_u64(in);
    cursor_skip(in, 16); /* inode generation, protection, flags */
    mapping->path = cursor_string(in);
}

/* False for a record that is of no interest, such as that of a thread. */
static bool read_record(const struct perf_event_header *header, struct task_event *event)
{
    struct cursor in = cursor_over(header + 1, header->size - sizeof(*header));
    event->time = cursor_field(in, in.left - 8, 8);
    event->pid = (pid_t)cursor_u32(&in);
    const pid_t second_id = (pid_t)cursor_u32(&in);
    switch (header->type) {
    case PERF_RECORD_LOST:
        event->kind = TASK_EVENT_LOSS;
        return true;
    case PERF_RECORD_MMAP2:
        event->kind = TASK_EVENT_MAPPING;
        read_mapping(&in, &event->mapping);
        return event->mapping.path != NULL;
    case PERF_RECORD_COMM:
        event->kind = TASK_EVENT_EXEC;
        (void)snprintf(event->name, sizeof(event->name), "%.*s", (int)in.left, (const char *)in.at);
        return header->misc & PERF_RECORD_MISC_COMM_EXEC;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        event->kind = header->type == PERF_RECORD_FORK ? TASK_EVENT_FORK : TASK_EVENT_EXIT;
        event->parent = second_id;
        return (pid_t)cursor_u32(&in) == event->pid;
    default:
        return false;
    }
}

static enum bpf_perf_event_ret queue_record(void *context, int cpu, struct perf_event_header *header)
{
    struct task_events *events = context;
    struct task_event event = {0};
    (void)cpu;
    if (!read_record(header, &event) || (event.kind != TASK_EVENT_LOSS && !events->is_wanted(events->context, &event)))
        return LIBBPF_PERF_EVENT_CONT;
    if (event.mapping.path && !(event.mapping.path = strdup(event.mapping.path)))
        event.kind = TASK_EVENT_LOSS;
    if (ARRAY_PUSH(&events->queue, event) < 0)
        free((char *)event.mapping.path);
    return LIBBPF_PERF_EVENT_CONT;
}

DEFINE_AUTO(struct task_events *, task_events_free)

int task_events_new(task_filter_fn *is_wanted, void *context, struct task_events **ret_events)
{
    AUTO(task_events_free_pointer) struct task_events *events = calloc(1, sizeof(*events));
    if (!events)
        return -ENOMEM;
    events->is_wanted = is_wanted;
    events->context = context;
    events->map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "task_events", sizeof(int), sizeof(int),
                                    (uint32_t)libbpf_num_possible_cpus(), NULL);
    if (events->map_fd < 0)
        return events->map_fd;

    struct perf_event_attr notices = {
        .size = sizeof(notices),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .mmap = 1,
        .mmap2 = 1,
        .task = 1,
        .comm = 1,
        .comm_exec = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = PAGES_PER_CPU * 4096 / 4,
    };
    events->buffers = perf_buffer__new_raw(events->map_fd, PAGES_PER_CPU, &notices, queue_record, events, NULL);
    if (!events->buffers)
        return -errno;
    *ret_events = TAKE(events);
    return 0;
}

static void drop_first(struct task_events *events, size_t count)
{
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        free((char *)events->queue.items[i].mapping.path);
    events->queue.count -= count;
    memmove(events->queue.items, events->queue.items + count, events->queue.count * sizeof(*events->queue.items));
    events->taken = 0;
}

void task_events_free(struct task_events *events)
{
    if (!events)
        return;
    drop_first(events, events->queue.count);
    ARRAY_DONE(&events->queue);
    perf_buffer__free(events->buffers);
    close_fd(&events->map_fd);
    free(events);
}

int task_events_fd(const struct task_events *events)
{
    return perf_buffer__epoll_fd(events->buffers);
}

static int compare_times(const void *left, const void *right)
{
    return COMPARE(((const struct task_event *)left)->time, ((const struct task_event *)right)->time);
}

void task_events_collect(struct task_events *events)
{
    drop_first(events, events->taken);
    (void)perf_buffer__consume(events->buffers);
    ARRAY_SORT(&events->queue, compare_times);
}

const struct task_event *task_events_next(struct task_events *events, uint64_t time)
{
    if (events->taken == events->queue.count || events->queue.items[events->taken].time > time)
        return NULL;
    return &events->queue.items[events->taken++];
}
