#include "userspace/message.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

#define ERASE_LINE "\r\033[K"

static bool is_progress_shown;

PRINTF_LIKE(1, 0) static void print(const char *format, va_list arguments, const char *end)
{
    AUTO_FREE char *formatted = NULL;
    if (vasprintf(&formatted, format, arguments) < 0)
        formatted = NULL;
    AUTO_TEXT struct text line = {0};
    text_add_printable(&line, formatted ? formatted : "out of memory");
    (void)fprintf(stderr, "%sdnprof: %s%s", is_progress_shown ? ERASE_LINE : "", text_string(&line), end);
}

void message(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments, "\n");
    va_end(arguments);
    is_progress_shown = false;
}

void message_progress(const char *format, ...)
{
    if (!isatty(STDERR_FILENO))
        return;
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments, "");
    va_end(arguments);
    is_progress_shown = true;
}

void message_end_progress(void)
{
    if (is_progress_shown)
        (void)fputs(ERASE_LINE, stderr);
    is_progress_shown = false;
}
