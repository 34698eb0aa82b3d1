/* One HTTP request, through libcurl. It blocks. */
#pragma once

#include <stdio.h>

#include "base/cursor.h"
#include "base/text.h"

#define HTTP_MAX_HEADERS 34U

struct http_reply {
    struct text start;    /* of its body */
    uint64_t retry_after; /* the nanoseconds that it asks the client to wait, or 0 */
};

struct http_request {
    const char *url;
    FILE *download; /* for a GET, which follows redirects; without it the request is a POST, which does not */
    uint64_t max_download_bytes;
    struct cursor body;
    const char *headers[HTTP_MAX_HEADERS + 1]; /* ended by NULL */
    struct http_reply *reply;                  /* if set, a zeroed one that a POST fills */
    const char *user_and_password;
    const char *ca_file;
    int cancel_fd;         /* the request is given up once this is readable */
    uint64_t cancel_after; /* but not before this time */
};

/* The status of the reply, or a negative errno if none came whole. Unless it is a success, `why` gets the reason. */
int http_perform(const struct http_request *request, struct text *why);

static inline bool http_is_success(int status)
{
    return status >= 200 && status < 300;
}

static inline bool http_is_url(const char *text)
{
    return string_after(text, "http://") || string_after(text, "https://");
}
