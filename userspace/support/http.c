#include "userspace/support/http.h"

#include <curl/curl.h>
#include <errno.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/lazy_library.h"

/* These are macros too, which check their arguments' types. */
#undef curl_easy_setopt
#undef curl_easy_getinfo

enum {
    CONNECT_SECONDS = 10,
    STALL_SECONDS = 20,
    MAX_REDIRECTS = 5,
    MAX_QUOTED_BYTES = 200,
    MAX_KEPT_BYTES = 1 << 16,
    MAX_RETRY_SECONDS = 3600,
    MAX_REPLY_BYTES = 1 << 20,
};

static struct {
    LAZY_FUNCTION(curl_easy_init);
    LAZY_FUNCTION(curl_easy_setopt);
    LAZY_FUNCTION(curl_easy_perform);
    LAZY_FUNCTION(curl_easy_getinfo);
    LAZY_FUNCTION(curl_easy_strerror);
    LAZY_FUNCTION(curl_slist_append);
    LAZY_FUNCTION(curl_slist_free_all);
    LAZY_FUNCTION(curl_easy_cleanup);
} library;

#define SET(option, value) ((void)library.curl_easy_setopt(curl, CURLOPT_##option, value))

static bool load_library(void)
{
    void *handle = LAZY_OPEN("libcurl-gnutls.so.4");
    if (!handle)
        handle = LAZY_OPEN("libcurl.so.4");
    return handle && LAZY_RESOLVE(&library, handle, curl_easy_init) &&
           LAZY_RESOLVE(&library, handle, curl_easy_setopt) && LAZY_RESOLVE(&library, handle, curl_easy_perform) &&
           LAZY_RESOLVE(&library, handle, curl_easy_getinfo) && LAZY_RESOLVE(&library, handle, curl_easy_strerror) &&
           LAZY_RESOLVE(&library, handle, curl_slist_append) && LAZY_RESOLVE(&library, handle, curl_slist_free_all) &&
           LAZY_RESOLVE(&library, handle, curl_easy_cleanup);
}

static int should_stop(void *context, curl_off_t total, curl_off_t done, curl_off_t total_sent, curl_off_t done_sent)
{
    const struct http_request *request = context;
    (void)total_sent;
    (void)done_sent;
    const uint64_t limit = request->download ? request->max_download_bytes : MAX_REPLY_BYTES;
    return (uint64_t)MAX(total, done) > limit ||
           (clock_now() >= request->cancel_after && io_is_readable(request->cancel_fd));
}

static size_t keep_start(const char *bytes, size_t size, size_t count, void *context)
{
    struct text *reply = context;
    text_append(reply, bytes, MIN(size * count, MAX_KEPT_BYTES - reply->length));
    return size * count;
}

static void set_certificates(CURL *curl, const char *ca_file)
{
#ifdef DNPROF_STATIC
    /* This libcurl knows Debian's place, which is Ubuntu's and Alpine's too. RHEL and SUSE have others. */
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem"};
    for (size_t i = 0; i < COUNT_OF(bundles); i++)
        if (access(bundles[i], F_OK) == 0) {
            SET(CAINFO, bundles[i]);
            SET(PROXY_CAINFO, bundles[i]);
            break;
        }
#endif
    if (ca_file) {
        SET(CAINFO, ca_file);
        SET(CAPATH, NULL); /* or the machine's folder of certificates would be trusted too */
    }
}

static void set_options(CURL *curl, const struct http_request *request, struct text *reply)
{
    SET(URL, request->url);
    SET(PROTOCOLS_STR, "http,https");
    SET(SOCKS5_AUTH, (long)CURLAUTH_BASIC); /* the portable program has no Kerberos */
    SET(NOSIGNAL, 1L);
    SET(CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    SET(LOW_SPEED_LIMIT, (long)KIB);
    SET(LOW_SPEED_TIME, (long)STALL_SECONDS);
    SET(NOPROGRESS, 0L);
    SET(XFERINFOFUNCTION, should_stop);
    SET(XFERINFODATA, request);
    SET(USERPWD, request->user_and_password);
    set_certificates(curl, request->ca_file);
    if (request->download) {
        SET(FOLLOWLOCATION, 1L);
        SET(MAXREDIRS, (long)MAX_REDIRECTS);
        SET(WRITEDATA, request->download);
    } else {
        SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->body.left);
        SET(POSTFIELDS, request->body.at);
        SET(WRITEFUNCTION, keep_start);
        SET(WRITEDATA, reply);
    }
}

int http_perform(const struct http_request *request, struct text *why)
{
    CURL *curl = library.curl_easy_cleanup || load_library() ? library.curl_easy_init() : NULL;
    if (!curl) {
        text_add(why, "libcurl is not installed");
        return -ELIBACC;
    }
    AUTO_TEXT struct text reply = {0};
    struct curl_slist *headers = NULL;
    for (const char *const *header = request->headers; *header; header++)
        headers = library.curl_slist_append(headers, *header);
    SET(HTTPHEADER, headers);
    set_options(curl, request, &reply);

    const CURLcode code = library.curl_easy_perform(curl);
    long status = 0;
    (void)library.curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_off_t retry_seconds = 0;
    (void)library.curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_seconds);
    if (request->reply) {
        text_append(&request->reply->start, text_string(&reply), reply.length);
        request->reply->retry_after = SECONDS(MIN(MAX(retry_seconds, 0), MAX_RETRY_SECONDS));
    }
    library.curl_easy_cleanup(curl);
    library.curl_slist_free_all(headers);
    if (code != CURLE_OK) {
        text_add(why, code == CURLE_ABORTED_BY_CALLBACK ? "interrupted, or the reply is too large"
                                                        : library.curl_easy_strerror(code));
        return -EIO;
    }
    if (!http_is_success((int)status))
        text_printf(why, "HTTP status %ld%s%.*s", status, reply.length > 0 ? ": " : "", MAX_QUOTED_BYTES,
                    text_string(&reply));
    return (int)status;
}
