#include "userspace/symbols/symbol_server.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/io.h"
#include "userspace/support/http.h"
#include "userspace/support/output_file.h"

enum {
    HTTP_NOT_FOUND = 404,
    BUILD_ID_DIGITS = 40,
};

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

int symbol_server_download(const char *url, const char *build_id, const char *path, int cancel_fd, struct text *why)
{
    AUTO_TEXT struct text address = {0};
    text_printf(&address, "%s%s_.debug/elf-buildid-sym-%s", url, string_ends_with(url, "/") ? "" : "/", build_id);
    for (size_t digits = strlen(build_id); digits < BUILD_ID_DIGITS; digits++)
        text_add_char(&address, '0');
    text_add(&address, "/_.debug");

    AUTO(output_file_done) struct output_file file = {0};
    AUTO_TEXT struct text ignored = {0};
    int result = output_file_open(&file, path, &ignored);
    if (result == 0) {
        const struct http_request request = {.url = text_string(&address),
                                             .download = file.stream,
                                             .max_download_bytes = SYMBOL_SERVER_MAX_FILE_BYTES,
                                             .cancel_fd = cancel_fd};
        const int status = http_perform(&request, why);
        if (!http_is_success(status))
            result = status == HTTP_NOT_FOUND ? -ENOENT : -EIO;
    }
    if (result == 0)
        result = output_file_commit(&file);
    if (result < 0 && why->length == 0)
        text_add(why, strerror(-result));
    return result;
}
