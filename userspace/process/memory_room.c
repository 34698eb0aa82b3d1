#include "userspace/process/memory_room.h"

#include <fcntl.h>

#include "base/io.h"

/* The number behind `heading` in a file, or `fallback`. */
static uint64_t read_number(const char *folder, const char *name, const char *heading, uint64_t fallback)
{
    AUTO_TEXT struct text path = {0};
    AUTO_TEXT struct text content = {0};
    text_printf(&path, "%s/%s", folder, name);
    const char *found =
        io_read_file(AT_FDCWD, text_string(&path), MIB, &content) < 0 ? NULL : strstr(content.bytes, heading);
    if (found)
        found += strlen(heading) + strspn(found + strlen(heading), " ");
    return found && is_digit(found[0]) ? strtoull(found, NULL, 10) : fallback;
}

/* Files that are only cached give way before anything is killed. */
static uint64_t room_in(const char *folder, bool is_unified)
{
    const uint64_t limit = read_number(folder, is_unified ? "memory.max" : "memory.limit_in_bytes", "", UINT64_MAX);
    uint64_t used = read_number(folder, is_unified ? "memory.current" : "memory.usage_in_bytes", "", 0);
    used -= MIN(used, read_number(folder, "memory.stat", is_unified ? "inactive_file" : "total_inactive_file", 0));
    return limit - MIN(limit, used);
}

uint64_t memory_room_in_cgroups(const char *cgroups, const char *mount)
{
    AUTO_FREE char *copy = strdup(cgroups);
    uint64_t room = UINT64_MAX;
    char *lines = copy;
    for (char *line; (line = strsep(&lines, "\n"));) {
        const bool is_unified = string_after(line, "0::");
        char *path = is_unified || strstr(line, ":memory:") ? strchr(line, '/') : NULL;
        for (char *end = path ? path + strlen(path) : NULL; end; end = strrchr(path, '/')) {
            *end = '\0';
            AUTO_TEXT struct text folder = {0};
            text_printf(&folder, "%s%s%s", mount, is_unified ? "" : "/memory", path);
            room = MIN(room, room_in(text_string(&folder), is_unified));
        }
    }
    return room;
}

uint64_t memory_room_of(const struct live_process *process)
{
    AUTO_TEXT struct text cgroups = {0};
    (void)live_process_read_entry(process, "cgroup", &cgroups);
    const uint64_t available = read_number("/proc", "meminfo", "MemAvailable:", UINT64_MAX / KIB) * KIB;
    const uint64_t allowed = memory_room_in_cgroups(text_string(&cgroups), "/sys/fs/cgroup");
    return MIN(available, allowed);
}
