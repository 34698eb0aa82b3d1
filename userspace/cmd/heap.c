/* dnprof heap: the live objects of a process, by type and by what keeps them alive. */
#include <inttypes.h>

#include "base/clock.h"
#include "ipc/gc_events.h"
#include "symbolizer/heap/heap_range.h"
#include "userspace/cmd/commands.h"
#include "userspace/cmd/presentation.h"
#include "userspace/cmd/targets.h"
#include "userspace/process/memory_room.h"
#include "userspace/process/memory_use.h"
#include "userspace/process/static_roots.h"
#include "userspace/process/type_names.h"
#include "userspace/profile/retention.h"
#include "userspace/session/subject.h"
#include "userspace/support/message.h"
#include "userspace/support/signals.h"
#include "userspace/support/watchdog.h"

#define DEFAULT_BUFFER_MEGABYTES 2048U
#define MAX_BUFFER_MEGABYTES 1000000U
#define OUTER_BUFFER_MEGABYTES 16
#define OUTER_PATIENCE SECONDS(3)
#define WALK_PATIENCE SECONDS(300)

static const char help[] =
    "Usage: dnprof heap (--pid PID | --service NAME | --container ID | --pod UID) [OPTION...]\n"
    "\n"
    "Counts the live objects by type, and by what keeps them alive. `dnprof diff` of two snapshots\n"
    "shows what leaks, and whether the memory that grew is the heap's or native.\n"
    "\n"
    "This forces a full, blocking collection, and the process stands still while the runtime walks\n"
    "its heap: about a second for every few million objects. Up to .NET 9 the runtime then collects\n"
    "once more. The pauses are reported.\n"
    "\n" TARGETS_HELP
    "  --buffer-mb N         the most memory that the process may use for the events, at 50 bytes an\n"
    "                        object (default: 2048, or half of what it has free)\n" PRESENTATION_HELP(
        "text") "  -h, --help            show this text\n";

enum heap_option {
    OPTION_BUFFER = FIRST_COMMAND_OPTION,
};

struct request {
    struct targets targets;
    unsigned buffer_megabytes;
    struct presentation presentation;
};

struct snapshot {
    struct heap_dump dump;
    struct gc_summary collections;
    struct footprint footprint; /* from before the walk, whose events take memory too */
    struct text flaw;           /* why it is partial */
    uint64_t taken_at;
};

static void request_done(struct request *request)
{
    targets_done(&request->targets);
    presentation_done(&request->presentation);
}

static void snapshot_done(struct snapshot *snapshot)
{
    heap_dump_done(&snapshot->dump);
    gc_summary_done(&snapshot->collections);
    text_done(&snapshot->flaw);
}

static int take_collection(void *collections, const struct nettrace_event *event)
{
    return gc_summary_add(collections, event);
}

static int take_walk(void *dump, const struct nettrace_event *event)
{
    return heap_dump_add(dump, event);
}

/* The runtime collects and walks as it opens the stream, and only then takes the request to stop it. */
static int walk_heap(struct diagnostics *diagnostics, unsigned megabytes, int signal_fd, struct snapshot *snapshot)
{
    const struct live_process *process = diagnostics->process;
    AUTO(event_stream_done) struct event_stream stream;
    event_stream_init(&stream, diagnostics, take_walk, &snapshot->dump);
    message_progress("collecting; pid %d stands still", process->pid);
    snapshot->taken_at = clock_now() + clock_wall_offset();
    (void)event_stream_start(&stream, &(struct ipc_tracing){KEYWORDS_HEAP_SNAPSHOT, LEVEL_VERBOSE, megabytes},
                             WALK_PATIENCE);
    const bool has_finished = event_stream_finish(&stream, signal_fd);
    message_end_progress();
    if (stream.trouble.length > 0)
        text_add(&snapshot->flaw, text_string(&stream.trouble));
    else if (stream.parser.lost_events > 0)
        text_printf(&snapshot->flaw,
                    "the runtime dropped %" PRIu64 " events, as they did not fit %u MB: raise --buffer-mb",
                    stream.parser.lost_events, megabytes);
    else if (!heap_dump_is_consistent(&snapshot->dump))
        text_add(&snapshot->flaw, "the runtime did not report its whole heap");
    if (!has_finished || snapshot->dump.objects.count == 0)
        return FAIL(-ENODATA, "no snapshot of pid %d: %s", process->pid, text_string(&snapshot->flaw));
    return 0;
}

/* A second event stream lies around that of the walk. It shows that the socket answers, so that no collection is left
 * waiting there. It makes the runtime forget which types it has named before. And it sees every pause: up to .NET 9,
 * the end of the walk's stream forces another collection. */
static int take_snapshot(struct diagnostics *diagnostics, unsigned megabytes, int signal_fd, struct snapshot *snapshot)
{
    AUTO(event_stream_done) struct event_stream outer;
    event_stream_init(&outer, diagnostics, take_collection, &snapshot->collections);
    (void)event_stream_start(&outer, &(struct ipc_tracing){KEYWORD_GC, LEVEL_INFORMATION, OUTER_BUFFER_MEGABYTES},
                             OUTER_PATIENCE);
    (void)event_stream_await_reply(&outer, signal_fd);
    if (outer.state != STREAM_OPEN)
        return FAIL(-EIO, "no snapshot of pid %d: %s", diagnostics->process->pid,
                    outer.trouble.length > 0 ? text_string(&outer.trouble) : "it is exiting");
    const int result = walk_heap(diagnostics, megabytes, signal_fd, snapshot);
    outer.patience = WALK_PATIENCE;
    (void)event_stream_finish(&outer, signal_fd);
    return result;
}

static int check_runtime(struct subject *subject)
{
    const pid_t pid = subject->process.pid;
    if (!process_model_runtime(subject->model))
        return FAIL(-ENOEXEC, "pid %d is not a .NET process: `dnprof ps` lists those", pid);
    if (live_process_is_stopped(&subject->process))
        return FAIL(-EBUSY, "pid %d is stopped: continue it with `kill -CONT %d`", pid, pid);
    if (diagnostics_check_support(&subject->diagnostics) < 0)
        return FAIL(-ENOTSUP, "no snapshot of pid %d: %s", pid, text_string(&subject->diagnostics.trouble));
    const int has_started = diagnostics_has_started(&subject->process);
    if (has_started < 0)
        return FAIL(has_started, "cannot look at the threads of pid %d: %s", pid, strerror(-has_started));
    if (!has_started)
        return FAIL(-EBUSY, "the runtime of pid %d has not finished starting: try again later", pid);
    return 0;
}

static void measure_memory(const struct subject *subject, struct snapshot *snapshot)
{
    AUTO(live_heap_close) struct live_heap heap;
    struct heap_dump *dump = &snapshot->dump;
    struct heap_range_variables variables = {0};
    if (live_heap_open(&heap, &subject->process, subject->model))
        (void)heap_range_read(&heap.runtime, &heap.target, &variables, &dump->heap_start, &dump->heap_end);
    snapshot->footprint = memory_use_of(&subject->process, (struct memory_range){dump->heap_start, dump->heap_end});
}

static int complete_names(const struct subject *subject, bool is_whole, struct heap_dump *dump)
{
    AUTO(live_heap_close) struct live_heap heap;
    AUTO_TEXT struct text name = {0};
    if (live_heap_open(&heap, &subject->process, subject->model) && is_whole &&
        static_roots_complete(&subject->process, &heap, dump) < 0)
        return -ENOMEM;
    HASH_MAP_FOREACH(slot, &dump->type_by_id) {
        uint32_t *id = &dump->type_names.items[slot->number - 1];
        text_clear(&name);
        text_add(&name, string_table_get(&dump->names, *id));
        type_names_read(&heap, subject->model, slot->key, &name);
        if (string_table_intern(&dump->names, text_string(&name), id) < 0)
            return -ENOMEM;
    }
    return 0;
}

struct totals {
    size_t objects, unnamed_objects;
    uint64_t bytes;
};

static struct totals add_up(const struct heap_dump *dump)
{
    struct totals totals = {.objects = dump->objects.count};
    ARRAY_FOREACH(object, &dump->objects) {
        totals.bytes += object->size;
        totals.unnamed_objects += dump->type_names.items[object->type] == 0;
    }
    return totals;
}

static void print_summary(const struct subject *subject, const struct snapshot *snapshot, struct totals totals,
                          const char *quality)
{
    AUTO_TEXT struct text resident = {0};
    footprint_describe(&snapshot->footprint, NULL, &resident);
    message("pid %d (%s, .NET %s): %zu objects; %s", subject->process.pid, subject_label(subject, LABEL_SERVICE),
            subject_label(subject, LABEL_RUNTIME), totals.objects, quality);
    if (resident.length > 0)
        message("they take %.1f MB; resident before the collection were %s", (double)totals.bytes / MIB,
                resident.bytes);
}

static int add_packages(const struct subject *subject, struct profile *profile)
{
    AUTO(circumstances_done) struct circumstances circumstances = {0};
    AUTO_TEXT struct text lines = {0};
    circumstances_advance(&circumstances, &subject->process, subject->model);
    circumstances_add_comments(&circumstances, &lines);
    int result = 0;
    for (char *rest = lines.bytes; rest && *rest && result == 0;)
        result = profile_add_comment(profile, strsep(&rest, "\n"));
    return result;
}

static int write_snapshot(const struct request *request, const struct subject *subject, struct snapshot *snapshot)
{
    AUTO(profile_done) struct profile profile = {.start = snapshot->taken_at, .end = snapshot->taken_at};
    AUTO_TEXT struct text quality = {0};
    const bool is_whole = snapshot->flaw.length == 0;
    struct label labels[AGGREGATOR_MAX_PROCESS_LABELS];
    const size_t label_count = subject_list_labels(subject, labels);
    if (complete_names(subject, is_whole, &snapshot->dump) < 0)
        return FAIL(-ENOMEM, "out of memory");
    const struct totals totals = add_up(&snapshot->dump);
    if (!is_whole)
        text_printf(&quality, "the snapshot is partial: %s; ", snapshot->flaw.bytes);
    if (totals.unnamed_objects > 0)
        text_printf(&quality, "the types of %zu objects could not be named; ", totals.unnamed_objects);
    gc_summary_describe(&snapshot->collections, &quality);
    if (retention_add(&snapshot->dump, is_whole, labels, label_count, &profile) < 0 ||
        profile_add_comment(&profile, text_string(&quality)) < 0 ||
        footprint_add_comment(&snapshot->footprint, &profile) < 0 || add_packages(subject, &profile) < 0)
        return FAIL(-ENOMEM, "out of memory");
    heap_dump_done(&snapshot->dump);

    const int result = presentation_write(&request->presentation, &profile);
    print_summary(subject, snapshot, totals, text_string(&quality));
    /* Native AOT has no names for the types that were trimmed, and no second try would find them. */
    const bool lacks_names = subject->model->runtime_module && totals.unnamed_objects > totals.objects / 2;
    return is_whole && !lacks_names ? result : -ENODATA;
}

static int run(const struct request *request)
{
    AUTO(module_cache_done) struct module_cache modules = {0};
    AUTO(subject_free_pointer) struct subject *subject = NULL;
    AUTO(snapshot_done) struct snapshot snapshot = {0};
    AUTO_CLOSE int signal_fd = signals_catch(false);
    AUTO_TEXT struct text why = {0};
    pid_t pid;
    if (targets_find_one(&request->targets, &pid) < 0)
        return -ESRCH;
    int result = subject_inspect(pid, &modules, &subject, &why);
    if (result < 0)
        return FAIL(result, "%s", text_string(&why));
    const uint64_t affordable = MAX(memory_room_of(&subject->process) / 2 / MIB, 1);
    const unsigned megabytes =
        request->buffer_megabytes ? request->buffer_megabytes : (unsigned)MIN(affordable, DEFAULT_BUFFER_MEGABYTES);

    result = check_runtime(subject);
    if (result < 0)
        return result;
    measure_memory(subject, &snapshot);
    (void)watchdog_start(); /* a stop is put off until the snapshot has been read */
    result = take_snapshot(&subject->diagnostics, megabytes, signal_fd, &snapshot);
    watchdog_end();
    return result < 0 ? result : write_snapshot(request, subject, &snapshot);
}

static int take_option(struct request *request, int option, const char *value)
{
    if (targets_have_option(option))
        return targets_take_option(&request->targets, option, value);
    if (option == OPTION_BUFFER)
        return arguments_number("--buffer-mb", value, MAX_BUFFER_MEGABYTES, &request->buffer_megabytes);
    return presentation_take_option(&request->presentation, option, value);
}

int command_heap(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        TARGETS_OPTIONS,
        {"buffer-mb", required_argument, NULL, OPTION_BUFFER},
        PRESENTATION_OPTIONS,
        {0},
    };
    AUTO(request_done) struct request request = {.presentation.prefers_text = true};
    for (int option; (option = arguments_next(argc, argv, "ho:p:", options)) != -1;) {
        if (option == 'h')
            return arguments_print_help(help);
        if (take_option(&request, option, optarg) < 0)
            return STATUS_USAGE;
    }
    if (targets_count_ways(&request.targets) != 1)
        return FAIL(STATUS_USAGE, "say which process: " TARGETS_HINT);
    if (request.targets.pids.count > 1)
        return FAIL(STATUS_USAGE, "a snapshot is of one process: give --pid only one");
    const int status = presentation_prepare(&request.presentation);
    if (status != STATUS_OK)
        return status;
    return run(&request) < 0 ? STATUS_FAILURE : STATUS_OK;
}
