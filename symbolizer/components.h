/* Finds the components of a composite image: among the files that the process has mapped, or in its single file. */
#pragma once

#include "symbolizer/process_model.h"

/* Does nothing if it has been found. `holder` is the module that owns the image, or NULL if the process does. */
void components_find(struct process_model *model, struct module *holder, struct assembly *composite, uint32_t index);
