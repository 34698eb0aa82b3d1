#include "userspace/symbols/remote_symbols.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "userspace/symbols/debuginfod.h"
#include "userspace/symbols/symbol_server.h"

struct request {
    struct native_image *image;
    const char *build_id;
    int cancel_fd;
    struct recorder *recorder;
    struct text *troubles;
};

/* Takes over `file_fd`, which may be an error. */
static int adopt(const struct request *request, int file_fd)
{
    AUTO_CLOSE int fd = file_fd;
    struct stat status;
    struct blob *bytes;
    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0 || blob_from_fd(take_fd(&fd), (uint64_t)status.st_size, &bytes) < 0)
        return -ESTALE;
    const uint32_t file = recorder_watch_file(request->recorder, bytes);
    if (native_image_adopt_debug_file(request->image, bytes) < 0)
        return -ESTALE;
    recorder_debug_file(request->recorder, file);
    return 0;
}

/* Each returns whether its server is worth asking again. */
static bool ask_debuginfod(const struct request *request)
{
    const int result = adopt(request, debuginfod_fetch(request->build_id, request->cancel_fd));
    if (result == -ELIBACC)
        text_printf(request->troubles,
                    "DEBUGINFOD_URLS is set, but libdebuginfod is not installed, or this is the portable program\n");
    else if (result < 0 && result != -ENOENT && result != -ESTALE)
        text_printf(request->troubles, "debuginfod gave no symbols for %s: %s\n", request->image->name,
                    strerror(-result));
    return result == 0 || result == -ENOENT || result == -ESTALE;
}

static bool ask_symbol_server(const struct request *request, const char *url)
{
    AUTO_TEXT struct text path = {0};
    AUTO_TEXT struct text why = {0};
    int result = symbol_server_cache_path(request->build_id, &path);
    if (result < 0)
        return EXPLAIN(request->troubles, false, "cannot keep symbols in %s (%s): set XDG_CACHE_HOME\n",
                       text_string(&path), strerror(-result));
    if (adopt(request, io_open(AT_FDCWD, path.bytes, O_RDONLY)) == 0)
        return true;

    result = symbol_server_download(url, request->build_id, path.bytes, request->cancel_fd, &why);
    if (result == 0 && adopt(request, io_open(AT_FDCWD, path.bytes, O_RDONLY)) < 0) {
        text_printf(request->troubles, "the symbol server's file for %s is not of that build, and was not used\n",
                    request->image->name);
        (void)unlink(path.bytes);
    }
    if (result < 0 && result != -ENOENT)
        return EXPLAIN(request->troubles, false, "the symbol server gave no symbols for %s: %s\n", request->image->name,
                       text_string(&why));
    return true;
}

void remote_symbols_fetch(struct module_cache *modules, const char *symbol_server_url, int cancel_fd,
                          struct recorder *recorder, remote_symbols_progress_fn *tell, struct text *troubles)
{
    bool asks_debuginfod = debuginfod_is_wanted();
    bool asks_symbol_server = symbol_server_url != NULL;
    ARRAY_FOREACH(module, &modules->modules) {
        struct native_image *image = (*module)->native;
        if (!(asks_debuginfod || asks_symbol_server) || !image || !native_image_wants_debug_file(image))
            continue;
        AUTO_TEXT struct text build_id = {0};
        native_image_add_build_id(image, &build_id);
        if (build_id.length == 0 || io_is_readable(cancel_fd))
            continue;
        tell(image->name);
        const struct request request = {image, build_id.bytes, cancel_fd, recorder, troubles};
        if (asks_debuginfod)
            asks_debuginfod = ask_debuginfod(&request);
        if (asks_symbol_server && native_image_wants_debug_file(image))
            asks_symbol_server = ask_symbol_server(&request, symbol_server_url);
    }
}
