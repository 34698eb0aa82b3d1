/* Looks through the precompiled code of a process for what could not be named, before any sample is in it. */
#pragma once

#include "symbolizer/process_model.h"

/* Appends a sentence on each such image, with "; " between them. */
void image_survey_run(struct process_model *model, struct text *troubles);
