/* The options that say how a profile is shown and where it goes, and the writing of it. */
#pragma once

#include "userspace/cmd/arguments.h"
#include "userspace/profile/view.h"

enum presentation_option {
    OPTION_FORMAT = 256,
    OPTION_BY,
    OPTION_RAW_NAMES,
    FIRST_COMMAND_OPTION,
};

#define PRESENTATION_OPTIONS                                                                                           \
    {"output", required_argument, NULL, 'o'}, {"format", required_argument, NULL, OPTION_FORMAT},                      \
        {"by", required_argument, NULL, OPTION_BY},                                                                    \
    {                                                                                                                  \
        "raw-names", no_argument, NULL, OPTION_RAW_NAMES                                                               \
    }

#define PRESENTATION_HELP                                                                                              \
    "  -o, --output FILE     write to FILE, whole or not at all (default: standard output)\n"                          \
    "  --format FORMAT       folded or pprof (default: by FILE's extension, else folded)\n"                            \
    "  --by LIST             put labels at the root of each stack: service, pid, thread, host,\n"                      \
    "                        unit, container, pod, runtime\n"                                                          \
    "  --raw-names           keep signatures, instantiations, tiers and native offsets\n"

/* A zeroed one is the default. */
struct presentation {
    const char *path;
    const struct output_format *format;
    struct view_options view;
};

/* Each of these says what is wrong if it fails. */
int presentation_take_option(struct presentation *presentation, int option, const char *value);
/* Settles the format and tries the output, before any work is done. Returns an exit status. */
int presentation_prepare(struct presentation *presentation);
int presentation_write(const struct presentation *presentation, const struct profile *profile);

/* For a profile of many processes: puts the service at the root unless --by has been given. */
void presentation_default_to_services(struct presentation *presentation);
/* Once prepared: whether the output will show that label. */
bool presentation_uses_label(const struct presentation *presentation, enum label label);
