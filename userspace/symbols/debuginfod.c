#include "userspace/symbols/debuginfod.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/lazy_library.h"

static struct {
    LAZY_FUNCTION(debuginfod_begin);
    LAZY_FUNCTION(debuginfod_set_progressfn);
    LAZY_FUNCTION(debuginfod_set_user_data);
    LAZY_FUNCTION(debuginfod_get_user_data);
    LAZY_FUNCTION(debuginfod_find_debuginfo);
    LAZY_FUNCTION(debuginfod_end);
} library;

static bool load_library(void)
{
#ifdef DNPROF_STATIC
    return false; /* Debian has no static form of it */
#else
    void *handle = LAZY_OPEN("libdebuginfod.so.1");
    return handle && LAZY_RESOLVE(&library, handle, debuginfod_begin) &&
           LAZY_RESOLVE(&library, handle, debuginfod_set_progressfn) &&
           LAZY_RESOLVE(&library, handle, debuginfod_set_user_data) &&
           LAZY_RESOLVE(&library, handle, debuginfod_get_user_data) &&
           LAZY_RESOLVE(&library, handle, debuginfod_find_debuginfo) && LAZY_RESOLVE(&library, handle, debuginfod_end);
#endif
}

bool debuginfod_is_wanted(void)
{
    const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
    return servers && servers[strspn(servers, " ")];
}

static int is_cancelled(debuginfod_client *client, long done, long total)
{
    (void)done;
    (void)total;
    return io_is_readable(*(const int *)library.debuginfod_get_user_data(client));
}

int debuginfod_fetch(const char *build_id, int cancel_fd)
{
    if (!library.debuginfod_end && !load_library())
        return -ELIBACC;
    debuginfod_client *client = library.debuginfod_begin();
    if (!client)
        return -ENOMEM;
    library.debuginfod_set_user_data(client, &cancel_fd);
    library.debuginfod_set_progressfn(client, is_cancelled);
    const int fd = library.debuginfod_find_debuginfo(client, (const unsigned char *)build_id, 0, NULL);
    library.debuginfod_end(client);
    return fd;
}
