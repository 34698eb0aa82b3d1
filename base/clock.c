#include "base/clock.h"

#include <fcntl.h>

#include "base/io.h"

struct clock_shift clock_own_shift;

/* A line reads `monotonic SECONDS NANOSECONDS`. */
static uint64_t read_offset(const struct text *offsets, const char *clock)
{
    char *at = strstr(text_string(offsets), clock);
    if (!at)
        return 0;
    const uint64_t seconds = (uint64_t)strtoll(at + strlen(clock), &at, 10);
    return SECONDS(seconds) + strtoull(at, NULL, 10);
}

struct clock_shift clock_read_shift(int dir_fd, const char *path)
{
    AUTO_TEXT struct text offsets = {0};
    (void)io_read_file(dir_fd, path, KIB, &offsets); /* a kernel without time namespaces has no such file */
    return (struct clock_shift){read_offset(&offsets, "monotonic"), read_offset(&offsets, "boottime")};
}

void clock_init(void)
{
    clock_own_shift = clock_read_shift(AT_FDCWD, "/proc/self/timens_offsets");
}
