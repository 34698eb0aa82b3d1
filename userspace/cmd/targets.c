#include "userspace/cmd/targets.h"

#include <ctype.h>

#include "userspace/process/discovery.h"
#include "userspace/support/message.h"

#define MAX_LISTED 8U
#define MIN_ID_DIGITS 6U /* or a container called `db` would be the start of other ids */

void targets_done(struct targets *targets)
{
    ARRAY_DONE(&targets->pids);
    label_rules_done(&targets->rules);
}

int targets_take_option(struct targets *targets, int option, const char *value)
{
    if (option == OPTION_PID)
        return arguments_pids("--pid", value, &targets->pids);
    const enum process_label label = option == OPTION_SERVICE     ? PROCESS_LABEL_SERVICE
                                     : option == OPTION_CONTAINER ? PROCESS_LABEL_CONTAINER
                                                                  : PROCESS_LABEL_POD;
    if (!value[0])
        return FAIL(-EINVAL, "--%s needs a name, and this one is empty", process_label_name(label));
    AUTO_TEXT struct text pattern = {0};
    text_printf(&pattern, "%s%s", value, option == OPTION_CONTAINER && strlen(value) >= MIN_ID_DIGITS ? "*" : "");
    const int result = label_rules_add(&targets->rules, label, text_string(&pattern), false);
    if (result < 0 || option == OPTION_SERVICE)
        return result;
    return label_rules_add(&targets->rules,
                           option == OPTION_POD ? PROCESS_LABEL_POD_NAME : PROCESS_LABEL_CONTAINER_NAME, value, false);
}

bool targets_match(const struct targets *targets, const struct label *labels, size_t count)
{
    bool has_pid = targets->pids.count == 0;
    bool matches = targets->rules.rules.count == 0;
    ARRAY_FOREACH(pid, &targets->pids)
        has_pid |= label_pid(label_find(labels, count, LABEL_PID)) == (uint32_t)*pid;
    ARRAY_FOREACH(rule, &targets->rules.rules)
        matches |= label_matches(rule->pattern, label_find(labels, count, process_label_name(rule->label)));
    return has_pid && matches;
}

/* The edits that make one of the other, whatever the case. */
static size_t measure_distance(const char *typed, const char *name)
{
    size_t row[LABEL_MAX_BYTES + 1];
    const size_t length = strnlen(name, LABEL_MAX_BYTES);
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            const size_t replaced = diagonal + (tolower((unsigned char)*typed) != tolower((unsigned char)name[i - 1]));
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

struct survey {
    const struct targets *targets;
    struct module_cache modules;
    struct discovery discovery;
    pid_list *found;
    struct text nearest;
    size_t distance;
};

static void look_at(void *context, pid_t pid)
{
    struct survey *survey = context;
    AUTO(live_process_close) struct live_process process = LIVE_PROCESS_CLOSED;
    AUTO(process_labels_done) struct process_labels labels = {0};
    if (!discovery_chooses(&survey->discovery, pid, NULL) || live_process_open(&process, pid) < 0)
        return;
    process_labels_read(&labels, &process);
    if (label_rules_choose(&survey->targets->rules, &labels))
        (void)ARRAY_PUSH(survey->found, pid);
    ARRAY_FOREACH(rule, &survey->targets->rules.rules) {
        const char *name = text_string(&labels.values[rule->label]);
        const size_t distance = measure_distance(rule->pattern, name);
        if (!name[0] || distance >= survey->distance)
            continue;
        survey->distance = distance;
        text_clear(&survey->nearest);
        text_printf(&survey->nearest, "the nearest to '%s' is '%s'", rule->pattern, name);
    }
}

static void find(const struct targets *targets, pid_list *found, struct text *why)
{
    const struct label_rules every_process = {0};
    struct survey survey = {targets, .discovery = {.rules = &every_process, .modules = &survey.modules}, found,
                            .distance = SIZE_MAX};
    discovery_list_processes(look_at, &survey);
    const struct label_rule *first = &targets->rules.rules.items[0];
    if (found->count == 0)
        text_printf(why, "no process of that %s runs", process_label_name(first->label));
    if (found->count == 0 && survey.nearest.length > 0)
        text_printf(why, ": %s", survey.nearest.bytes);
    text_done(&survey.nearest);
    discovery_done(&survey.discovery);
    module_cache_done(&survey.modules);
}

static void pids_done(pid_list *pids)
{
    ARRAY_DONE(pids);
}

void targets_explain_absence(const struct targets *targets, struct text *why)
{
    AUTO(pids_done) pid_list found = {0};
    find(targets, &found, why);
}

int targets_find_one(const struct targets *targets, pid_t *ret_pid)
{
    AUTO(pids_done) pid_list found = {0};
    AUTO_TEXT struct text why = {0};
    if (targets->pids.count == 0)
        find(targets, &found, &why);
    const pid_list *pids = targets->pids.count > 0 ? &targets->pids : &found;
    if (pids->count == 0)
        return FAIL(-ESRCH, "%s; `dnprof ps` lists those that do", text_string(&why));
    for (size_t i = 0; i < MIN(pids->count, MAX_LISTED); i++)
        text_printf(&why, "%s%d", i > 0 ? ", " : "", pids->items[i]);
    if (pids->count > 1)
        return FAIL(-EINVAL, "that is %zu processes (%s%s): choose one with --pid", pids->count, text_string(&why),
                    pids->count > MAX_LISTED ? ", …" : "");
    *ret_pid = pids->items[0];
    return 0;
}
