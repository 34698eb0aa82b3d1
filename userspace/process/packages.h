/* Which of a program's assemblies come from NuGet packages, as its deps.json says. */
#pragma once

#include "symbolizer/module.h"
#include "userspace/process/live_process.h"

#define PACKAGES_MAX_FILE_BYTES (8 * MIB)

/* Appends a line `PACKAGE ASSEMBLY` for each. */
void packages_parse(struct cursor deps_json, struct text *lines);
/* The same for a process. `runtime` is its runtime's file, which in a single-file application holds the deps.json. */
void packages_list(const struct live_process *process, const struct module *runtime, struct text *lines);
