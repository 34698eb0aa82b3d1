#include "userspace/daemon/pyroscope.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/formats/pprof.h"
#include "userspace/profile/view.h"
#include "userspace/support/gzip.h"
#include "userspace/support/http.h"

#define MAX_SAMPLES 16000U
#define MAX_DEPTH 1000U
#define MAX_BYTES (1536 * KIB)        /* it takes bursts of 2 MB, before compression */
#define BYTES_PER_SECOND (2048 * KIB) /* half its rate, as other hosts send too */
/* A request that is given up may have arrived, and would then be counted twice. */
#define TIME_FOR_REPLY SECONDS(3)
#define MAX_CREDENTIALS_BYTES (16 * KIB)

/* Pyroscope keeps a series for each set of labels, so there must not be one for each pid or thread. */
static bool is_series_label(const char *name)
{
    return label_is_of_process(name) && strcmp(name, LABEL_PID) != 0;
}

static void add_plain(struct text *out, const char *value)
{
    for (const char *at = value; *at; at++)
        text_add_char(out, (char)(isalnum((unsigned char)*at) || strchr("_.-", *at) ? *at : '_'));
}

static void add_query(const struct profile *shown, uint32_t labels, struct text *query)
{
    AUTO_TEXT struct text name = {0};
    add_plain(&name, profile_label(shown, labels, LABEL_SERVICE));
    text_add(&name, name.length > 0 ? "{" : "unknown{");
    for (size_t i = 0; i < LABEL_OWN_COUNT; i++) {
        const char *label = label_own_names[i];
        const char *value = profile_label(shown, labels, label);
        if (strcmp(label, LABEL_SERVICE) == 0 || !value[0])
            continue;
        text_printf(&name, "%s%s=", string_ends_with(text_string(&name), "{") ? "" : ",", label);
        add_plain(&name, value);
    }
    text_add(&name, "}");

    text_add(query, "name=");
    http_add_escaped(query, text_string(&name));
    text_printf(query, "&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof&spyName=dnprof", shown->start / SECONDS(1),
                (shown->end + SECONDS(1) - 1) / SECONDS(1));
}

/* Adds a request for as many of the samples as fit, and returns their number. */
static ssize_t add_request(struct export_batch *batch, const struct profile *shown,
                           const struct profile_sample *samples, size_t count)
{
    struct pprof_part part = {samples, MIN(count, MAX_SAMPLES), MAX_DEPTH, false};
    AUTO_TEXT struct text message = {0};
    for (;; part.sample_count /= 2) {
        text_clear(&message);
        if (pprof_encode(shown, &part, &message) < 0)
            return -ENOMEM;
        if (message.length <= MAX_BYTES || part.sample_count == 1)
            break;
    }
    if (ARRAY_PUSH(&batch->requests, (struct export_request){.pause = SECONDS(message.length) / BYTES_PER_SECOND}) < 0)
        return -ENOMEM;
    struct export_request *request = &batch->requests.items[batch->requests.count - 1];
    add_query(shown, samples[0].labels, &request->query);
    if (request->query.failed || gzip_pack(cursor_over(message.bytes, message.length), &request->body) < 0)
        return -ENOMEM;
    return (ssize_t)part.sample_count;
}

static int prepare(const struct profile *window, struct export_batch *batch, struct text *why)
{
    AUTO(profile_done) struct profile shown = {0};
    const int result = view_apply(window, &(struct view_options){.keeps_label = is_series_label}, &shown, why);
    if (result < 0)
        return result;
    if (profile_sort_samples(&shown) < 0)
        return EXPLAIN(why, -ENOMEM, "out of memory");
    const struct profile_sample *samples = shown.samples.items;
    for (size_t first = 0, end = 0; first < shown.samples.count;) {
        while (end < shown.samples.count && samples[end].labels == samples[first].labels)
            end++;
        const ssize_t taken = add_request(batch, &shown, samples + first, end - first);
        if (taken < 0)
            return EXPLAIN(why, -ENOMEM, "out of memory");
        first += (size_t)taken;
    }
    return 0;
}

/* Leaves the one line of the file, without what an editor may have put around it. */
static int read_credentials(const char *path, struct text *secret, struct text *why)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const int result = io_read_file(AT_FDCWD, path, MAX_CREDENTIALS_BYTES, secret);
    text_consume(secret, string_after(text_string(secret), byte_order_mark) ? strlen(byte_order_mark) : 0);
    text_consume(secret, strspn(text_string(secret), " \t\r\n"));
    while (secret->length > 0 && isspace((unsigned char)secret->bytes[secret->length - 1]))
        text_truncate(secret, secret->length - 1);
    if (result == 0 && secret->length > 0 && strcspn(secret->bytes, "\r\n") == secret->length)
        return 0;
    return EXPLAIN(why, -EINVAL, "cannot use the credentials in %s: %s", path,
                   result < 0 ? strerror(-result) : "it must be one line, with USER:PASSWORD or a token");
}

static enum export_outcome outcome_of(int status)
{
    if (http_is_success(status))
        return EXPORT_SENT;
    /* With these the request itself is at fault, not the credentials, the address or the server's load. */
    return status == 400 || status == 413 || status == 415 || status == 422 ? EXPORT_REFUSED : EXPORT_FAILED;
}

/* The credentials are read each time, so they can be rotated. */
static enum export_outcome send_request(const struct config *config, const struct export_request *request,
                                        int cancel_fd, struct text *why)
{
    AUTO_TEXT struct text secret = {0};
    if (config->pyroscope_credentials && read_credentials(config->pyroscope_credentials, &secret, why) < 0)
        return EXPORT_FAILED;

    AUTO_TEXT struct text url = {0};
    text_add(&url, config->pyroscope_url);
    text_truncate(&url, url.length - string_ends_with(config->pyroscope_url, "/"));
    text_printf(&url, "%s?%s", string_ends_with(text_string(&url), "/ingest") ? "" : "/ingest",
                text_string(&request->query));
    struct http_request post = {
        .url = text_string(&url),
        .body = cursor_over(request->body.bytes, request->body.length),
        .headers = {"Content-Type: application/octet-stream"},
        .ca_file = config->pyroscope_ca_file,
        .cancel_fd = cancel_fd,
        .cancel_after = clock_now() + TIME_FOR_REPLY,
    };
    size_t header_count = 1;
    AUTO_TEXT struct text tenant = {0};
    AUTO_TEXT struct text bearer = {0};
    if (config->pyroscope_tenant) {
        text_printf(&tenant, "X-Scope-OrgID: %s", config->pyroscope_tenant);
        post.headers[header_count++] = tenant.bytes;
    }
    if (strchr(text_string(&secret), ':')) {
        post.user_and_password = secret.bytes;
    } else if (secret.length > 0) {
        text_printf(&bearer, "Authorization: Bearer %s", secret.bytes);
        post.headers[header_count] = bearer.bytes;
    }
    return outcome_of(http_perform(&post, why));
}

static const char *address(const struct config *config)
{
    return config->pyroscope_url;
}

const struct exporter pyroscope_exporter = {
    .name = "Pyroscope",
    .position_file = "pushed",
    .max_age = SECONDS(55 * 60),
    .age_limit = "the server takes nothing older than an hour",
    .address = address,
    .prepare = prepare,
    .send = send_request,
};
