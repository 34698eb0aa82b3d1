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

/* A request that is given up may have arrived, and would then be counted twice. */
#define TIME_FOR_REPLY SECONDS(3)
#define MAX_CREDENTIALS_BYTES (16 * KIB)
/* Each pid or thread would be a series of its own. */
#define SERIES_LABELS (((1U << LABEL_COUNT) - 1) & ~(1U << LABEL_PID | 1U << LABEL_THREAD))

static void add_plain(struct text *out, const char *value)
{
    for (const char *at = value; *at; at++)
        text_add_char(out, (char)(isalnum((unsigned char)*at) || strchr("_.-", *at) ? *at : '_'));
}

static char *make_query(const struct profile *shown, uint32_t labels)
{
    AUTO_TEXT struct text name = {0};
    add_plain(&name, profile_label(shown, labels, LABEL_SERVICE));
    text_add(&name, name.length > 0 ? "{" : "unknown{");
    for (enum label label = 0; label < LABEL_COUNT; label++) {
        const char *value = profile_label(shown, labels, label);
        if (label == LABEL_SERVICE || !value[0])
            continue;
        text_printf(&name, "%s%s=", string_ends_with(text_string(&name), "{") ? "" : ",", label_name(label));
        add_plain(&name, value);
    }
    text_add(&name, "}");

    struct text query = {0};
    text_add(&query, "name=");
    http_add_escaped(&query, text_string(&name));
    text_printf(&query, "&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof&spyName=dnprof", shown->start / SECONDS(1),
                (shown->end + SECONDS(1) - 1) / SECONDS(1));
    return query.bytes;
}

/* Adds a request for as many of the samples as fit, and returns their number. */
static ssize_t add_request(struct pyroscope_batch *batch, const struct profile *shown,
                           const struct profile_sample *samples, size_t count)
{
    struct pprof_part part = {samples, MIN(count, PYROSCOPE_MAX_SAMPLES), PYROSCOPE_MAX_DEPTH, false};
    AUTO_TEXT struct text message = {0};
    for (;; part.sample_count /= 2) {
        text_clear(&message);
        if (pprof_encode(shown, &part, &message) < 0)
            return -ENOMEM;
        if (message.length <= PYROSCOPE_MAX_BYTES || part.sample_count == 1)
            break;
    }
    if (ARRAY_PUSH(&batch->requests, (struct pyroscope_request){.unpacked_bytes = message.length}) < 0)
        return -ENOMEM;
    struct pyroscope_request *request = &batch->requests.items[batch->requests.count - 1];
    request->query = make_query(shown, samples[0].labels);
    if (!request->query || gzip_pack(cursor_over(message.bytes, message.length), &request->body) < 0)
        return -ENOMEM;
    return (ssize_t)part.sample_count;
}

int pyroscope_batch_fill(struct pyroscope_batch *batch, const struct profile *window)
{
    AUTO(profile_done) struct profile shown = {0};
    if (view_apply(window, &(struct view_options){.kept_labels = SERIES_LABELS}, &shown) < 0)
        return -ENOMEM;
    profile_sort_samples(&shown);
    const struct profile_sample *samples = shown.samples.items;
    for (size_t first = 0, end = 0; first < shown.samples.count;) {
        while (end < shown.samples.count && samples[end].labels == samples[first].labels)
            end++;
        const ssize_t taken = add_request(batch, &shown, samples + first, end - first);
        if (taken < 0)
            return (int)taken;
        first += (size_t)taken;
    }
    return 0;
}

void pyroscope_batch_done(struct pyroscope_batch *batch)
{
    ARRAY_FOREACH(request, &batch->requests) {
        free(request->query);
        text_done(&request->body);
    }
    ARRAY_DONE(&batch->requests);
}

/* Leaves the one line of the file, without what an editor may have put around it. */
static int read_credentials(const char *path, struct text *secret, struct text *why)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    int result = io_read_file(AT_FDCWD, path, MAX_CREDENTIALS_BYTES, secret);
    text_consume(secret, string_after(text_string(secret), byte_order_mark) ? strlen(byte_order_mark) : 0);
    text_consume(secret, strspn(text_string(secret), " \t\r\n"));
    while (secret->length > 0 && isspace((unsigned char)secret->bytes[secret->length - 1]))
        text_truncate(secret, secret->length - 1);
    if (result == 0 && (secret->length == 0 || strcspn(secret->bytes, "\r\n") != secret->length))
        result = -EBADMSG;
    if (result < 0)
        text_printf(why, "cannot use the credentials in %s: %s", path,
                    result == -EBADMSG ? "it must be one line, with USER:PASSWORD or a token" : strerror(-result));
    return result;
}

int pyroscope_send(const struct config *config, const struct pyroscope_request *request, int cancel_fd,
                   struct text *why)
{
    AUTO_TEXT struct text secret = {0};
    if (config->pyroscope_credentials && read_credentials(config->pyroscope_credentials, &secret, why) < 0)
        return -EACCES;

    AUTO_TEXT struct text url = {0};
    text_add(&url, config->pyroscope_url);
    text_truncate(&url, url.length - string_ends_with(config->pyroscope_url, "/"));
    text_printf(&url, "%s?%s", string_ends_with(text_string(&url), "/ingest") ? "" : "/ingest", request->query);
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
    return http_perform(&post, why);
}
