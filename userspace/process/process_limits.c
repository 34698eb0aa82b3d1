#include "userspace/process/process_limits.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define MAX_TRIED_DESCRIPTORS 1024

static bool find_limit(const struct text *table, const char *heading, uint64_t *ret_limit)
{
    const char *at = strstr(text_string(table), heading);
    if (!at)
        return false;
    at += strlen(heading);
    at += strspn(at, " ");
    *ret_limit = is_digit(at[0]) ? strtoull(at, NULL, 10) : PROCESS_LIMIT_NONE;
    return true;
}

int process_limits_read(const struct live_process *process, struct process_limits *ret_limits)
{
    AUTO_TEXT struct text table = {0};
    struct process_limits limits;
    const int result = live_process_read_entry(process, "limits", &table);
    if (result < 0)
        return result;
    if (!find_limit(&table, "\nMax file size", &limits.file_size) ||
        !find_limit(&table, "\nMax open files", &limits.descriptors))
        return -EBADMSG;
    *ret_limits = limits;
    return 0;
}

/* The kernel hands out the lowest free number, so the free ones are just below the limit. To look there costs the same
 * however many are in use. */
int process_limits_has_descriptors(const struct live_process *process, const struct process_limits *limits,
                                   unsigned wanted)
{
    const uint64_t limit = limits->descriptors;
    AUTO_CLOSE int folder_fd = live_process_open_entry(process, "fd", O_PATH);
    if (folder_fd < 0)
        return folder_fd;
    struct stat status; /* from Linux 6.2 on, its size is the number in use; before, 0 */
    if (fstat(folder_fd, &status) == 0 && status.st_size > 0 && (uint64_t)status.st_size + wanted <= limit)
        return 1;
    unsigned found = 0;
    for (uint64_t tried = 0; tried < MIN(limit, MAX_TRIED_DESCRIPTORS) && found < wanted; tried++) {
        char name[24];
        char first;
        (void)snprintf(name, sizeof(name), "%" PRIu64, limit - 1 - tried);
        if (readlinkat(folder_fd, name, &first, sizeof(first)) >= 0)
            continue;
        if (errno != ENOENT)
            return -errno;
        found++;
    }
    return found == wanted;
}
