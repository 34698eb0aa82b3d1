#include "userspace/daemon/health.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/support/output_file.h"

static const char *const metrics[COUNTER_COUNT][2] = {
    [COUNTER_SAMPLES] = {"samples_total", "Samples taken."},
    [COUNTER_LOST] = {"samples_lost_total", "Samples that found the buffer full."},
    [COUNTER_TRUNCATED] = {"samples_truncated_total", "Samples whose stack does not reach the thread's entry."},
    [COUNTER_INEXACT] = {"samples_inexact_total", "Samples whose stack rests on a guess."},
    [COUNTER_UNNAMED] = {"samples_unnamed_total", "Samples with a managed frame that has no name."},
    [COUNTER_WINDOWS_WRITTEN] = {"windows_written_total", "Windows written to the store."},
    [COUNTER_WINDOWS_DROPPED] = {"windows_dropped_total", "Windows that could not be written."},
    [COUNTER_MERGES] = {"merges_total", "Merged files written to the store."},
    [COUNTER_FILES_CUT] = {"files_cut_total", "Files whose history was deleted before max-age, to keep to max-size."},
    [COUNTER_PUSHES] = {"pushes_total", "Requests that a server accepted."},
    [COUNTER_PUSH_FAILURES] = {"push_failures_total", "Requests to a server that failed."},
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
    write_metric(file.stream, "cpu_seconds_total", "CPU time of the daemon.",
                 clock_in_seconds(clock_read(CLOCK_PROCESS_CPUTIME_ID)));
    write_metric(file.stream, "resident_memory_bytes", "Resident memory of the daemon.", resident_bytes());
    write_metric(file.stream, "open_descriptors", "File descriptors of the daemon.", open_descriptors());
    result = output_file_commit(&file);
    return result < 0 ? EXPLAIN(why, result, "%s", strerror(-result)) : 0;
}

/* As sd_notify(3), which has no static form for the portable program: one datagram, to a path or an abstract name. */
void health_notify(const char *format, ...)
{
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!name || (name[0] != '/' && name[0] != '@') || strlen(name) >= sizeof(address.sun_path))
        return;
    memcpy(address.sun_path, name, strlen(name));
    address.sun_path[0] = name[0] == '@' ? '\0' : '/';

    char state[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(state, sizeof(state), format, arguments);
    va_end(arguments);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    (void)sendto(fd, state, strlen(state), MSG_NOSIGNAL, (const struct sockaddr *)&address,
                 (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name)));
}

uint64_t health_watchdog_interval(void)
{
    const char *microseconds = getenv("WATCHDOG_USEC");
    const char *watched = getenv("WATCHDOG_PID");
    const bool is_for_us = microseconds && (!watched || strtol(watched, NULL, 10) == getpid());
    return is_for_us ? strtoull(microseconds, NULL, 10) * 1000 / 3 : 0;
}
