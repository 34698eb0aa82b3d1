/* What `query` and `diff --store` have in common: the options that choose a stretch of the store and its processes, the
 * reading of that, and what the user is told of it. Each function says what is wrong if it fails. */
#pragma once

#include "userspace/cmd/presentation.h"
#include "userspace/cmd/targets.h"
#include "userspace/store/reading.h"

/* Between those of targets and those of a presentation. */
enum history_option {
    OPTION_STORE = 192,
    OPTION_SINCE,
    OPTION_UNTIL,
};

// clang-format off
#define HISTORY_OPTIONS                                                                                                \
    {"store", required_argument, NULL, OPTION_STORE},                                                                  \
    {"since", required_argument, NULL, OPTION_SINCE},                                                                  \
    {"until", required_argument, NULL, OPTION_UNTIL},                                                                  \
    TARGETS_OPTIONS
// clang-format on

struct history {
    const char *path, *since_text, *until_text;
    struct targets targets;
    uint64_t since, until;
    struct store store;
};

#define HISTORY_CLOSED ((struct history){.store.fd = -1})

/* One reading of it. */
struct history_choice {
    enum event_kind kind;
    struct label_filter processes;           /* beside the targets */
    uint64_t warm_up;                        /* as in a reading */
    const struct presentation *presentation; /* a prepared one; or NULL for the inventory, without samples */
};

static inline bool history_has_option(int option)
{
    return targets_have_option(option) || (option >= OPTION_STORE && option <= OPTION_UNTIL);
}

int history_take_option(struct history *history, int option, const char *value);
/* Without --since and --until, it is the last hour, or with `is_whole` all that there is. */
int history_settle_range(struct history *history, bool is_whole);
/* Has the daemon write the open window, if the range reaches into that. */
int history_open(struct history *history);
/* Fills a zeroed reading, and warns of what it lacks. The profile gets that as its comments. */
int history_read(const struct history *history, const struct history_choice *choice, struct reading *reading);
/* For a reading that has found nothing: says what the store has instead. Gives -ENODATA. */
int history_explain_emptiness(const struct history *history, const struct history_choice *choice);
void history_done(struct history *history);
