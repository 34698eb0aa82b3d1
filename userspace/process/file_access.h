/* Reaches the files of one process without ever waiting long for a file system. A "local" one is a disk or memory, and
 * is used directly. Any other, such as FUSE or NFS, is "remote": it may hang, and is used only through errand.h. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/hash_map.h"

struct file_access {
    int proc_fd; /* the process's folder in /proc; not owned */
    pid_t pid;
    struct hash_map place_by_mount;
    int remote_fd; /* a file of the process on a remote file system, or -1 if none has been seen */
    uint64_t remote_device;
    bool has_timed_out;
};

/* NULL if memory has run out. */
struct file_access *file_access_new(int proc_fd, pid_t pid);
void file_access_free(struct file_access *access);

/* Whether a wait for one of its file systems has been given up. */
bool file_access_has_timed_out(const struct file_access *access);

uint64_t file_access_device(const struct statx *status);

/* Each takes an O_PATH descriptor. This one gives what the kernel has cached of the file. */
int file_access_stat(int path_fd, struct statx *ret_status);
bool file_access_is_local(struct file_access *access, int path_fd);
/* 0 if the file system is local, or answers. */
int file_access_check(struct file_access *access, int path_fd);
/* For a file that the process maps, and whose pages a read of its memory may wait for. Gives whether it is local. */
bool file_access_note_file(struct file_access *access, int path_fd, const struct statx *status);

/* An O_PATH descriptor for `path`, as if the folder `root_fd` were the root. Takes over `root_fd`, which may be an
 * error. */
int file_access_resolve(struct file_access *access, int root_fd, const char *path, int flags);
/* Whether the process's memory can be read without a wait for a hung file system. Such a read would also hold a lock
 * that the process needs for every mmap(). */
bool file_access_may_read_memory(struct file_access *access, uint64_t address, size_t size);
