#include "userspace/attach/map_folder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "userspace/process/memory_room.h"

#define MIN_FREE_INODES 32

const char *map_folder_path(const struct live_process *process)
{
    const char *path = live_process_setting(process, "PerfMapJitDumpPath");
    return path ? path : "/tmp";
}

int map_folder_open(struct map_folder *folder, const struct live_process *process)
{
    close_fd(&folder->fd);
    *folder = (struct map_folder){.fd = live_process_resolve(process, map_folder_path(process), O_DIRECTORY)};
    if (folder->fd >= 0 && !file_access_is_local(process->files, folder->fd)) {
        close_fd(&folder->fd);
        return -EREMOTE;
    }
    struct statfs disk;
    const bool takes_memory = fstatfs(folder->fd, &disk) == 0 && disk.f_type == TMPFS_MAGIC;
    folder->memory_room = takes_memory ? memory_room_of(process) : UINT64_MAX;
    return MIN(folder->fd, 0);
}

uint64_t map_folder_room(const struct map_folder *folder)
{
    /* A file system that sets no limit reports a total of 0. */
    struct statfs disk;
    if (fstatfs(folder->fd, &disk) < 0 || (disk.f_files > 0 && disk.f_ffree < MIN_FREE_INODES))
        return 0;
    return MIN(disk.f_blocks > 0 ? disk.f_bavail * (uint64_t)disk.f_frsize : INT64_MAX, folder->memory_room);
}

int map_folder_prepare(struct map_folder *folder, const struct name_files *files)
{
    for (enum name_file_kind kind = 0; kind < NAME_FILE_KINDS; kind++) {
        char name[NAME_FILE_MAX_NAME];
        struct stat status;
        name_files_format_name(files, kind, name);
        folder->was_absent[kind] = fstatat(folder->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0;
        if (!folder->was_absent[kind] && !S_ISREG(status.st_mode))
            return -EEXIST;
    }
    return 0;
}

/* .NET 8 never closes a jitdump, so that deleting one would not give its room back. */
static void delete_file(const struct map_folder *folder, const char *name, const struct stat *expected)
{
    AUTO_CLOSE int fd = io_open(folder->fd, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (unlinkat(folder->fd, name, 0) == 0 && fstat(fd, &status) == 0 && status.st_ino == expected->st_ino &&
        status.st_nlink == 0)
        (void)!ftruncate(fd, 0);
}

void map_folder_clean(const struct map_folder *folder, const struct name_files *files)
{
    for (enum name_file_kind kind = 0; kind < NAME_FILE_KINDS; kind++) {
        const struct name_file *seen = &files->files[kind];
        char name[NAME_FILE_MAX_NAME];
        struct stat status;
        name_files_format_name(files, kind, name);
        if (fstatat(folder->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode) ||
            status.st_uid != files->process->uid)
            continue;
        /* A file that was never seen open is that of a target that exited at once, or of a jitdump on a full disk. */
        if (name_files_have_seen(files, kind) ? status.st_dev == seen->device && status.st_ino == seen->inode
                                              : folder->was_absent[kind])
            delete_file(folder, name, &status);
    }
}
