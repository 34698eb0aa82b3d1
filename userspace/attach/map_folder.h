/* The folder to which a target writes its perf map, and the deletion of the files there that dnprof caused. */
#pragma once

#include "userspace/attach/name_files.h"

struct map_folder {
    int fd;               /* held from the start, as a container's /tmp cannot be reached once its process has exited */
    uint64_t memory_room; /* of the process, when the folder was opened, if its files take memory; else UINT64_MAX */
    bool was_absent[NAME_FILE_KINDS];
};

/* As the process sees it. */
const char *map_folder_path(const struct live_process *process);
/* -EREMOTE if it is on a file system that may hang, as the runtime would then hang with its locks held. */
int map_folder_open(struct map_folder *folder, const struct live_process *process);
/* The bytes that can still be written there. */
uint64_t map_folder_room(const struct map_folder *folder);
/* Notes which files are not there before the map is switched on. -EEXIST if something other than a regular file has
 * one of their names: a FIFO would hang the runtime, and a link would make it overwrite another file. */
int map_folder_prepare(struct map_folder *folder, const struct name_files *files);
/* Empties and deletes each file of the target's user that the target has had open, or that has appeared since the
 * preparation. */
void map_folder_clean(const struct map_folder *folder, const struct name_files *files);
