#include "userspace/attach/attach_note.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "userspace/attach/map_folder.h"

int attach_note_take(struct attach_note *note, const struct live_process *process)
{
    /* The name is the same from every pid namespace that can see the process. */
    struct stat status;
    AUTO_CLOSE int namespace_fd = live_process_open_entry(process, "ns/pid", O_PATH);
    if (namespace_fd < 0)
        return namespace_fd;
    if (fstat(namespace_fd, &status) < 0 || (mkdir(ATTACH_NOTE_FOLDER, 0700) < 0 && errno != EEXIST))
        return -errno;
    (void)snprintf(note->path, sizeof(note->path), ATTACH_NOTE_FOLDER "/%ju-%d-%ju", (uintmax_t)status.st_ino,
                   process->inner_pid, (uintmax_t)process->start_ticks);
    AUTO_CLOSE int fd = open(note->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    const bool is_alone = flock(fd, LOCK_EX | LOCK_NB) == 0;
    if ((!is_alone && flock(fd, LOCK_SH | LOCK_NB) < 0) || fstat(fd, &status) < 0)
        return -errno;
    /* Its last holder may have removed it, or been killed before it marked it, since we opened it. */
    if (status.st_nlink == 0 || (!is_alone && status.st_size == 0))
        return -EAGAIN;
    note->fd = take_fd(&fd);
    if (!is_alone)
        return NOTE_SHARED;
    return status.st_size > 0 ? NOTE_ABANDONED : NOTE_NEW;
}

static uint64_t own_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

int attach_note_mark(const struct attach_note *note, const struct live_process *process, int folder_fd)
{
    struct stat folder;
    if (fstat(folder_fd, &folder) < 0)
        return -errno;
    struct attach_record record = {
        .pid_namespace = own_pid_namespace(),
        .start_ticks = process->start_ticks,
        .folder_device = folder.st_dev,
        .folder_inode = folder.st_ino,
        .pid = process->pid,
        .inner_pid = process->inner_pid,
        .uid = process->uid,
    };
    (void)snprintf(record.folder, sizeof(record.folder), "%s", map_folder_path(process));
    return pwrite(note->fd, &record, sizeof(record), 0) == sizeof(record) ? 0 : -ENOSPC;
}

int attach_note_take_abandoned(struct attach_note *note, const char *name, struct attach_record *ret_record)
{
    if (snprintf(note->path, sizeof(note->path), ATTACH_NOTE_FOLDER "/%s", name) >= (int)sizeof(note->path))
        return -ENAMETOOLONG;
    AUTO_CLOSE int fd = open(note->path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return -errno;
    note->fd = take_fd(&fd);
    const ssize_t size = pread(note->fd, ret_record, sizeof(*ret_record), 0);
    ret_record->folder[sizeof(ret_record->folder) - 1] = '\0';
    if (size == sizeof(*ret_record) && ret_record->pid_namespace == own_pid_namespace())
        return 0;
    if (size == 0)
        attach_note_remove(note); /* nothing was switched on */
    close_fd(&note->fd);
    return -ENOENT;
}

void attach_note_share(const struct attach_note *note)
{
    (void)flock(note->fd, LOCK_SH | LOCK_NB);
}

bool attach_note_is_last(struct attach_note *note)
{
    /* A conversion that fails drops the lock, so of two runs that end together the second succeeds. */
    if (flock(note->fd, LOCK_EX | LOCK_NB) < 0)
        close_fd(&note->fd);
    return note->fd >= 0;
}

void attach_note_remove(struct attach_note *note)
{
    if (note->fd >= 0)
        (void)unlink(note->path);
    close_fd(&note->fd);
}
