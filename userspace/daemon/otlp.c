#include "userspace/daemon/otlp.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/formats/otlp_request.h"
#include "userspace/profile/view.h"

#define API_PATH "/v1development/profiles"
#define MAX_BYTES (1536 * KIB) /* well below what a collector takes, and within a burst of Pyroscope's */
#define SHIFTS 64U
#define HEADER_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"

static bool is_own_label(const char *name)
{
    return label_rank(name) < LABEL_OWN_COUNT;
}

/* Adds a request for the moments from `*next` on that fit. Those of one time stay together, so that no two requests
 * have the same start. */
static int add_request(const struct profile *shown, size_t *next, struct otlp_extent extent, struct export_batch *batch)
{
    const struct profile_moment *moments = shown->moments.items;
    AUTO(otlp_request_done) struct otlp_request request;
    otlp_request_init(&request, shown);
    size_t bytes = 0;
    for (; *next < shown->moments.count && bytes < 2 * MAX_BYTES; ++*next) {
        if (bytes >= MAX_BYTES && moments[*next].time > moments[*next - 1].time)
            break;
        bytes = otlp_request_add(&request, &moments[*next]);
    }
    extent.end = MAX(*next < shown->moments.count ? moments[*next].time : extent.end, moments[*next - 1].time + 1);
    const ProtobufCMessage *message = otlp_request_finish(&request, extent);
    return message ? export_batch_add(batch, message) : -ENOMEM;
}

/* Pyroscope keeps only one of the profiles that have the same labels and the same millisecond, which the files of a
 * window that is cut would have. So each starts a little earlier, by its serial. */
static int prepare(const struct profile *window, struct export_origin origin, struct export_batch *batch,
                   struct text *why)
{
    AUTO(profile_done) struct profile shown = {0};
    int result =
        view_apply(window, &(struct view_options){.keeps_label = is_own_label, .keeps_times = true}, &shown, why);
    if (result < 0)
        return result;
    if (profile_lacks_times(&shown))
        result = profile_date_samples(&shown, shown.start);
    profile_sort_moments(&shown);
    for (size_t next = 0; next < shown.moments.count && result == 0;) {
        const uint64_t time = shown.moments.items[next].time;
        const uint64_t start = next == 0 ? MIN(shown.start, time) : time;
        const uint64_t shift = MILLISECONDS((origin.serial + batch->requests.count) % SHIFTS);
        const uint64_t seed = hash_bytes(origin.instance, strlen(origin.instance), hash_mix(origin.serial) + next);
        result = add_request(&shown, &next, (struct otlp_extent){start - MIN(start, shift), shown.end, seed}, batch);
    }
    return result < 0 ? EXPLAIN(why, result, "out of memory") : 0;
}

/* Each line is `Name: value`, or `name=value` as in OpenTelemetry's variables. The headers point into `lines`. */
static int read_headers(const char *path, struct text *lines, const char **headers, size_t room, struct text *why)
{
    const int result = export_read_secret(path, lines);
    if (result < 0 || strlen(text_string(lines)) != lines->length)
        return EXPLAIN(why, -EINVAL, "cannot use the headers in %s: %s", path,
                       result < 0 ? strerror(-result) : "it is not plain text; save it as UTF-8");
    size_t count = 0;
    for (char *rest = lines->bytes, *line; (line = strsep(&rest, "\r\n"));) {
        line += strspn(line, " \t");
        if (!line[0] || line[0] == '#')
            continue;
        char *name_end = line + strspn(line, HEADER_NAME_CHARACTERS);
        char *separator = name_end + strspn(name_end, " \t");
        if (name_end == line || (*separator != ':' && *separator != '=') || count == room)
            return EXPLAIN(why, -EINVAL,
                           "cannot use the headers in %s: it must have at most %zu lines of `Name: value`", path, room);
        *separator = ' ';
        *name_end = ':';
        headers[count++] = line;
    }
    return 0;
}

/* A server that takes only a part says so in a reply of 200, and must not be sent the request again. */
static enum export_outcome check_reply(const struct http_reply *reply, struct text *why)
{
    AUTO(arena_done) struct arena storage = {0};
    const Otlp__Reply *message =
        protobuf_unpack(&otlp__reply__descriptor, cursor_over(reply->start.bytes, reply->start.length), &storage);
    if (!message || !message->rejection || message->rejection->profile_count <= 0)
        return EXPORT_SENT;
    return EXPLAIN(why, EXPORT_REFUSED, "the server has rejected %" PRId64 " of its profiles: %.200s",
                   message->rejection->profile_count, message->rejection->reason);
}

static enum export_outcome send_request(const struct config *config, const struct export_request *request,
                                        int cancel_fd, struct http_reply *reply, struct text *why)
{
    AUTO_TEXT struct text url = {0};
    text_add(&url, config->otlp_url);
    text_truncate(&url, url.length - string_ends_with(config->otlp_url, "/"));
    text_add(&url, string_ends_with(text_string(&url), "/profiles") ? "" : API_PATH);
    struct http_request post = {
        .url = text_string(&url),
        .body = cursor_over(request->body.bytes, request->body.length),
        .headers = {"Content-Type: application/x-protobuf", "Content-Encoding: gzip"},
        .reply = reply,
        .ca_file = config->otlp_ca_file,
        .cancel_fd = cancel_fd,
        .cancel_after = clock_now() + EXPORT_TIME_FOR_REPLY,
    };
    AUTO_TEXT struct text lines = {0};
    if (config->otlp_headers &&
        read_headers(config->otlp_headers, &lines, post.headers + 2, HTTP_MAX_HEADERS - 2, why) < 0)
        return EXPORT_FAILED;
    const enum export_outcome outcome = export_outcome_of(http_perform(&post, why));
    return outcome == EXPORT_SENT ? check_reply(reply, why) : outcome;
}

static const char *address(const struct config *config)
{
    return config->otlp_url;
}

const struct exporter otlp_exporter = {
    .name = "the OTLP receiver",
    .position_file = "pushed-otlp",
    .max_age = SECONDS(86400),
    .age_limit = "it is over a day old",
    .address = address,
    .prepare = prepare,
    .send = send_request,
};
