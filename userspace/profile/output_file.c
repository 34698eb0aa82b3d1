#include "userspace/profile/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "userspace/sudo.h"

bool output_file_is_standard(const char *path)
{
    return !path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

/* A pipe or a device is written in place: a rename would remove it. */
static bool is_special(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

/* A file that is replaced keeps its owner and mode. A new one belongs to the user who called sudo. */
static void set_ownership(int fd, const char *path)
{
    const mode_t mask = umask(0077); /* safe for a file that another thread makes just now */
    (void)umask(mask);
    struct stat old;
    if (stat(path, &old) < 0)
        old = (struct stat){.st_mode = 0666 & ~mask, .st_uid = sudo_caller().uid, .st_gid = sudo_caller().gid};
    (void)fchmod(fd, old.st_mode & 0777);
    (void)!fchown(fd, old.st_uid, old.st_gid);
}

static int open_beside(struct output_file *file, const char *path)
{
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    if (!exists && (errno != ENOENT || !path[0]))
        return -errno;
    if (exists && S_ISDIR(status.st_mode))
        return -EISDIR;
    if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
        return -errno;
    file->path = exists ? realpath(path, NULL) : strdup(path);
    if (!file->path)
        return -errno;

    AUTO_FREE char *temporary = NULL;
    if (asprintf(&temporary, "%.*s.dnprof-XXXXXX", (int)(path_file_name(file->path) - file->path), file->path) < 0) {
        temporary = NULL;
        return -ENOMEM;
    }
    AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    file->temporary_path = TAKE(temporary);
    set_ownership(fd, file->path);
    file->stream = fdopen(fd, "w");
    if (!file->stream)
        return -errno;
    (void)take_fd(&fd);
    return 0;
}

int output_file_open(struct output_file *file, const char *path)
{
    *file = (struct output_file){0};
    if (!output_file_is_standard(path) && !is_special(path))
        return open_beside(file, path);
    file->stream = output_file_is_standard(path) ? stdout : fopen(path, "we");
    return file->stream ? 0 : -errno;
}

int output_file_check(const char *path)
{
    if (output_file_is_standard(path))
        return 0;
    if (is_special(path))
        return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0 ? -errno : 0;
    AUTO(output_file_done) struct output_file file = {0};
    const int result = open_beside(&file, path);
    if (result < 0)
        return result;
    return fputc('\n', file.stream) == EOF || fflush(file.stream) != 0 ? -errno : 0; /* shows a full disk */
}

int output_file_commit(struct output_file *file)
{
    if (fflush(file->stream) != 0 || ferror(file->stream))
        return errno ? -errno : -EIO;
    if (!file->temporary_path)
        return 0;
    if (fsync(fileno(file->stream)) < 0 || rename(file->temporary_path, file->path) < 0)
        return -errno;
    free(TAKE(file->temporary_path));
    return 0;
}

void output_file_done(struct output_file *file)
{
    if (file->stream && file->stream != stdout)
        (void)fclose(file->stream);
    if (file->temporary_path)
        (void)unlink(file->temporary_path);
    free(file->temporary_path);
    free(file->path);
    *file = (struct output_file){0};
}
