/* Chooses the command. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "userspace/cmd/commands.h"
#include "userspace/support/message.h"

#define VERSION "0.1.0"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *purpose;
} commands[] = {
    {"profile", command_profile, "sample running processes, or a command, and write their stacks"},
    {"dump", command_dump, "show what a process is doing now: threads, locks, deadlocks and awaits"},
    {"heap", command_heap, "count the live objects of a process, and show what holds them"},
    {"report", command_report, "merge and convert profiles"},
    {"diff", command_diff, "show what changed between two profiles"},
    {"daemon", command_daemon, "profile every .NET process, all the time"},
    {"query", command_query, "read what the daemon has stored"},
    {"ps", command_ps, "list the .NET processes"},
    {"doctor", command_doctor, "check what profiling needs"},
};

static void print_usage(FILE *out)
{
    (void)fputs("Usage: dnprof COMMAND [OPTION...]\n\nA profiler for .NET on Linux.\n\n", out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        (void)fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].purpose);
    (void)fputs("\n`dnprof help COMMAND` lists a command's options, and `dnprof --version` gives the version.\n", out);
}

/* If a standard stream is closed, the next file to be opened would take its place and receive its text. */
static void fill_standard_streams(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDONLY);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_fd(&fd);
}

static int run_command(int argc, char **argv)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[0], commands[i].name) == 0)
            return commands[i].run(argc, argv);
    return FAIL(STATUS_USAGE, "unknown command '%s': see `dnprof --help`", argv[0]);
}

static int run(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return STATUS_USAGE;
    }
    if (argc > 2 && strcmp(argv[1], "help") == 0 && argv[2][0] != '-' && strcmp(argv[2], "help") != 0)
        return run_command(2, (char *[]){argv[2], (char[]){"--help"}, NULL});
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0) {
        print_usage(stdout);
        return STATUS_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        (void)puts("dnprof " VERSION);
        return STATUS_OK;
    }
    return run_command(argc - 1, argv + 1);
}

/* A reader that has gone, such as `head`, has all that it wants. */
static bool has_reader_gone(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP));
}

/* Commands print without looking at each result: the stream remembers a failure. */
static int check_standard_output(int status)
{
    const int error = fflush(stdout) == 0 ? 0 : errno;
    if (!ferror(stdout) || has_reader_gone())
        return status;
    return FAIL(status == STATUS_OK ? STATUS_FAILURE : status, "cannot write to standard output%s%s", error ? ": " : "",
                error ? strerror(error) : "");
}

int main(int argc, char **argv)
{
    fill_standard_streams();
    clock_init();
    /* A failed write is an error to report, not a reason to die with a target's perf map still on. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    return check_standard_output(run(argc, argv));
}
