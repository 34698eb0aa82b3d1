#include "userspace/daemon/health.h"

#include <fcntl.h>
#include <stdarg.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/support/lazy_library.h"
#include "userspace/support/output_file.h"

static const char *const metrics[COUNTER_COUNT][2] = {
    [COUNTER_SAMPLES] = {"samples_total", "Samples taken."},
    [COUNTER_LOST] = {"samples_lost_total", "Samples that found the buffer full."},
    [COUNTER_TRUNCATED] = {"samples_truncated_total", "Samples whose stack does not reach the thread's entry."},
    [COUNTER_INEXACT] = {"samples_inexact_total", "Samples whose stack rests on a guess."},
    [COUNTER_UNNAMED] = {"samples_unnamed_total", "Samples with a managed frame that has no name."},
    [COUNTER_WINDOWS_WRITTEN] = {"windows_written_total", "Windows written to the store."},
    [COUNTER_WINDOWS_DROPPED] = {"windows_dropped_total", "Windows that could not be written."},
    [COUNTER_PUSHES] = {"pushes_total", "Requests that Pyroscope accepted."},
    [COUNTER_PUSH_FAILURES] = {"push_failures_total", "Requests to Pyroscope that failed."},
    [COUNTER_PUSHES_DROPPED] = {"pushes_dropped_total", "Windows, or parts of them, that will never be pushed."},
    [COUNTER_LET_GO] = {"processes_let_go_total", "Processes that were let go to keep to max-memory."},
    [COUNTER_LOST_NAMES] = {"processes_losing_names_total", "Processes with names too large for max-memory."},
    [GAUGE_PROCESSES] = {"processes", "Processes being profiled."},
    [GAUGE_SKIPPED] = {"processes_skipped", "Processes left out for lack of descriptors or memory."},
    [GAUGE_BUDGETED_BYTES] = {"budgeted_memory_bytes", "Memory that counts towards max-memory."},
};

static void write_metric(FILE *out, const char *name, const char *help, double value)
{
    (void)fprintf(out, "# HELP dnprof_%s %s\n# TYPE dnprof_%s %s\ndnprof_%s %.15g\n", name, help, name,
                  string_ends_with(name, "_total") ? "counter" : "gauge", name, value);
}

static double resident_bytes(void)
{
    AUTO_TEXT struct text pages = {0};
    const char *second = io_read_file(AT_FDCWD, "/proc/self/statm", KIB, &pages) < 0 ? NULL : strchr(pages.bytes, ' ');
    return second ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : 0;
}

static double open_descriptors(void)
{
    AUTO_CLOSEDIR DIR *folder = io_open_folder(AT_FDCWD, "/proc/self/fd");
    double count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += is_digit(entry->d_name[0]);
    return count;
}

int health_write_metrics(const struct counters *counters, const char *path, struct text *why)
{
    AUTO(output_file_done) struct output_file file;
    int result = output_file_open_as(&file, path, OUTPUT_UNATTENDED, why);
    if (result < 0)
        return result;
    for (enum health_counter counter = 0; counter < COUNTER_COUNT; counter++)
        write_metric(file.stream, metrics[counter][0], metrics[counter][1], (double)counters->values[counter]);
    struct timespec used;
    (void)clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    write_metric(file.stream, "cpu_seconds_total", "CPU time of the daemon.",
                 clock_in_seconds(SECONDS(used.tv_sec) + (uint64_t)used.tv_nsec));
    write_metric(file.stream, "resident_memory_bytes", "Resident memory of the daemon.", resident_bytes());
    write_metric(file.stream, "open_descriptors", "File descriptors of the daemon.", open_descriptors());
    result = output_file_commit(&file);
    return result < 0 ? EXPLAIN(why, result, "%s", strerror(-result)) : 0;
}

static struct {
    LAZY_FUNCTION(sd_watchdog_enabled);
    LAZY_FUNCTION(sd_notify);
} library;

static bool is_under_systemd(void)
{
    if (!library.sd_notify && getenv("NOTIFY_SOCKET")) {
        void *handle = lazy_library_open("libsystemd.so.0");
        return handle && LAZY_RESOLVE(&library, handle, sd_watchdog_enabled) &&
               LAZY_RESOLVE(&library, handle, sd_notify);
    }
    return library.sd_notify != NULL;
}

void health_notify(const char *format, ...)
{
    char state[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(state, sizeof(state), format, arguments);
    va_end(arguments);
    if (is_under_systemd())
        (void)library.sd_notify(0, state);
}

uint64_t health_watchdog_interval(void)
{
    uint64_t microseconds;
    return is_under_systemd() && library.sd_watchdog_enabled(0, &microseconds) > 0 ? microseconds * 1000 / 3 : 0;
}
