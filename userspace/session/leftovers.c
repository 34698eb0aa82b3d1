#include "userspace/session/leftovers.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"

/* The folder went with the process unless it is the host's. Under systemd, dnprof's own /tmp is a private one. */
static int open_folder(const struct attach_record *record)
{
    static const char *const roots[] = {"/", "/proc/1/root"};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        AUTO_CLOSE int fd = io_open_in_root(AT_FDCWD, roots[i], record->folder, O_PATH | O_DIRECTORY);
        struct stat status;
        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == record->folder_device &&
            status.st_ino == record->folder_inode)
            return take_fd(&fd);
    }
    return -ENOENT;
}

static void delete_files(const struct attach_record *record)
{
    const struct live_process gone = {.inner_pid = record->inner_pid, .uid = record->uid};
    struct name_files files;
    name_files_init(&files, &gone, NULL);
    struct map_folder folder = {.fd = open_folder(record), .was_absent = {true, true, true}};
    map_folder_clean(&folder, &files);
    close_fd(&folder.fd);
}

static void switch_off(struct roster *roster, pid_t pid)
{
    const struct attach_options options = {.mode = roster->options.attach.mode, .only_cleans_up = true};
    struct subject *subject;
    if (roster_find(roster, pid) || subject_new(pid, &options, &roster->modules, &subject, NULL) < 0)
        return;
    subject_read_mappings(subject);
    attachment_advance(&subject->attachment);
    attachment_end(&subject->attachment, false);
    attachment_wait(&subject->attachment);
    subject_free(subject);
}

static void clean_after(struct roster *roster, const char *note_name)
{
    struct attach_note note;
    struct attach_record record;
    if (attach_note_take_abandoned(&note, note_name, &record) < 0)
        return;
    AUTO(live_process_close) struct live_process process;
    const bool is_pid_in_use = live_process_open(&process, record.pid) == 0;
    if (is_pid_in_use && process.start_ticks == record.start_ticks) {
        close_fd(&note.fd);
        switch_off(roster, record.pid);
        return;
    }
    if (!is_pid_in_use) /* else files of those names may be the new process's */
        delete_files(&record);
    attach_note_remove(&note);
}

void leftovers_clean(struct roster *roster)
{
    AUTO_CLOSEDIR DIR *notes = io_open_folder(AT_FDCWD, ATTACH_NOTE_FOLDER);
    for (const struct dirent *entry; notes && (entry = readdir(notes));)
        if (is_digit(entry->d_name[0]))
            clean_after(roster, entry->d_name);
}
