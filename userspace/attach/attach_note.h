/* How several runs of dnprof share one target's perf map: each holds a lock on a file named for the target. The first
 * in switches the map on, and the last out switches it off. A note that nobody holds is that of a killed run. */
#pragma once

#include "userspace/process/live_process.h"

#define ATTACH_NOTE_FOLDER "/run/dnprof"

struct attach_note {
    int fd; /* -1 if it is not held */
    char path[96];
};

/* The content of a marked note: enough to find the files after both the target and its profiler have gone. */
struct attach_record {
    uint64_t pid_namespace; /* of the run that wrote it */
    uint64_t start_ticks;
    uint64_t folder_device, folder_inode;
    int32_t pid, inner_pid;
    uint32_t uid;
    char folder[260];
};

enum attach_note_state {
    NOTE_NEW,       /* held alone; no dnprof has switched the map on */
    NOTE_ABANDONED, /* held alone; a run that has gone switched it on */
    NOTE_SHARED,    /* another run has switched it on and is using it */
};

/* An enum attach_note_state. -EAGAIN while another run is switching the map on or off. */
int attach_note_take(struct attach_note *note, const struct live_process *process);
/* Records that the map is about to be switched on, in that folder. */
int attach_note_mark(const struct attach_note *note, const struct live_process *process, int folder_fd);
/* Takes the note of that file name if nobody holds it and a run in this pid namespace has marked it. */
int attach_note_take_abandoned(struct attach_note *note, const char *name, struct attach_record *ret_record);
/* Lets other runs in. */
void attach_note_share(const struct attach_note *note);
/* Whether no other run holds it. If so it is held alone from now on; if not, it has been let go. */
bool attach_note_is_last(struct attach_note *note);
/* For a note that is held alone. */
void attach_note_remove(struct attach_note *note);
