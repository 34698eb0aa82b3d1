/* The lines of /proc/PID/maps. The paths in them are the process's choice. */
#pragma once

#include "symbolizer/target.h"

typedef void mapping_handler_fn(void *context, const struct mapping *mapping);

/* Gives the mappings whose permissions have that text in them. `text` may be NULL, and is cut into its lines. */
void maps_text_list(char *text, const char *permission, mapping_handler_fn *handle, void *context);
