#include "userspace/process/process_limits.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define MAX_TRIED_DESCRIPTORS 1024

static int read_limit(const struct live_process *process, const char *heading, uint64_t *ret_limit)
{
    AUTO_TEXT struct text limits = {0};
    const int result = live_process_read_entry(process, "limits", &limits);
    const char *at = result < 0 ? NULL : strstr(text_string(&limits), heading);
    if (!at)
        return result < 0 ? result : -EBADMSG;
    at += strlen(heading);
    at += strspn(at, " ");
    *ret_limit = is_digit(at[0]) ? strtoull(at, NULL, 10) : PROCESS_LIMIT_NONE;
    return 0;
}

int process_limits_file_size(const struct live_process *process, uint64_t *ret_bytes)
{
    return read_limit(process, "\nMax file size", ret_bytes);
}

/* The kernel hands out the lowest free number, so the free ones are just below the limit. To look there costs the same
 * however many are in use. */
int process_limits_has_descriptors(const struct live_process *process, unsigned wanted)
{
    uint64_t limit = 0;
    const int result = read_limit(process, "\nMax open files", &limit);
    AUTO_CLOSE int folder_fd = result < 0 ? result : live_process_open_entry(process, "fd", O_PATH);
    if (folder_fd < 0)
        return folder_fd;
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
