#include "userspace/attach/name_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/io.h"

#define CHUNK_BYTES (64 * KIB)
#define MAX_BYTES_PER_READ (4 * MIB)
#define MAX_BYTES_AT_FINISH (64 * MIB)

void name_files_init(struct name_files *files, const struct live_process *process, struct listed_names *listed)
{
    *files = (struct name_files){.process = process, .listed = listed};
    for (enum name_file_kind kind = 0; kind < NAME_FILE_KINDS; kind++)
        files->files[kind].fd = -1;
}

void name_files_format_name(const struct name_files *files, enum name_file_kind kind, char name[NAME_FILE_MAX_NAME])
{
    static const char *const parts[NAME_FILE_KINDS][2] = {{"perf", "map"}, {"jit", "dump"}, {"perfinfo", "map"}};
    (void)snprintf(name, NAME_FILE_MAX_NAME, "%s-%d.%s", parts[kind][0], files->process->inner_pid, parts[kind][1]);
}

/* NAME_FILE_KINDS if the path is none of them. */
static enum name_file_kind kind_of_path(const struct name_files *files, const char *path)
{
    enum name_file_kind kind = 0;
    for (; kind < NAME_FILE_KINDS; kind++) {
        char name[NAME_FILE_MAX_NAME];
        name_files_format_name(files, kind, name);
        const char *rest = string_after(path_file_name(path), name);
        /* A deleted perf map is still being written. A deleted jitdump is one that .NET 8 forgot to close. */
        if (rest && (!rest[0] || (kind == NAME_FILE_PERF_MAP && strcmp(rest, " (deleted)") == 0)))
            break;
    }
    return kind;
}

static void restart(const struct name_files *files, struct name_log *log, uint64_t now)
{
    name_log_restart(log, now);
    recorder_names(files->recording, CAPTURE_NAMES_RESTARTED, log->format, 0, now, cursor_failed());
}

static int follow(struct name_files *files, enum name_file_kind kind, int descriptors_fd, const char *descriptor)
{
    struct name_file *file = &files->files[kind];
    AUTO_CLOSE int fd = io_open(descriptors_fd, descriptor, O_PATH);
    if (fd >= 0 && !file_access_is_local(files->process->files, fd))
        return -EBADFD;
    fd = io_reopen_regular(fd);
    struct stat status;
    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (file->fd >= 0 && file->device == status.st_dev && file->inode == status.st_ino)
        return 0;
    close_fd(&file->fd);
    *file = (struct name_file){.fd = take_fd(&fd), .device = status.st_dev, .inode = status.st_ino};
    if (kind != NAME_FILE_IMAGE_LIST)
        restart(files, &files->listed->logs[kind], clock_now());
    return 0;
}

struct search {
    struct name_files *files;
    bool is_found;
};

static int try_descriptor(void *context, int descriptors_fd, const char *descriptor)
{
    struct search *search = context;
    char path[PATH_MAX];
    const ssize_t length = readlinkat(descriptors_fd, descriptor, path, sizeof(path) - 1);
    if (length <= 0 || path[0] != '/')
        return 0;
    path[length] = '\0';
    const enum name_file_kind kind = kind_of_path(search->files, path);
    const int result = kind == NAME_FILE_KINDS ? -ENOENT : follow(search->files, kind, descriptors_fd, descriptor);
    search->is_found |= result == 0 && kind != NAME_FILE_IMAGE_LIST;
    return result == -ENOENT || result == -EBADFD ? 0 : result; /* closed just now, or no regular local file */
}

int name_files_find(struct name_files *files)
{
    struct search search = {files, false};
    const int result = live_process_list_descriptors(files->process, try_descriptor, &search);
    files->found_none_at = search.is_found || result < 0 ? 0 : clock_now();
    return search.is_found ? 1 : result;
}

static bool has_same_tail(const struct name_file *file)
{
    uint8_t tail[sizeof(file->tail)];
    const size_t size = MIN(file->offset, sizeof(tail));
    return io_pread(file->fd, tail, size, file->offset - size) == (ssize_t)size && memcmp(tail, file->tail, size) == 0;
}

static void read_more(const struct name_files *files, struct name_file *file, struct name_log *log, uint64_t budget)
{
    const uint64_t started = clock_now();
    struct stat status;
    if (log->error || fstat(file->fd, &status) < 0)
        return;
    file->size = (uint64_t)status.st_size;
    if (file->size != file->offset && !has_same_tail(file)) {
        file->was_truncated = true;
        file->offset = 0;
        restart(files, log, started);
    }

    const uint64_t first_offset = file->offset;
    for (uint64_t done = 0; file->offset < file->size && done < budget && !log->error; done += CHUNK_BYTES) {
        /* A writer whose file was truncated goes on at its old offset, behind a hole. */
        const off_t data = log->format == NAME_LOG_PERF_MAP ? lseek(file->fd, (off_t)file->offset, SEEK_DATA) : -1;
        if (data > 0 && (uint64_t)data > file->offset)
            file->offset = (uint64_t)data - 1;
        uint8_t chunk[CHUNK_BYTES];
        const ssize_t count = io_pread(file->fd, chunk, sizeof(chunk), file->offset);
        if (count <= 0)
            break;
        file->offset += (uint64_t)count;
        const struct cursor bytes = cursor_over(chunk, (size_t)count);
        const uint64_t now = clock_now();
        name_log_feed(log, bytes, file->caught_up_at, now);
        recorder_names(files->recording, CAPTURE_NAMES_FED, log->format, file->caught_up_at, now, bytes);
    }
    if (file->offset != first_offset) {
        file->grown_at = started;
        const size_t size = MIN(file->offset, sizeof(file->tail));
        (void)io_pread(file->fd, file->tail, size, file->offset - size);
    }
    if (file->offset >= file->size)
        file->caught_up_at = started;
}

void name_files_read(struct name_files *files)
{
    for (enum name_log_format format = 0; format < NAME_LOG_FORMAT_COUNT; format++)
        if (files->files[format].fd >= 0)
            read_more(files, &files->files[format], &files->listed->logs[format], MAX_BYTES_PER_READ);
}

void name_files_finish(struct name_files *files)
{
    for (enum name_file_kind kind = 0; kind < NAME_FILE_KINDS; kind++) {
        struct name_file *file = &files->files[kind];
        if (file->fd >= 0 && kind != NAME_FILE_IMAGE_LIST) {
            struct statvfs disk;
            read_more(files, file, &files->listed->logs[kind], MAX_BYTES_AT_FINISH);
            const uint64_t now = clock_now();
            file->is_torn = name_log_finish(&files->listed->logs[kind], now);
            recorder_names(files->recording, CAPTURE_NAMES_FINISHED, (enum name_log_format)kind, 0, now,
                           cursor_failed());
            file->is_disk_full = fstatvfs(file->fd, &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail == 0;
        }
        close_fd(&file->fd);
    }
}

bool name_files_are_open(const struct name_files *files)
{
    return files->files[NAME_FILE_PERF_MAP].fd >= 0 || files->files[NAME_FILE_JITDUMP].fd >= 0;
}

bool name_files_are_quiet_since(const struct name_files *files, uint64_t time)
{
    const struct name_file *map = &files->files[NAME_FILE_PERF_MAP];
    const struct name_log *log = &files->listed->logs[NAME_LOG_PERF_MAP];
    return map->fd >= 0 && !log->error && !log->is_buffered && map->offset > 0 && map->grown_at < time;
}

bool name_files_have_seen(const struct name_files *files, enum name_file_kind kind)
{
    return files->files[kind].inode != 0;
}

uint64_t name_files_size(const struct name_files *files)
{
    uint64_t size = 0;
    for (enum name_log_format format = 0; format < NAME_LOG_FORMAT_COUNT; format++) {
        const struct name_file *file = &files->files[format];
        struct stat status = {.st_size = (off_t)file->size};
        /* Each reading notes the size, until there are no more. */
        if (file->fd >= 0 && (!files->listed->logs[format].error || fstat(file->fd, &status) == 0))
            size += (uint64_t)status.st_size;
    }
    return size;
}

static const char *trouble(const struct name_file *file, const struct name_log *log)
{
    if (log->error == -EBADMSG)
        return "is damaged, and was read up to the damage";
    if (log->error || file->offset < file->size)
        return "is too large, and was read only in part";
    if (file->is_disk_full)
        return "is incomplete, as its disk is full";
    if (file->was_truncated)
        return "was truncated while it was being read";
    return file->is_torn ? "ends in the middle of an entry" : NULL;
}

void name_files_describe_troubles(const struct name_files *files, struct text *lines)
{
    for (enum name_log_format format = 0; format < NAME_LOG_FORMAT_COUNT; format++) {
        const char *what = trouble(&files->files[format], &files->listed->logs[format]);
        char name[NAME_FILE_MAX_NAME];
        name_files_format_name(files, (enum name_file_kind)format, name);
        if (what)
            text_printf(lines, "%s %s\n", name, what);
    }
}
