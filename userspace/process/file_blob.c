#include "userspace/process/file_blob.h"

#include "base/clock.h"
#include "base/io.h"
#include "userspace/process/errand.h"

#define HEAD_BYTES 4096

struct open_file {
    bool is_local;
    uint64_t device, size;
    uint64_t changed_at, head_hash; /* at the last read; `changed_at` is 0 before the first */
};

static uint64_t nanoseconds_of(struct statx_timestamp time)
{
    return SECONDS(time.tv_sec) + time.tv_nsec;
}

static ssize_t read_as_it_is(const struct blob_source *source, uint64_t offset, void *buffer, size_t size)
{
    const struct open_file *file = source->context;
    return file->is_local ? io_pread(source->fd, buffer, size, offset)
                          : errand_read(file->device, source->fd, buffer, size, offset);
}

/* A deployment may copy a new build over the file, whose bytes would be taken for those of the old one. A new time
 * alone proves nothing, but the first page has the build id of an ELF file, and the stamp of an assembly. */
static int check_unchanged(const struct blob_source *source)
{
    struct open_file *file = source->context;
    struct statx status;
    const int result = file_access_stat(source->fd, &status);
    if (result < 0 || nanoseconds_of(status.stx_ctime) == file->changed_at)
        return result;
    uint8_t head[HEAD_BYTES];
    const ssize_t count = read_as_it_is(source, 0, head, MIN(file->size, sizeof(head)));
    if (count < 0)
        return (int)count;
    const uint64_t hash = hash_bytes(head, (size_t)count, 0);
    if (status.stx_size != file->size || (file->changed_at && hash != file->head_hash))
        return -ESTALE;
    file->changed_at = nanoseconds_of(status.stx_ctime);
    file->head_hash = hash;
    return 0;
}

static ssize_t read_file(const struct blob_source *source, uint64_t offset, void *buffer, size_t size)
{
    const ssize_t count = read_as_it_is(source, offset, buffer, size);
    const int result = count < 0 ? 0 : check_unchanged(source);
    return result < 0 ? result : count;
}

static void close_file(struct blob_source *source)
{
    close_fd(&source->fd);
    free(source->context);
}

int file_blob_open(struct file_access *access, int path_fd, struct file_identity *ret_identity, struct blob **ret_bytes)
{
    AUTO_CLOSE int fd = path_fd;
    struct statx status;
    const int result = file_access_stat(fd, &status);
    if (result < 0 || !S_ISREG(status.stx_mode))
        return result < 0 ? result : -EBADFD;
    const uint64_t device = file_access_device(&status);
    *ret_identity = (struct file_identity){device, status.stx_ino, status.stx_size, nanoseconds_of(status.stx_mtime)};
    AUTO_FREE struct open_file *file = malloc(sizeof(*file));
    if (!file)
        return -ENOMEM;
    *file = (struct open_file){file_access_note_file(access, fd, &status), device, .size = status.stx_size};
    if (file->is_local && (fd = io_reopen_regular(fd)) < 0)
        return fd;
    return blob_new((struct blob_source){read_file, close_file, TAKE(file), .fd = take_fd(&fd)}, status.stx_size,
                    ret_bytes);
}
