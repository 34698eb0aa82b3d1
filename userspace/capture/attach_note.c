#include "userspace/capture/attach_note.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

int attach_note_take(struct attach_note *note, const struct live_process *process)
{
    /* The name is the same from every pid namespace that can see the process. */
    struct stat status;
    if (fstatat(process->proc_fd, "ns/pid", &status, 0) < 0 || (mkdir(ATTACH_NOTE_FOLDER, 0700) < 0 && errno != EEXIST))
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

int attach_note_mark(const struct attach_note *note)
{
    return ftruncate(note->fd, 1) < 0 ? -errno : 0; /* needs no room on the disk */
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
