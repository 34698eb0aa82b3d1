/* The fields of a sample in a capture, behind the number of its process. docs/captures.md lists them. */
#pragma once

#include "base/text.h"
#include "userspace/replay/format.h"
#include "userspace/stacks/sample.h"

/* Room for a sample that has been read. It points into this, and into the bytes that it was read from. */
struct decoded_sample {
    struct sample sample;
    char thread_name[17];
    struct sample_chain chain;
    struct chain_link links[CHAIN_MAX_LINKS];
    struct sample_record record; /* last, as its type ends in an array */
};

/* Appends the fields of a CAPTURE_SAMPLE, and gives the bytes that are to follow them. */
struct cursor sample_codec_write(const struct sample *sample, struct text *fields);
/* -EBADMSG if it is damaged. */
int sample_codec_read(struct cursor in, struct decoded_sample *decoded);
/* The same for a record of version 1, which does not hold its kind. It leaves `in` at the next of several repeats. */
int sample_codec_read_version_1(enum capture_record type, struct cursor *in, struct decoded_sample *decoded);
