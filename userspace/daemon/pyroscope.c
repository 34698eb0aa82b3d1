#include "userspace/daemon/pyroscope.h"

#include "base/clock.h"
#include "push.pb-c.h"
#include "userspace/formats/pprof.h"
#include "userspace/profile/view.h"

#define API_PATH "/push.v1.PusherService/Push"
#define MAX_SAMPLES 16000U
#define MAX_DEPTH 1000U
#define MAX_BYTES (1536 * KIB) /* it takes bursts of 2 MB, before compression */

/* Pyroscope keeps a series for each set of labels, so there must not be one for each pid or thread. */
static bool is_series_label(const char *name)
{
    return label_is_of_process(name) && strcmp(name, LABEL_PID) != 0;
}

/* The samples of one series are cut into parts, if they are too many for a request. */
struct series {
    const struct profile *shown;
    uint32_t labels;
    const char *instance;
    unsigned part;
};

static int pack_request(const struct series *series, struct text *pprof, struct export_batch *batch)
{
    char part[12] = "";
    if (series->part > 0)
        (void)snprintf(part, sizeof(part), "%u", series->part + 1);
    const char *service = profile_label(series->shown, series->labels, LABEL_SERVICE);
    struct label wanted[4 + LABEL_OWN_COUNT] = {{"__name__", "process_cpu"},
                                                {"service_name", service[0] ? service : "unknown"},
                                                {"dnprof_instance", series->instance},
                                                {"dnprof_part", part}};
    for (size_t i = 0; i < LABEL_OWN_COUNT; i++)
        if (strcmp(label_own_names[i], LABEL_SERVICE) != 0)
            wanted[4 + i] =
                (struct label){label_own_names[i], profile_label(series->shown, series->labels, label_own_names[i])};

    Push__Label labels[COUNT_OF(wanted)];
    Push__Label *label_list[COUNT_OF(wanted)];
    Push__Profile profile = PUSH__PROFILE__INIT;
    Push__Series made = PUSH__SERIES__INIT;
    Push__Request request = PUSH__REQUEST__INIT;
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        push__label__init(&labels[i]);
        labels[i].name = (char *)wanted[i].name;
        labels[i].value = (char *)wanted[i].value;
        if (wanted[i].value && wanted[i].value[0])
            label_list[made.n_labels++] = &labels[i];
    }
    profile.pprof = (ProtobufCBinaryData){pprof->length, (uint8_t *)pprof->bytes};
    made.labels = label_list;
    made.profiles = (Push__Profile *[]){&profile};
    request.series = (Push__Series *[]){&made};
    made.n_profiles = request.n_series = 1;
    return export_batch_add(batch, &request.base);
}

/* Adds a request for as many of the samples as fit, and returns their number. */
static ssize_t add_request(struct export_batch *batch, const struct series *series,
                           const struct profile_sample *samples, size_t count)
{
    struct pprof_part part = {samples, MIN(count, MAX_SAMPLES), MAX_DEPTH, false};
    AUTO_TEXT struct text message = {0};
    for (;; part.sample_count /= 2) {
        text_clear(&message);
        if (pprof_encode(series->shown, &part, &message) < 0)
            return -ENOMEM;
        if (message.length <= MAX_BYTES || part.sample_count == 1)
            break;
    }
    return pack_request(series, &message, batch) < 0 ? -ENOMEM : (ssize_t)part.sample_count;
}

/* The server keeps only one of the profiles that have the same labels and the same millisecond. The files of a window
 * that is cut have the same start, and so has a window after the clock has been put back. So each gets another
 * millisecond of its first second. */
static int prepare(const struct profile *window, struct export_origin origin, struct export_batch *batch,
                   struct text *why)
{
    AUTO(profile_done) struct profile shown = {0};
    const int result = view_apply(window, &(struct view_options){.keeps_label = is_series_label}, &shown, why);
    if (result < 0)
        return result;
    if (profile_sort_samples(&shown) < 0)
        return EXPLAIN(why, -ENOMEM, "out of memory");
    const uint64_t room = MIN(shown.end - shown.start, SECONDS(1)) / MILLISECONDS(1);
    const uint64_t shift = MILLISECONDS(origin.serial % MAX(room, 1));
    shown.start += shift;
    shown.end += shift;

    const struct profile_sample *samples = shown.samples.items;
    struct series series = {&shown, .instance = origin.instance};
    for (size_t first = 0, end = 0; first < shown.samples.count;) {
        series.part = first < end ? series.part + 1 : 0;
        series.labels = samples[first].labels;
        while (end < shown.samples.count && samples[end].labels == series.labels)
            end++;
        const ssize_t taken = add_request(batch, &series, samples + first, end - first);
        if (taken < 0)
            return EXPLAIN(why, -ENOMEM, "out of memory");
        first += (size_t)taken;
    }
    return 0;
}

static int read_credentials(const char *path, struct text *secret, struct text *why)
{
    const int result = export_read_secret(path, secret);
    if (result == 0 && secret->length > 0 && strcspn(secret->bytes, "\r\n") == secret->length)
        return 0;
    return EXPLAIN(why, -EINVAL, "cannot use the credentials in %s: %s", path,
                   result < 0 ? strerror(-result) : "it must be one line, with USER:PASSWORD or a token");
}

static enum export_outcome send_request(const struct config *config, const struct export_request *request,
                                        int cancel_fd, struct http_reply *reply, struct text *why)
{
    AUTO_TEXT struct text secret = {0};
    if (config->pyroscope_credentials && read_credentials(config->pyroscope_credentials, &secret, why) < 0)
        return EXPORT_FAILED;

    AUTO_TEXT struct text url = {0};
    text_add(&url, config->pyroscope_url);
    text_truncate(&url, url.length - string_ends_with(config->pyroscope_url, "/"));
    if (string_ends_with(text_string(&url), "/ingest")) /* as a configuration for the earlier API may have */
        text_truncate(&url, url.length - strlen("/ingest"));
    text_add(&url, string_ends_with(text_string(&url), API_PATH) ? "" : API_PATH);
    struct http_request post = {
        .url = text_string(&url),
        .body = cursor_over(request->body.bytes, request->body.length),
        .headers = {"Content-Type: application/proto", "Content-Encoding: gzip"},
        .ca_file = config->pyroscope_ca_file,
        .cancel_fd = cancel_fd,
        .cancel_after = clock_now() + EXPORT_TIME_FOR_REPLY,
        .reply = reply,
    };
    size_t header_count = 2;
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
    return export_outcome_of(http_perform(&post, why));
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
