#include "userspace/symbols/remote_symbols.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "userspace/message.h"
#include "userspace/symbols/debuginfod.h"
#include "userspace/symbols/symbol_server.h"

/* Takes over `file_fd`, which may be an error. */
static int adopt(struct native_image *image, int file_fd)
{
    AUTO_CLOSE int fd = file_fd;
    struct stat status;
    struct blob *bytes;
    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0 || blob_from_fd(take_fd(&fd), (uint64_t)status.st_size, &bytes) < 0 ||
        native_image_adopt_debug_file(image, bytes) < 0)
        return -ESTALE;
    return 0;
}

/* Each returns whether its server is worth asking again. */
static bool ask_debuginfod(struct native_image *image, const char *build_id, int cancel_fd)
{
    const int result = adopt(image, debuginfod_fetch(build_id, cancel_fd));
    if (result == -ELIBACC)
        message("DEBUGINFOD_URLS is set, but libdebuginfod is not installed");
    else if (result < 0 && result != -ENOENT && result != -ESTALE)
        message("debuginfod gave no symbols for %s: %s", image->name, strerror(-result));
    return result == 0 || result == -ENOENT || result == -ESTALE;
}

static bool ask_symbol_server(struct native_image *image, const char *build_id, const char *url, int cancel_fd)
{
    AUTO_TEXT struct text path = {0};
    AUTO_TEXT struct text why = {0};
    int result = symbol_server_cache_path(build_id, &path);
    if (result < 0)
        return FAIL(false, "cannot keep symbols in %s (%s): set XDG_CACHE_HOME", text_string(&path), strerror(-result));
    if (adopt(image, io_open(AT_FDCWD, path.bytes, O_RDONLY)) == 0)
        return true;

    result = symbol_server_download(url, build_id, path.bytes, cancel_fd, &why);
    if (result == 0 && adopt(image, io_open(AT_FDCWD, path.bytes, O_RDONLY)) < 0) {
        message("the symbol server's file for %s is not of that build, and was not used", image->name);
        (void)unlink(path.bytes);
    }
    if (result < 0 && result != -ENOENT)
        return FAIL(false, "the symbol server gave no symbols for %s: %s", image->name, text_string(&why));
    return true;
}

void remote_symbols_fetch(struct module_cache *modules, const char *symbol_server_url, int cancel_fd)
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
        if (asks_debuginfod)
            asks_debuginfod = ask_debuginfod(image, build_id.bytes, cancel_fd);
        if (asks_symbol_server && native_image_wants_debug_file(image))
            asks_symbol_server = ask_symbol_server(image, build_id.bytes, symbol_server_url, cancel_fd);
    }
    message_end_progress();
}
