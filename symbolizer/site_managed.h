/* Sites in what CoreCLR runs: precompiled images, JIT code and stubs. */
#pragma once

#include "symbolizer/site_query.h"

/* False if the region's module is no precompiled image. It needs no runtime. */
bool site_managed_find_in_file(const struct site_query *query, struct site *site);
/* False if the runtime knows nothing of the address. */
bool site_managed_find_in_runtime(const struct site_query *query, struct site *site);
