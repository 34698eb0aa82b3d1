/* A large run of bytes (a file, an image in another process) whose pages are read when a parser first asks for them.
 * It costs memory only for those pages, as a mapping would, but a file that shrinks cannot raise SIGBUS. */
#pragma once

#include <sys/types.h>

#include "base/allowance.h"
#include "base/cursor.h"

#define BLOB_MAX_SIZE ((uint64_t)16 << 30)

struct blob_source {
    /* The number of bytes read, or a negative errno. After -ESTALE, for bytes that have changed, the blob gives no more
     * ranges, as a name that is read in part may be a wrong one. */
    ssize_t (*read)(const struct blob_source *source, uint64_t offset, void *buffer, size_t size);
    void (*close)(struct blob_source *source); /* may be NULL */
    void *context;
    uint64_t origin; /* added to every offset */
    int fd;
};

struct blob;
typedef void blob_observer_fn(void *context, uint32_t tag, uint64_t offset, struct cursor bytes);

/* The pages that a blob had when a pass over it began. */
struct blob_pass {
    struct blob *blob;
    uint8_t *loaded;
};

/* Each takes over its source, and closes it on failure too. -EFBIG past BLOB_MAX_SIZE, -ENODATA if empty. */
int blob_new(struct blob_source source, uint64_t size, struct blob **ret_blob);
int blob_from_fd(int fd, uint64_t size, struct blob **ret_blob);
/* `bytes` must outlive the blob. */
int blob_from_bytes(const void *bytes, size_t size, struct blob **ret_blob);
/* Takes over memory from malloc(). */
int blob_from_allocation(void *bytes, size_t size, struct blob **ret_blob);
void blob_free(struct blob *blob);

/* From now on `observe` is shown each run of pages as it is read, with `context` and `tag`. */
void blob_observe(struct blob *blob, blob_observer_fn *observe, void *context, uint32_t tag);
uint64_t blob_size(const struct blob *blob);
/* It pays for the pages that are read. Whoever builds a table from them takes its memory from here too. */
struct allowance *blob_allowance(struct blob *blob);
/* Gives back all its memory. Nothing that was read or built from it may be in use. */
void blob_forget(struct blob *blob);
/* For work that reads much and keeps only numbers, such as making an index. The pages that are first read during a pass
 * are given back at its end, so nothing that points into them may outlast it. */
struct blob_pass blob_pass_begin(struct blob *blob);
void blob_pass_end(struct blob_pass *pass);
/* Gives back its pages, which are read again when they are next asked for. Nothing may point into them. */
void blob_drop_pages(struct blob *blob);
/* Exactly that range, valid until its pages are given back; a failed cursor if it is out of bounds, unreadable or past
 * the allowance. */
struct cursor blob_range(struct blob *blob, uint64_t offset, uint64_t size);
/* The same, cut at the blob's end. */
struct cursor blob_up_to(struct blob *blob, uint64_t offset, uint64_t size);
/* Copies a range without keeping it, for a search through many pages. The number of bytes, or a negative errno. */
ssize_t blob_peek(const struct blob *blob, uint64_t offset, void *buffer, size_t size);
/* The start of the blob's copy, for a library that wants the whole. Ranges that were not asked for read as zeros. */
uint8_t *blob_bytes(struct blob *blob);
