#include "userspace/symbols/remote_symbols.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "userspace/support/message.h"
#include "userspace/symbols/debuginfod.h"
#include "userspace/symbols/symbol_server.h"

struct errand {
    struct native_image *image;
    const char *build_id;
    int cancel_fd;
    struct recorder *recorder;
};

/* Takes over `file_fd`, which may be an error. */
static int adopt(const struct errand *errand, int file_fd)
{
    AUTO_CLOSE int fd = file_fd;
    struct stat status;
    struct blob *bytes;
    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0 || blob_from_fd(take_fd(&fd), (uint64_t)status.st_size, &bytes) < 0)
        return -ESTALE;
    const uint32_t file = recorder_watch_file(errand->recorder, bytes);
    if (native_image_adopt_debug_file(errand->image, bytes) < 0)
        return -ESTALE;
    recorder_debug_file(errand->recorder, file);
    return 0;
}

/* Each returns whether its server is worth asking again. */
static bool ask_debuginfod(const struct errand *errand)
{
    const int result = adopt(errand, debuginfod_fetch(errand->build_id, errand->cancel_fd));
    if (result == -ELIBACC)
        message("DEBUGINFOD_URLS is set, but libdebuginfod is not installed");
    else if (result < 0 && result != -ENOENT && result != -ESTALE)
        message("debuginfod gave no symbols for %s: %s", errand->image->name, strerror(-result));
    return result == 0 || result == -ENOENT || result == -ESTALE;
}

static bool ask_symbol_server(const struct errand *errand, const char *url)
{
    AUTO_TEXT struct text path = {0};
    AUTO_TEXT struct text why = {0};
    int result = symbol_server_cache_path(errand->build_id, &path);
    if (result < 0)
        return FAIL(false, "cannot keep symbols in %s (%s): set XDG_CACHE_HOME", text_string(&path), strerror(-result));
    if (adopt(errand, io_open(AT_FDCWD, path.bytes, O_RDONLY)) == 0)
        return true;

    result = symbol_server_download(url, errand->build_id, path.bytes, errand->cancel_fd, &why);
    if (result == 0 && adopt(errand, io_open(AT_FDCWD, path.bytes, O_RDONLY)) < 0) {
        message("the symbol server's file for %s is not of that build, and was not used", errand->image->name);
        (void)unlink(path.bytes);
    }
    if (result < 0 && result != -ENOENT)
        return FAIL(false, "the symbol server gave no symbols for %s: %s", errand->image->name, text_string(&why));
    return true;
}

void remote_symbols_fetch(struct module_cache *modules, const char *symbol_server_url, int cancel_fd,
                          struct recorder *recorder)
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
        message_progress("fetching symbols for %s; Ctrl-C skips them", image->name);
        const struct errand errand = {image, build_id.bytes, cancel_fd, recorder};
        if (asks_debuginfod)
            asks_debuginfod = ask_debuginfod(&errand);
        if (asks_symbol_server && native_image_wants_debug_file(image))
            asks_symbol_server = ask_symbol_server(&errand, symbol_server_url);
    }
    message_end_progress();
}
