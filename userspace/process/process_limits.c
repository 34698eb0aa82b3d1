#include "userspace/process/process_limits.h"

/* The number that follows `heading` in an entry of /proc/PID. */
static int read_number(const struct live_process *process, const char *entry, const char *heading, uint64_t *ret_number)
{
    AUTO_TEXT struct text content = {0};
    const int result = live_process_read_entry(process, entry, &content);
    const char *at = result < 0 ? NULL : strstr(text_string(&content), heading);
    if (!at)
        return result < 0 ? result : -EBADMSG;
    at += strlen(heading);
    at += strspn(at, " \t");
    *ret_number = is_digit(at[0]) ? strtoull(at, NULL, 10) : PROCESS_LIMIT_NONE;
    return 0;
}

int process_limits_file_size(const struct live_process *process, uint64_t *ret_bytes)
{
    return read_number(process, "limits", "\nMax file size", ret_bytes);
}

struct descriptor_count {
    uint64_t limit, used;
};

static int count_descriptor(void *context, int folder_fd, const char *name)
{
    struct descriptor_count *count = context;
    (void)folder_fd;
    count->used += strtoull(name, NULL, 10) < count->limit; /* the limit is on the numbers, and may have been lowered */
    return 0;
}

int process_limits_has_descriptors(const struct live_process *process, unsigned wanted)
{
    struct descriptor_count count = {0};
    uint64_t table_size = 0;
    int result = read_number(process, "limits", "\nMax open files", &count.limit);
    if (result == 0)
        result = read_number(process, "status", "\nFDSize:", &table_size);
    /* The kernel's table has a slot for every descriptor, which spares nearly all processes the count. */
    if (result == 0 && table_size + wanted > count.limit)
        result = live_process_list_descriptors(process, count_descriptor, &count);
    return result < 0 ? result : count.used + wanted <= count.limit;
}
