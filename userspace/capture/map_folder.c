#include "userspace/capture/map_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

const char *map_folder_path(const struct live_process *process)
{
    const char *path = live_process_setting(process, "PerfMapJitDumpPath");
    return path ? path : "/tmp";
}

int map_folder_open(struct map_folder *folder, const struct live_process *process)
{
    close_fd(&folder->fd);
    *folder = (struct map_folder){.fd = live_process_resolve(process, map_folder_path(process), O_DIRECTORY)};
    return MIN(folder->fd, 0);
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
            (void)unlinkat(folder->fd, name, 0);
    }
}
