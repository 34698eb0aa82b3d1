/* Writes a capture: the samples, and all that the symbolizer reads for them. A function that takes a recorder or a
 * recording does nothing for NULL. Call the one for a step just after the step. */
#pragma once

#include "userspace/replay/format.h"
#include "userspace/stacks/counter.h"

struct recorder;

/* Stands between the symbolizer and one process. */
struct recording {
    struct recorder *recorder; /* NULL if nothing is recorded */
    uint32_t subject;
    struct target process;
};

/* The path for output_file.h: to --record, "-" is a file like any other. */
const char *recorder_file_path(const char *path);
/* It listens in on the counter's kernel names. Says what is wrong if it fails. */
int recorder_new(const char *path, struct counter *counter, const struct pdb_finder *pdbs, bool is_of_all,
                 struct recorder **ret_recorder);
/* The times are since 1970. Says what is wrong if the file is not whole. */
int recorder_finish(struct recorder *recorder, uint64_t start, uint64_t end);
void recorder_free(struct recorder *recorder);
void recorder_flush(struct recorder *recorder);

/* From now on `target` goes through `recording`, which must not move. */
void recorder_attach(struct recorder *recorder, uint32_t subject, struct target *target, struct recording *recording);
/* Call it before a step that reads from a process. */
void recorder_begin_step(struct recorder *recorder);
/* Call it when the counter has named its samples, and so has forgotten its frames. */
void recorder_forget_frames(struct recorder *recorder);

void recorder_labels(const struct recording *recording, const char *const labels[LABEL_COUNT]);
void recorder_mapping(const struct recording *recording, const struct mapping *mapping);
void recorder_prepare(const struct recording *recording);
void recorder_names(const struct recording *recording, enum capture_names what, enum name_log_format format,
                    uint64_t after, uint64_t by, struct cursor bytes);
void recorder_sample(struct recorder *recorder, uint32_t subject, const struct sample_record *sample);
void recorder_repeats(struct recorder *recorder, struct cursor repeats);
void recorder_allocation(const struct recording *recording, const struct allocation *allocation);
void recorder_lost(struct recorder *recorder, uint64_t count);
/* For a file that comes from elsewhere: gives its number, for the step once it has been adopted. */
uint32_t recorder_watch_file(struct recorder *recorder, struct blob *bytes);
void recorder_debug_file(struct recorder *recorder, uint32_t file);
