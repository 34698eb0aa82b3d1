#include "userspace/process/usage.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"

/* Of /proc/PID/stat. */
enum {
    FIRST_FIELD_BEHIND_NAME = 3,
    FIELD_USER_TIME = 14,
    FIELD_SYSTEM_TIME = 15,
    FIELD_THREADS = 20,
    FIELD_RESIDENT_PAGES = 24,
};

struct usage usage_of(pid_t pid)
{
    AUTO_TEXT struct text path = {0};
    AUTO_TEXT struct text stat = {0};
    text_printf(&path, "/proc/%d/stat", pid);
    char *rest = io_read_file(AT_FDCWD, text_string(&path), 4 * KIB, &stat) < 0 ? NULL : strrchr(stat.bytes, ')');
    uint64_t fields[FIELD_RESIDENT_PAGES + 1] = {0};
    (void)strsep(&rest, " ");
    for (size_t field = FIRST_FIELD_BEHIND_NAME; rest && field < COUNT_OF(fields); field++)
        fields[field] = strtoull(strsep(&rest, " "), NULL, 10);
    return (struct usage){(fields[FIELD_USER_TIME] + fields[FIELD_SYSTEM_TIME]) *
                              (SECONDS(1) / (uint64_t)sysconf(_SC_CLK_TCK)),
                          fields[FIELD_RESIDENT_PAGES] * (uint64_t)sysconf(_SC_PAGESIZE), fields[FIELD_THREADS]};
}

static uint64_t number_behind(const char *text, const char *heading)
{
    const char *found = strstr(text, heading);
    return found ? strtoull(found + strlen(heading), NULL, 10) : 0;
}

struct throttling usage_read_throttling(const char *cgroups, const char *mount)
{
    AUTO_FREE char *copy = strdup(cgroups);
    char *lines = copy;
    for (char *line; (line = strsep(&lines, "\n"));) {
        const bool is_unified = string_after(line, "0::");
        char *path = is_unified || strstr(line, ":cpu:") || strstr(line, ":cpu,") ? strchr(line, '/') : NULL;
        for (char *end = path ? path + strlen(path) : NULL; end; end = strrchr(path, '/')) {
            *end = '\0';
            AUTO_TEXT struct text file = {0};
            AUTO_TEXT struct text content = {0};
            text_printf(&file, "%s%s%s/cpu.stat", mount, is_unified ? "" : "/cpu", path);
            (void)io_read_file(AT_FDCWD, text_string(&file), MIB, &content);
            const char *text = text_string(&content);
            const struct throttling found = {number_behind(text, "nr_periods "), number_behind(text, "nr_throttled "),
                                             is_unified ? 1000 * number_behind(text, "throttled_usec ")
                                                        : number_behind(text, "throttled_time ")};
            if (found.periods > 0)
                return found;
        }
    }
    return (struct throttling){0};
}
