/* The options that say how a profile is shown and where it goes, and the writing of it. */
#pragma once

#include "userspace/cmd/arguments.h"
#include "userspace/profile/bundle.h"
#include "userspace/profile/exhibit.h"
#include "userspace/profile/view.h"

enum presentation_option {
    OPTION_FORMAT = 256,
    OPTION_BY,
    OPTION_RAW_NAMES,
    OPTION_LINES,
    OPTION_FOCUS,
    OPTION_HIDE,
    OPTION_STACKS,
    OPTION_WHERE,
    OPTION_TOP,
    OPTION_IDLE,
    FIRST_COMMAND_OPTION,
};

// clang-format off
#define PRESENTATION_OPTIONS                                                                                           \
    {"output", required_argument, NULL, 'o'},                                                                          \
    {"format", required_argument, NULL, OPTION_FORMAT},                                                                \
    {"by", required_argument, NULL, OPTION_BY},                                                                        \
    {"raw-names", no_argument, NULL, OPTION_RAW_NAMES},                                                                \
    {"top", required_argument, NULL, OPTION_TOP},                                                                      \
    {"focus", required_argument, NULL, OPTION_FOCUS},                                                                  \
    {"hide", required_argument, NULL, OPTION_HIDE}
#define PRESENTATION_LINES_OPTION {"lines", no_argument, NULL, OPTION_LINES}
#define PRESENTATION_SAMPLE_OPTIONS                                                                                    \
    {"stacks", required_argument, NULL, OPTION_STACKS},                                                                \
    {"idle", no_argument, NULL, OPTION_IDLE},                                                                          \
    {"where", required_argument, NULL, OPTION_WHERE}
// clang-format on

#define PRESENTATION_HELP(default_format)                                                                              \
    "  -o, --output FILE     write to FILE, whole or not at all (default: standard output)\n"                          \
    "  --format FORMAT       text, html, json, folded, pprof, speedscope or firefox (default: by\n"                    \
    "                        FILE's extension, else " default_format ")\n"                                             \
    "  --top N               rows in each table of text or json; alone, it asks for text\n"                            \
    "  --by LIST             put labels at the root of each stack: service, pid, thread, tid,\n"                       \
    "                        host, unit, container, pod, runtime, endpoint, trace, span,\n"                            \
    "                        version, namespace, pod_name, container_name\n"                                           \
    "  --raw-names           keep signatures, instantiations, tiers and native offsets\n"                              \
    "  --focus REGEX         keep only the stacks with a frame that matches\n"                                         \
    "  --hide REGEX          take the frames that match out of every stack\n"

#define PRESENTATION_SAMPLE_HELP                                                                                       \
    "  --where LABEL=PATTERN keep only the samples with such a label, as in 'endpoint=GET /orders*'\n"                 \
    "  --stacks WHICH        logical: under the callers that await them (default for text, html and json)\n"           \
    "                        physical: as they are on the thread (default for the others)\n"                           \
    "  --idle                keep the threads that have nothing to do in a report of elapsed time\n"

/* A zeroed one is the default. It must not move once prepared. */
struct presentation {
    const char *path;
    const struct output_format *format;
    bool prefers_text;    /* on standard output */
    bool takes_any_label; /* for --by, as the input comes from files; see presentation_check_roots() */
    bool compares;
    bool is_brief;      /* text is to fit one screen */
    const char *source; /* a file from which the same profile can be read again, or NULL */
    bool has_chosen_stacks, keeps_idle;
    bool is_for_terminal; /* once prepared: text was chosen, as nothing else was and the output is a terminal */
    unsigned top;
    struct view_options view;
    struct string_table label_texts;
    struct pattern focus, hide;
};

void presentation_done(struct presentation *presentation);

/* Each of these says what is wrong if it fails. */
int presentation_take_option(struct presentation *presentation, int option, const char *value);
/* Adds LABEL=PATTERN to a filter, which must outlive neither `value` nor the presentation. */
int presentation_take_condition(struct presentation *presentation, const char *option, const char *value,
                                struct label_filter *filter);
/* Settles the format and tries the output, before any work is done. Returns an exit status. */
int presentation_prepare(struct presentation *presentation);
int presentation_write(const struct presentation *presentation, const struct profile *profile);
/* The same for a profile of each of one or more kinds of event. */
int presentation_write_bundle(const struct presentation *presentation, const struct bundle *bundle);
int presentation_write_exhibits(const struct presentation *presentation, struct exhibit *exhibits, size_t count);
/* Fails if --by names a label that is not one of dnprof's own, and that no sample in any of the profiles has. */
int presentation_check_roots(const struct presentation *presentation, const struct profile *const *profiles,
                             size_t count);
int presentation_check_bundle_roots(const struct presentation *presentation, const struct bundle *bundle);

/* Says what the profiles lack for --by and --where. False if --where leaves no sample. */
bool presentation_check_labels(const struct presentation *presentation, const struct profile *const *profiles,
                               size_t count);
bool presentation_check_bundle_labels(const struct presentation *presentation, const struct bundle *bundle);

/* For a profile of many processes: puts the service at the root unless --by has been given. */
void presentation_default_to_services(struct presentation *presentation);
/* Whether --by names that label. */
bool presentation_has_root(const struct presentation *presentation, const char *name);
/* Once prepared: whether the output will show that label, or depends on it. */
bool presentation_uses_label(const struct presentation *presentation, const char *name);
/* Once prepared: whether the output has both the logical and the physical stacks of that profile. */
bool presentation_has_both_stacks(const struct presentation *presentation, const struct profile *profile);
/* Once prepared: whether the output can tell of packages and of throttling. */
bool presentation_uses_circumstances(const struct presentation *presentation);
/* Once prepared: whether the output can show awaiting callers or requests. */
bool presentation_uses_awaits(const struct presentation *presentation);
