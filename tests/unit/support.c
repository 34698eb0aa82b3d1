#include "tests/unit/support.h"

#include <fcntl.h>

#include "base/hash_map.h"
#include "base/io.h"

uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    return hash_mix(hash_mix(++*seed) + 1) % limit;
}

struct text read_whole_file(const char *path)
{
    struct text content = {0};
    assert_int_equal(io_read_file(AT_FDCWD, path, 64 * MIB, &content), 0);
    return content;
}

const char *path_from_environment(const char *variable)
{
    const char *path = getenv(variable);
    if (!path)
        fail_msg("%s is not set: run this through `make test`", variable);
    return path;
}

static ssize_t read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    struct fake_process *process = context;
    const uint64_t offset = address - FAKE_MEMORY_START;
    process->read_count++;
    if (offset >= FAKE_MEMORY_BYTES)
        return -EIO;
    size = MIN(size, FAKE_MEMORY_BYTES - offset);
    memcpy(buffer, process->memory + offset, size);
    return (ssize_t)size;
}

static uint64_t now(void *context)
{
    return ((const struct fake_process *)context)->time;
}

struct fake_process *fake_process_new(void)
{
    struct fake_process *process = calloc(1, sizeof(*process));
    if (!process)
        abort();
    process->target = (struct target){.context = process, .read_memory = read_memory, .now = now};
    return process;
}

void fake_process_put(struct fake_process *process, uint64_t offset, uint64_t value, size_t size)
{
    assert_true(offset + size <= FAKE_MEMORY_BYTES);
    memcpy(process->memory + offset, &value, size);
}

void fake_process_point(struct fake_process *process, uint64_t offset, uint64_t to_offset)
{
    fake_process_put(process, offset, FAKE_MEMORY_START + to_offset, 8);
}
