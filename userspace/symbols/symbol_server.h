/* Debug files from a server with Microsoft's layout, kept in a cache folder. */
#pragma once

#include "base/text.h"

#define SYMBOL_SERVER_DEFAULT_URL "https://msdl.microsoft.com/download/symbols"
#define SYMBOL_SERVER_MAX_FILE_BYTES (1024 * MIB)

/* Appends where the file with that build id is kept, and makes its folder. */
int symbol_server_cache_path(const char *build_id, struct text *out);
/* Downloads to `path`. -ENOENT if the server does not have the file; after any other failure `why` has the reason. The
 * download is given up once `cancel_fd` is readable. */
int symbol_server_download(const char *url, const char *build_id, const char *path, int cancel_fd, struct text *why);
