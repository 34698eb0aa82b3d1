/* Sites in ELF files: native code, and the managed code of Native AOT. */
#pragma once

#include "symbolizer/site_query.h"

/* False if the region's module is no ELF file. */
bool site_native_find(const struct site_query *query, struct site *site);
