/* Writes a capture: the samples, and all that the symbolizer reads for them. A function that takes a recorder or a
 * recording does nothing for NULL. Call the one for a step just after the step. */
#pragma once

#include "userspace/replay/format.h"
#include "userspace/stacks/aggregator.h"

struct recorder;

/* Stands between the symbolizer and one process. */
struct recording {
    struct recorder *recorder; /* NULL if nothing is recorded */
    uint32_t subject;
    struct target process;
};

struct recorder_options {
    const char *path;
    struct unwinder *unwinder; /* the recorder listens in on its kernel names */
    const struct aggregator *aggregator;
    const struct pdb_finder *pdbs; /* may be NULL */
    bool is_of_all;                /* .NET processes */
};

/* The path for output_file.h: to --record, "-" is a file like any other. */
const char *recorder_file_path(const char *path);
int recorder_new(const struct recorder_options *options, struct recorder **ret_recorder, struct text *why);
/* The times are since 1970. It fails if the file is not whole. */
int recorder_finish(struct recorder *recorder, uint64_t start, uint64_t end, struct text *why);
void recorder_free(struct recorder *recorder);
void recorder_flush(struct recorder *recorder);

/* From now on `target` goes through `recording`, which must not move. */
void recorder_attach(struct recorder *recorder, uint32_t subject, struct target *target, struct recording *recording);
/* Call it before a step that reads from a process. */
void recorder_begin_step(struct recorder *recorder);
/* Call it when the aggregator has named its samples, and so has forgotten its frames. */
void recorder_forget_frames(struct recorder *recorder);

void recorder_labels(const struct recording *recording, const struct label *labels, size_t count);
void recorder_mapping(const struct recording *recording, const struct mapping *mapping);
void recorder_prepare(const struct recording *recording);
void recorder_names(const struct recording *recording, enum capture_names what, enum name_log_format format,
                    uint64_t after, uint64_t by, struct cursor bytes);
/* `subject` may be AGGREGATOR_NO_PROCESS. */
void recorder_sample(struct recorder *recorder, uint32_t subject, const struct sample *sample);
/* A line that the profile of that kind keeps. */
void recorder_comment(struct recorder *recorder, enum event_kind kind, const char *comment);
/* For a file that comes from elsewhere: gives its number, for the step once it has been adopted. */
uint32_t recorder_watch_file(struct recorder *recorder, struct blob *bytes);
void recorder_debug_file(struct recorder *recorder, uint32_t file);
