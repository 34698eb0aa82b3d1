/* An exporter sends the store's windows to one kind of server. It only turns a window into requests, and sends one;
 * pusher.h does the rest. To add one, define a `struct exporter` in a file of its own, and list it in pusher.c. */
#pragma once

#include "userspace/daemon/config.h"
#include "userspace/formats/protobuf.h"
#include "userspace/profile/profile.h"
#include "userspace/support/http.h"

struct export_request {
    struct text body;
    uint64_t pause; /* nanoseconds to wait after it, so as to stay within the server's rate */
};

/* The requests for one window. A zeroed batch is empty. */
struct export_batch {
    ARRAY(struct export_request) requests;
};

/* What tells a file of a window from every other one, of any machine. */
struct export_origin {
    const char *instance; /* the store's */
    uint64_t serial;
};

enum export_outcome {
    EXPORT_SENT,
    EXPORT_FAILED,  /* it may work later, so it is tried again */
    EXPORT_REFUSED, /* the server will never take this request, so it is dropped */
};

struct exporter {
    const char *name;          /* for messages */
    const char *position_file; /* its own file in the store, which says how far it has come */
    uint64_t max_age;          /* older windows are not sent */
    const char *age_limit;     /* the reason for that, for a message */
    /* The server's address, or NULL if the configuration does not ask for this exporter. */
    const char *(*address)(const struct config *config);
    /* Fills an empty batch. A position counts requests, so a window must always give the same ones in the same order.
     */
    int (*prepare)(const struct profile *window, struct export_origin origin, struct export_batch *batch,
                   struct text *why);
    /* Blocks, but gives up soon once `cancel_fd` is readable. */
    enum export_outcome (*send)(const struct config *config, const struct export_request *request, int cancel_fd,
                                struct http_reply *reply, struct text *why);
};

/* A request that is given up may have arrived, and would then be sent again. */
#define EXPORT_TIME_FOR_REPLY SECONDS(3)

/* Reads a file of credentials, without what an editor may have put around its text. Do so for each request, so that
 * they can be rotated. */
int export_read_secret(const char *path, struct text *secret);
/* For an HTTP status, or a negative errno. */
enum export_outcome export_outcome_of(int status);
/* Appends the request, compressed, with a pause after it that holds the exporter to 2 MB a second. */
int export_batch_add(struct export_batch *batch, const ProtobufCMessage *message);
void export_batch_done(struct export_batch *batch);
