#include "userspace/support/message.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#define ERASE_LINE "\r\033[K"

static _Thread_local bool is_progress_shown;
static _Thread_local struct text *diversion;

static bool is_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) < 0)
        return false;
    char identity[48];
    (void)snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, identity) == 0;
}

PRINTF_LIKE(2, 0) static void print(int priority, const char *format, va_list arguments, const char *end)
{
    AUTO_FREE char *formatted = NULL;
    if (vasprintf(&formatted, format, arguments) < 0)
        formatted = NULL;
    AUTO_TEXT struct text line = {0};
    text_add_printable(&line, formatted ? formatted : "out of memory");
    if (diversion)
        text_printf(diversion, "%s%s", diversion->length > 0 ? "; " : "", text_string(&line));
    else if (is_to_journal())
        (void)fprintf(stderr, "<%d>%s%s", priority, text_string(&line), end);
    else
        (void)fprintf(stderr, "%sdnprof: %s%s", is_progress_shown ? ERASE_LINE : "", text_string(&line), end);
}

void message_at(int priority, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(priority, format, arguments, "\n");
    va_end(arguments);
    is_progress_shown = false;
}

void message_divert(struct text *sink)
{
    diversion = sink;
}

void message_progress(const char *format, ...)
{
    /* After Ctrl-S a write would block, and sampling with it. */
    struct pollfd terminal = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (!isatty(STDERR_FILENO) || poll(&terminal, 1, 0) <= 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    print(LOG_INFO, format, arguments, "");
    va_end(arguments);
    is_progress_shown = true;
}

void message_end_progress(void)
{
    if (is_progress_shown)
        (void)fputs(ERASE_LINE, stderr);
    is_progress_shown = false;
}
