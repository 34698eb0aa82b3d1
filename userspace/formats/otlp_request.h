/* Turns CPU samples into OpenTelemetry's ExportProfilesServiceRequest, with a resource and a profile for each process.
 */
#pragma once

#include "userspace/formats/otlp_dictionary.h"

struct otlp_process {
    uint32_t labels; /* of one of its samples */
    ARRAY(Otlp__Sample *) samples;
};

struct otlp_request {
    struct otlp_dictionary dictionary;
    ARRAY(struct otlp_process) processes;
    struct hash_map process_by_hash, process_by_labels; /* + 1 */
    Otlp__Request message;
};

/* What the profiles of a request have in common. */
struct otlp_extent {
    uint64_t start, end; /* which must hold the times of all samples */
    uint64_t seed;       /* for their ids */
};

/* As otlp_dictionary_init(). */
void otlp_request_init(struct otlp_request *request, const struct profile *shown);
/* Gives about how many bytes the request takes now. */
size_t otlp_request_add(struct otlp_request *request, const struct profile_moment *moment);
/* The message lasts as long as the request. NULL if memory has run out. */
const ProtobufCMessage *otlp_request_finish(struct otlp_request *request, struct otlp_extent extent);
void otlp_request_done(struct otlp_request *request);
