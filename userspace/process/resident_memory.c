#include "userspace/process/resident_memory.h"

#include <fcntl.h>
#include <sys/uio.h>

#include "base/io.h"

#define PAGE_IS_PRESENT ((uint64_t)1 << 63)
#define PAGE_IS_SWAPPED ((uint64_t)1 << 62)

int resident_memory_open(struct resident_memory *memory, const struct live_process *process)
{
    *memory = (struct resident_memory){
        .target = live_process_target(process),
        .pid = process->pid,
        .page_map_fd = live_process_open_entry(process, "pagemap", O_RDONLY),
        .page_bytes = (size_t)sysconf(_SC_PAGESIZE),
    };
    if (memory->page_map_fd < 0)
        return memory->page_map_fd;
    if (live_process_has_exited(process)) /* and its pid may be another's */
        return -ESRCH;
    memory->buffer = malloc(resident_memory_block_bytes(memory));
    return memory->buffer ? 0 : -ENOMEM;
}

void resident_memory_close(struct resident_memory *memory)
{
    close_fd(&memory->page_map_fd);
    free(TAKE(memory->buffer));
}

/* process_vm_readv() is three times as quick as /proc/PID/mem, but fails once the main thread has exited. */
static struct cursor read_run(const struct resident_memory *memory, uint64_t address, size_t size)
{
    const struct iovec local = {memory->buffer, size};
    const struct iovec remote = {(void *)address, size}; // NOLINT(performance-no-int-to-ptr): it is another process's
    const ssize_t count = process_vm_readv(memory->pid, &local, 1, &remote, 1, 0);
    return count > 0 ? cursor_over(memory->buffer, (size_t)count)
                     : target_read_up_to(&memory->target, address, memory->buffer, size);
}

void resident_memory_visit(struct resident_memory *memory, struct memory_range *range, uint64_t skipped,
                           resident_run_fn *visit, void *context)
{
    const size_t page_bytes = memory->page_bytes;
    const uint64_t block = range->start - range->start % resident_memory_block_bytes(memory);
    const size_t first = (range->start - block) / page_bytes;
    const size_t end = MIN((range->end - block) / page_bytes, RESIDENT_BLOCK_PAGES);
    const uint64_t start = range->start;
    range->start = MIN(range->end, block + resident_memory_block_bytes(memory));

    uint64_t entries[RESIDENT_BLOCK_PAGES] = {0};
    if (skipped == UINT64_MAX ||
        io_pread(memory->page_map_fd, entries, end * sizeof(*entries), block / page_bytes * sizeof(*entries)) < 0)
        return;
    for (size_t page = first, run_start = first; page <= end; page++) {
        if (page < end && entries[page] & PAGE_IS_PRESENT && !(skipped >> page & 1))
            continue;
        memory->swapped_bytes += page < end && entries[page] & PAGE_IS_SWAPPED ? page_bytes : 0;
        const uint64_t address = MAX(start, block + run_start * page_bytes);
        const struct cursor bytes =
            page > run_start ? read_run(memory, address, block + page * page_bytes - address) : cursor_failed();
        memory->read_bytes += bytes.left;
        if (!bytes.failed)
            visit(context, address, bytes);
        run_start = page + 1;
    }
}
