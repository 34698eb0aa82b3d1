/* Cuts a window into requests that Pyroscope's /ingest accepts under its default limits, and sends one. */
#pragma once

#include "userspace/daemon/config.h"

#define PYROSCOPE_MAX_SAMPLES 16000U
#define PYROSCOPE_MAX_DEPTH 1000U
#define PYROSCOPE_MAX_BYTES (1536 * KIB)        /* it takes bursts of 2 MB, before compression */
#define PYROSCOPE_BYTES_PER_SECOND (2048 * KIB) /* half its rate, as other hosts send too */
#define PYROSCOPE_MAX_AGE SECONDS(55 * 60)

struct pyroscope_request {
    char *query;
    struct text body;
    size_t unpacked_bytes;
};

/* A zeroed batch is empty. One window always gives the same requests in the same order. */
struct pyroscope_batch {
    ARRAY(struct pyroscope_request) requests;
};

int pyroscope_batch_fill(struct pyroscope_batch *batch, const struct profile *window);
void pyroscope_batch_done(struct pyroscope_batch *batch);
/* As http_perform(). The credentials are read each time, so they can be rotated. */
int pyroscope_send(const struct config *config, const struct pyroscope_request *request, int cancel_fd,
                   struct text *why);
