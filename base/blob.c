#include "base/blob.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/macros.h"

#define PAGE_BYTES ((uint64_t)4096)
#define MIN_POPULATED_BYTES (4 * PAGE_BYTES)

struct blob {
    struct blob_source source;
    uint64_t size;
    struct allowance allowance;
    blob_observer_fn *observe;
    void *observer;
    uint32_t tag;
    bool is_stale;
    uint8_t *bytes;
    uint8_t *loaded; /* a bit per page */
};

int blob_new(struct blob_source source, uint64_t size, struct blob **ret_blob)
{
    int result = size == 0 ? -ENODATA : -EFBIG;
    if (size > 0 && size <= BLOB_MAX_SIZE) {
        struct blob *blob = calloc(1, sizeof(*blob));
        if (blob) {
            blob->source = source;
            blob->size = size;
            *ret_blob = blob;
            return 0;
        }
        result = -ENOMEM;
    }
    if (source.close)
        source.close(&source);
    return result;
}

static ssize_t read_fd(const struct blob_source *source, uint64_t offset, void *buffer, size_t size)
{
    return io_pread(source->fd, buffer, size, offset);
}

static void close_source_fd(struct blob_source *source)
{
    close_fd(&source->fd);
}

int blob_from_fd(int fd, uint64_t size, struct blob **ret_blob)
{
    return blob_new((struct blob_source){.read = read_fd, .close = close_source_fd, .fd = fd}, size, ret_blob);
}

static ssize_t read_bytes(const struct blob_source *source, uint64_t offset, void *buffer, size_t size)
{
    memcpy(buffer, (const uint8_t *)source->context + offset, size);
    return (ssize_t)size;
}

int blob_from_bytes(const void *bytes, size_t size, struct blob **ret_blob)
{
    return blob_new((struct blob_source){.read = read_bytes, .context = (void *)bytes}, size, ret_blob);
}

static void free_bytes(struct blob_source *source)
{
    free(source->context);
}

int blob_from_allocation(void *bytes, size_t size, struct blob **ret_blob)
{
    return blob_new((struct blob_source){.read = read_bytes, .close = free_bytes, .context = bytes}, size, ret_blob);
}

void blob_forget(struct blob *blob)
{
    if (blob->bytes)
        (void)munmap(TAKE(blob->bytes), blob->size);
    free(TAKE(blob->loaded));
    allowance_done(&blob->allowance);
}

void blob_free(struct blob *blob)
{
    if (!blob)
        return;
    if (blob->source.close)
        blob->source.close(&blob->source);
    blob_forget(blob);
    free(blob);
}

void blob_observe(struct blob *blob, blob_observer_fn *observe, void *context, uint32_t tag)
{
    blob->observe = observe;
    blob->observer = context;
    blob->tag = tag;
}

uint64_t blob_size(const struct blob *blob)
{
    return blob->size;
}

struct allowance *blob_allowance(struct blob *blob)
{
    return &blob->allowance;
}

static size_t bitmap_bytes(const struct blob *blob)
{
    return blob->size / PAGE_BYTES / 8 + 1;
}

static void make_room(struct blob *blob)
{
    if (!allowance_take(&blob->allowance, bitmap_bytes(blob)))
        return;
    blob->loaded = calloc(1, bitmap_bytes(blob));
    void *bytes = mmap(NULL, blob->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    blob->bytes = bytes == MAP_FAILED ? NULL : bytes;
    if (blob->bytes && blob->loaded)
        (void)madvise(bytes, blob->size, MADV_NOHUGEPAGE); /* else one byte could cost 2 MB */
    else
        blob_forget(blob);
}

uint8_t *blob_bytes(struct blob *blob)
{
    if (!blob->bytes)
        make_room(blob);
    return blob->bytes;
}

static bool has_page(const uint8_t *bitmap, uint64_t page)
{
    return bitmap[page / 8] & 1U << page % 8;
}

struct blob_pass blob_pass_begin(struct blob *blob)
{
    uint8_t *loaded = blob_bytes(blob) ? malloc(bitmap_bytes(blob)) : NULL;
    return (struct blob_pass){blob, loaded ? memcpy(loaded, blob->loaded, bitmap_bytes(blob)) : NULL};
}

/* The system's pages may be larger than a blob's, and only whole ones can go. */
static void unload_pages(struct blob *blob, uint64_t first, uint64_t end)
{
    const uint64_t unit = (uint64_t)sysconf(_SC_PAGESIZE) / PAGE_BYTES;
    first = (first + unit - 1) / unit * unit;
    end = end / unit * unit;
    if (first >= end || madvise(blob->bytes + first * PAGE_BYTES, (end - first) * PAGE_BYTES, MADV_DONTNEED) < 0)
        return;
    allowance_give_back(&blob->allowance, (end - first) * PAGE_BYTES);
    for (uint64_t page = first; page < end; page++)
        blob->loaded[page / 8] &= (uint8_t) ~(1U << page % 8);
}

void blob_pass_end(struct blob_pass *pass)
{
    struct blob *blob = pass->blob;
    const uint64_t end = pass->loaded ? blob->size / PAGE_BYTES : 0;
    for (uint64_t page = 0; page < end; page++) {
        const uint64_t first = page;
        while (page < end && has_page(blob->loaded, page) && !has_page(pass->loaded, page))
            page++;
        if (page > first)
            unload_pages(blob, first, page);
    }
    free(TAKE(pass->loaded));
}

void blob_drop_pages(struct blob *blob)
{
    blob_pass_end(&(struct blob_pass){blob, blob->bytes ? calloc(1, bitmap_bytes(blob)) : NULL});
}

static bool load_pages(struct blob *blob, uint64_t first, uint64_t end)
{
    const uint64_t offset = first * PAGE_BYTES;
    const size_t size = MIN(end * PAGE_BYTES, blob->size) - offset;
    if (!allowance_take(&blob->allowance, size))
        return false;
    if (size >= MIN_POPULATED_BYTES) /* one call is cheaper than a fault for each page */
        (void)madvise(blob->bytes + offset, size, MADV_POPULATE_WRITE);
    const ssize_t count = blob->source.read(&blob->source, blob->source.origin + offset, blob->bytes + offset, size);
    if (count != (ssize_t)size) {
        blob->is_stale = count == -ESTALE;
        allowance_give_back(&blob->allowance, size - (size_t)MAX(count, 0));
        return false;
    }
    if (blob->observe)
        blob->observe(blob->observer, blob->tag, offset, cursor_over(blob->bytes + offset, size));
    for (uint64_t page = first; page < end; page++)
        blob->loaded[page / 8] |= (uint8_t)(1U << page % 8);
    return true;
}

struct cursor blob_range(struct blob *blob, uint64_t offset, uint64_t size)
{
    if (blob->is_stale || offset > blob->size || size > blob->size - offset || !blob_bytes(blob))
        return cursor_failed();
    const uint64_t end = (offset + size + PAGE_BYTES - 1) / PAGE_BYTES;
    for (uint64_t page = offset / PAGE_BYTES; page < end; page++) {
        const uint64_t first = page;
        while (page < end && !has_page(blob->loaded, page))
            page++;
        if (page > first && !load_pages(blob, first, page))
            return cursor_failed();
    }
    return cursor_over(blob->bytes + offset, size);
}

struct cursor blob_up_to(struct blob *blob, uint64_t offset, uint64_t size)
{
    return offset < blob->size ? blob_range(blob, offset, MIN(size, blob->size - offset)) : cursor_failed();
}

ssize_t blob_peek(const struct blob *blob, uint64_t offset, void *buffer, size_t size)
{
    if (offset >= blob->size)
        return 0;
    return blob->source.read(&blob->source, blob->source.origin + offset, buffer, MIN(size, blob->size - offset));
}
