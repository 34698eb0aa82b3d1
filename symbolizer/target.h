/* All that the symbolizer sees of a process. Nothing that comes through here is trusted. */
#pragma once

#include <errno.h>

#include "base/blob.h"
#include "base/text.h"

/* An executable mapping. */
struct mapping {
    uint64_t start, end;
    uint64_t file_offset;
    uint64_t inode;   /* 0 for anonymous memory */
    const char *path; /* as the kernel prints it */
};

/* Equal for two files only if their content is the same. */
struct file_identity {
    uint64_t device, inode, size, modified;
};

enum file_root {
    FILE_ROOT_TARGET,
    FILE_ROOT_HOST,
};

struct target {
    void *context;
    /* The number of bytes read, which is short where the memory ends, or a negative errno. */
    ssize_t (*read_memory)(void *context, uint64_t address, void *buffer, size_t size);
    /* The very file that is mapped, even if it has been deleted or replaced. */
    int (*open_mapped)(void *context, const struct mapping *mapping, struct file_identity *ret_identity,
                       struct blob **ret_bytes);
    int (*open_path)(void *context, enum file_root root, const char *path, struct blob **ret_bytes);
    /* Appends the path of the file that is mapped at an address, executable or not, if there is one. */
    void (*add_mapped_path)(void *context, uint64_t address, struct text *out);
    uint64_t (*now)(void *context);
};

/* A cursor over as much of the range as is readable, copied to `buffer`. */
static inline struct cursor target_read_up_to(const struct target *target, uint64_t address, void *buffer, size_t size)
{
    const ssize_t count = target->read_memory(target->context, address, buffer, size);
    return count > 0 ? cursor_over(buffer, (size_t)count) : cursor_failed();
}

static inline int target_read(const struct target *target, uint64_t address, void *buffer, size_t size)
{
    return target->read_memory(target->context, address, buffer, size) == (ssize_t)size ? 0 : -EFAULT;
}

/* The pointer at `object + offset`. Zero if that is unreadable or `object` is zero, so calls can be chained. */
static inline uint64_t target_follow(const struct target *target, uint64_t object, uint64_t offset)
{
    uint64_t pointer;
    return object && target_read(target, object + offset, &pointer, sizeof(pointer)) == 0 ? pointer : 0;
}

/* A range of the target's memory as a blob, which must not outlive `target`. */
int target_memory_blob(const struct target *target, uint64_t address, uint64_t size, struct blob **ret_bytes);
/* Reads a NUL-ended string into `buffer`, cut to fit if that has more than 256 bytes. NULL if it is unreadable. */
const char *target_read_string(const struct target *target, uint64_t address, char *buffer, size_t size);
