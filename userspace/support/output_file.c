#include "userspace/support/output_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>

#include "base/io.h"
#include "userspace/support/output_stream.h"
#include "userspace/support/sudo.h"

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool is_in_folder(const struct trusted_path *place, int base_fd, const char *folder)
{
    struct stat own;
    struct stat other;
    return fstat(place->folder_fd, &own) == 0 && fstatat(base_fd, folder, &other, 0) == 0 && is_same_file(&own, &other);
}

static int explain(int result, struct text *why)
{
    return result < 0 ? EXPLAIN(why, result, "%s", strerror(-result)) : result;
}

/* Finds the place, and the descriptor of this process that it names, or -1. */
static int locate(struct trusted_path *place, const char *path, int *ret_descriptor, struct text *why)
{
    *place = (struct trusted_path){.folder_fd = -1};
    *ret_descriptor = !path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 ? STDOUT_FILENO : -1;
    if (*ret_descriptor >= 0)
        return 0;
    const int result = trusted_path_resolve(place, path, why);
    if (result < 0)
        return result;
    if (place->is_in_proc &&
        (is_in_folder(place, AT_FDCWD, "/proc/self/fd") || is_in_folder(place, AT_FDCWD, "/proc/thread-self/fd")))
        *ret_descriptor = (int)strtol(place->name, NULL, 10);
    return string_ends_with(path, "/") || (place->exists && S_ISDIR(place->status.st_mode)) ? explain(-EISDIR, why) : 0;
}

bool output_file_is_standard(const char *path)
{
    AUTO(trusted_path_done) struct trusted_path place;
    int descriptor;
    AUTO_TEXT struct text ignored = {0};
    return locate(&place, path, &descriptor, &ignored) == 0 && descriptor == STDOUT_FILENO;
}

bool output_file_is_same(const char *path, const char *other)
{
    AUTO(trusted_path_done) struct trusted_path place;
    AUTO(trusted_path_done) struct trusted_path other_place = {.folder_fd = -1};
    int descriptor;
    int other_descriptor;
    AUTO_TEXT struct text ignored = {0};
    if (locate(&place, path, &descriptor, &ignored) < 0 || locate(&other_place, other, &other_descriptor, &ignored) < 0)
        return false;
    if (descriptor >= 0 || other_descriptor >= 0)
        return descriptor == other_descriptor;
    if (place.exists && S_ISCHR(place.status.st_mode)) /* /dev/null takes any number of results */
        return false;
    return strcmp(place.name, other_place.name) == 0 && is_in_folder(&place, other_place.folder_fd, ".");
}

/* A copy keeps the offset and the append mode, which opening the link again would lose. Only a descriptor that was
 * inherited is for output: those that dnprof opens are closed on exec. */
static int copy_descriptor(int descriptor)
{
    if (fcntl(descriptor, F_GETFD) != 0 || (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return -EBADF;
    const int fd = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

static bool is_special(const struct trusted_path *place)
{
    return place->exists && (place->is_in_proc || !S_ISREG(place->status.st_mode));
}

static bool is_mounted(const struct trusted_path *place)
{
    struct statx status;
    return statx(place->folder_fd, place->name, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static int check_access(const struct trusted_path *place)
{
    return place->exists && faccessat(place->folder_fd, place->name, W_OK, AT_EACCESS) < 0 ? -errno : 0;
}

/* The name may have been given to something else since it was looked at. */
static int open_in_place(const struct trusted_path *place, bool waits)
{
    struct stat status;
    AUTO_CLOSE int fd = output_stream_open_fd(place->folder_fd, place->name, place->is_in_proc ? O_APPEND : O_NOFOLLOW,
                                              waits && S_ISFIFO(place->status.st_mode));
    if (fd >= 0 &&
        (fstat(fd, &status) < 0 || !is_same_file(&status, &place->status) || status.st_uid != place->status.st_uid))
        return -ESTALE;
    return take_fd(&fd);
}

/* It belongs to the user who called sudo. */
static int create(const struct trusted_path *place, const char *name, mode_t mode)
{
    const int fd = openat(place->folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return -errno;
    (void)!fchown(fd, sudo_caller().uid, sudo_caller().gid);
    return fd;
}

/* A new file, as one that others have open, or can reach by a hard link, would show them what is written. A mounted
 * one can only be emptied. */
static int open_secret(const struct trusted_path *place)
{
    if (!is_mounted(place)) {
        (void)unlinkat(place->folder_fd, place->name, 0);
        return create(place, place->name, 0600);
    }
    AUTO_CLOSE int fd = trusted_path_is_stranger(place->status.st_uid) ? -EPERM : open_in_place(place, false);
    return fd >= 0 && (fchmod(fd, 0600) < 0 || ftruncate(fd, 0) < 0) ? -errno : take_fd(&fd);
}

/* A file that is replaced keeps its owner and mode, unless a stranger may have planted it to get the next one. */
static int open_beside(struct output_file *file)
{
    const struct trusted_path *place = &file->place;
    const bool inherits = place->exists && !(place->is_shared && trusted_path_is_stranger(place->status.st_uid));
    uint64_t number;
    if (getrandom(&number, sizeof(number), 0) < 0)
        return -errno;
    (void)snprintf(file->temporary_name, sizeof(file->temporary_name), ".dnprof-%016" PRIx64, number);
    const int fd = create(place, file->temporary_name, inherits ? 0600 : 0666);
    if (fd < 0) {
        file->temporary_name[0] = '\0';
    } else if (inherits) {
        (void)!fchown(fd, place->status.st_uid, place->status.st_gid);
        (void)fchmod(fd, place->status.st_mode & 0777);
    }
    return fd;
}

static int open_place(struct output_file *file, enum output_manner manner)
{
    if (is_special(&file->place))
        return open_in_place(&file->place, manner != OUTPUT_UNATTENDED);
    if (manner == OUTPUT_SECRET)
        return open_secret(&file->place);
    const int result = check_access(&file->place);
    if (result < 0)
        return result;
    file->is_staged = is_mounted(&file->place);
    if (!file->is_staged)
        return open_beside(file);
    const int fd = memfd_create("dnprof-output", MFD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int output_file_open_as(struct output_file *file, const char *path, enum output_manner manner, struct text *why)
{
    *file = (struct output_file){0};
    int descriptor;
    const int result = locate(&file->place, path, &descriptor, why);
    if (result < 0)
        return result;
    file->fd = descriptor >= 0 ? copy_descriptor(descriptor) : open_place(file, manner);
    if (file->fd < 0)
        return explain(file->fd, why);
    file->stream = output_stream_over(file->fd, manner != OUTPUT_UNATTENDED, &file->error);
    return file->stream ? 0 : explain(-ENOMEM, why);
}

int output_file_check(const char *path, struct text *why)
{
    AUTO(trusted_path_done) struct trusted_path place;
    int descriptor;
    int result = locate(&place, path, &descriptor, why);
    if (result < 0 || (descriptor < 0 && is_special(&place))) /* a FIFO's reader would take a trial for the result */
        return result < 0 ? result : explain(check_access(&place), why);
    AUTO(output_file_done) struct output_file file;
    result = output_file_open(&file, path, why);
    if (result < 0 || !file.temporary_name[0])
        return result;
    (void)fputc('\n', file.stream); /* shows a full disk */
    return explain(output_file_flush(&file), why);
}

int output_file_flush(struct output_file *file)
{
    (void)fflush(file->stream);
    return file->error;
}

/* Room is taken first, so that a full disk leaves the old content. */
static int copy_into_place(const struct output_file *file)
{
    const off_t size = lseek(file->fd, 0, SEEK_END);
    AUTO_CLOSE int fd = open_in_place(&file->place, false);
    if (fd < 0)
        return fd;
    if (size > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP)
        return -errno;
    for (off_t offset = 0; offset < size;)
        if (sendfile(fd, file->fd, &offset, (size_t)(size - offset)) < 0)
            return -errno;
    return ftruncate(fd, size) < 0 || fsync(fd) < 0 ? -errno : 0;
}

int output_file_commit(struct output_file *file)
{
    const struct trusted_path *place = &file->place;
    if (output_file_flush(file) < 0)
        return file->error;
    if (!file->temporary_name[0])
        return file->is_staged ? copy_into_place(file) : 0;
    if (fsync(file->fd) < 0 || renameat(place->folder_fd, file->temporary_name, place->folder_fd, place->name) < 0)
        return -errno;
    file->temporary_name[0] = '\0';
    return 0;
}

void output_file_done(struct output_file *file)
{
    if (file->stream)
        (void)fclose(file->stream);
    if (file->temporary_name[0])
        (void)unlinkat(file->place.folder_fd, file->temporary_name, 0);
    trusted_path_done(&file->place);
}
