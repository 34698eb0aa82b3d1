#include "userspace/symbols/symbol_server.h"

#include <curl/curl.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/io.h"
#include "userspace/profile/output_file.h"
#include "userspace/symbols/lazy_library.h"

/* These are macros too, which check their arguments' types. */
#undef curl_easy_setopt
#undef curl_easy_getinfo

enum {
    CONNECT_SECONDS = 10,
    STALL_SECONDS = 20,
    MAX_REDIRECTS = 5,
    HTTP_NOT_FOUND = 404,
    BUILD_ID_DIGITS = 40,
};

static struct {
    LAZY_FUNCTION(curl_easy_init);
    LAZY_FUNCTION(curl_easy_setopt);
    LAZY_FUNCTION(curl_easy_perform);
    LAZY_FUNCTION(curl_easy_getinfo);
    LAZY_FUNCTION(curl_easy_strerror);
    LAZY_FUNCTION(curl_easy_cleanup);
} library;

static bool load_library(void)
{
    void *handle = dlopen("libcurl-gnutls.so.4", RTLD_NOW);
    if (!handle)
        handle = dlopen("libcurl.so.4", RTLD_NOW);
    return handle && LAZY_RESOLVE(&library, handle, curl_easy_init) &&
           LAZY_RESOLVE(&library, handle, curl_easy_setopt) && LAZY_RESOLVE(&library, handle, curl_easy_perform) &&
           LAZY_RESOLVE(&library, handle, curl_easy_getinfo) && LAZY_RESOLVE(&library, handle, curl_easy_strerror) &&
           LAZY_RESOLVE(&library, handle, curl_easy_cleanup);
}

int symbol_server_cache_path(const char *build_id, struct text *out)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (cache && cache[0] == '/')
        text_add(out, cache);
    else if (home && home[0] == '/')
        text_printf(out, "%s/.cache", home);
    else
        text_add(out, "/var/cache");

    static const char *const folders[] = {"", "/dnprof", "/symbols"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        text_add(out, folders[i]);
        if (mkdir(text_string(out), 0700) < 0 && errno != EEXIST)
            return -errno;
    }
    text_printf(out, "/%s.debug", build_id);
    return out->failed ? -ENOMEM : 0;
}

static int should_stop(void *cancel_fd, curl_off_t total, curl_off_t done, curl_off_t total_sent, curl_off_t done_sent)
{
    (void)total_sent;
    (void)done_sent;
    return MAX(total, done) > (curl_off_t)SYMBOL_SERVER_MAX_FILE_BYTES || io_is_readable(*(const int *)cancel_fd);
}

static int transfer(const char *url, FILE *out, int cancel_fd, struct text *why)
{
    CURL *curl = library.curl_easy_cleanup || load_library() ? library.curl_easy_init() : NULL;
    if (!curl) {
        text_add(why, "libcurl is not installed");
        return -ELIBACC;
    }
    (void)library.curl_easy_setopt(curl, CURLOPT_URL, url);
    (void)library.curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    (void)library.curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    (void)library.curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    (void)library.curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    (void)library.curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    (void)library.curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)KIB);
    (void)library.curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    (void)library.curl_easy_setopt(curl, CURLOPT_WRITEDATA, out);
    (void)library.curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    (void)library.curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_stop);
    (void)library.curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &cancel_fd);

    const CURLcode code = library.curl_easy_perform(curl);
    long status = 0;
    (void)library.curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    library.curl_easy_cleanup(curl);
    if (code == CURLE_OK || status == HTTP_NOT_FOUND)
        return code == CURLE_OK ? 0 : -ENOENT;
    if (code == CURLE_HTTP_RETURNED_ERROR)
        text_printf(why, "HTTP status %ld", status);
    else
        text_add(why, code == CURLE_ABORTED_BY_CALLBACK ? "interrupted, or larger than 1 GB"
                                                        : library.curl_easy_strerror(code));
    return -EIO;
}

int symbol_server_download(const char *url, const char *build_id, const char *path, int cancel_fd, struct text *why)
{
    AUTO_TEXT struct text address = {0};
    text_printf(&address, "%s%s_.debug/elf-buildid-sym-%s", url, string_ends_with(url, "/") ? "" : "/", build_id);
    for (size_t digits = strlen(build_id); digits < BUILD_ID_DIGITS; digits++)
        text_add_char(&address, '0');
    text_add(&address, "/_.debug");

    AUTO(output_file_done) struct output_file file = {0};
    int result = output_file_open(&file, path);
    if (result == 0)
        result = transfer(text_string(&address), file.stream, cancel_fd, why);
    if (result == 0)
        result = output_file_commit(&file);
    if (result < 0 && why->length == 0)
        text_add(why, strerror(-result));
    return result;
}
