/* The version that a build has stamped on an assembly, as its AssemblyInformationalVersionAttribute. */
#pragma once

#include "base/text.h"
#include "symbolizer/assembly/metadata.h"

/* Appends it, if there is one. It is not made printable. */
void product_version_add(const struct metadata *metadata, struct text *out);
