#include "userspace/profile/inquiry.h"

#include "base/clock.h"

#define PLAIN_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+=:,-"

void inquiry_mark(struct inquiry *inquiry, const char *const *prefixes)
{
    const struct profile *profile = inquiry->profile;
    for (uint32_t id = 0; id < profile->functions.count; id++) {
        inquiry->weights[id] = 0;
        for (const char *const *prefix = prefixes; *prefix; prefix++)
            inquiry->weights[id] += string_after(profile_function_name(profile, id), *prefix) != NULL;
    }
    for (uint32_t node = 1; node <= profile->tree.nodes.count; node++) {
        const struct stack_node edge = stack_tree_node(&profile->tree, node);
        inquiry->is_under[node] =
            inquiry->weights[edge.frame] > 0 ||
            (inquiry->is_under[edge.parent] && inquiry->blame.categories[edge.frame] != CATEGORY_APP);
    }
}

bool inquiry_is_marked(const struct inquiry *inquiry, const struct profile_sample *sample)
{
    return inquiry->is_under[sample->stack];
}

uint32_t inquiry_heaviest(const struct inquiry *inquiry)
{
    const struct profile *profile = inquiry->profile;
    uint32_t best = BLAME_NOBODY;
    for (uint32_t id = 0; id < profile->functions.count; id++) {
        const double most = best == BLAME_NOBODY ? 0 : inquiry->weights[best];
        /* The order of functions depends on the file that they came from. */
        if (inquiry->weights[id] > most ||
            (most > 0 && inquiry->weights[id] == most &&
             strcmp(profile_function_name(profile, id), profile_function_name(profile, best)) < 0))
            best = id;
    }
    return best;
}

struct portion inquiry_select(struct inquiry *inquiry, inquiry_test_fn *test)
{
    const struct profile *profile = inquiry->profile;
    struct portion portion = {0};
    AUTO(hash_map_done) struct hash_map by_endpoint = {0};
    memset(inquiry->weights, 0, profile->functions.count * sizeof(*inquiry->weights));
    ARRAY_FOREACH(sample, &profile->samples) {
        if (test && !test(inquiry, sample))
            continue;
        const double weight = (double)profile_weight(profile, sample);
        const uint32_t method = inquiry->blame.stacks[sample->stack].app;
        portion.weight += weight;
        portion.count += sample->count;
        if (method != BLAME_NOBODY)
            inquiry->weights[method] += weight;
        const struct stored_label *label = profile_find_label(profile, sample->labels, LABEL_ENDPOINT);
        const uint64_t sum = label ? hash_map_number(&by_endpoint, label->value) + profile_weight(profile, sample) : 0;
        if (sum > 0 && hash_map_set_number(&by_endpoint, label->value, sum) == 0 &&
            (double)sum > portion.endpoint_weight) {
            portion.endpoint = profile_string(profile, label->value);
            portion.endpoint_weight = (double)sum;
        }
    }
    portion.endpoint_count = by_endpoint.count;
    portion.share = portion.weight / inquiry->total;
    portion.method = inquiry_heaviest(inquiry);
    portion.method_weight = portion.method != BLAME_NOBODY ? inquiry->weights[portion.method] : 0;
    return portion;
}

double inquiry_time(const struct inquiry *inquiry, double weight)
{
    return weight * clock_in_seconds(profile_is_in_amounts(inquiry->profile) ? 1 : inquiry->profile->period);
}

const char *inquiry_leaf(const struct inquiry *inquiry, const struct profile_sample *sample)
{
    return profile_string(inquiry->profile, profile_leaf(inquiry->profile, sample->stack)->name);
}

void inquiry_blame(struct inquiry *inquiry, double share, const char *words, uint32_t method)
{
    inquiry->found.share = share;
    if (method == BLAME_NOBODY)
        return;
    text_add(&inquiry->found.method, profile_function_name(inquiry->profile, method));
    text_printf(&inquiry->found.sentence, "%s%s", words, text_string(&inquiry->found.method));
}

/* Names come from the target, and the user will paste the command. */
static void add_argument(const char *value, struct text *out)
{
    if (value[0] && !value[strspn(value, PLAIN_IN_SHELL)]) {
        text_printf(out, " %s", value);
        return;
    }
    text_add(out, " '");
    for (; *value; value++)
        text_append(out, *value == '\'' ? "'\\''" : value, *value == '\'' ? 4 : 1);
    text_add_char(out, '\'');
}

/* The value that all samples have, or NULL. */
static const char *find_only_value(const struct profile *profile, const char *label)
{
    const char *only = NULL;
    ARRAY_FOREACH(sample, &profile->samples) {
        const char *value = profile_label(profile, sample->labels, label);
        if (!value[0] || (only && value != only))
            return NULL;
        only = value;
    }
    return only;
}

bool inquiry_is_of_one_process(const struct inquiry *inquiry)
{
    return find_only_value(inquiry->profile, LABEL_PID) != NULL;
}

static void add_target(const struct profile *profile, bool may_be_all, struct text *out)
{
    const char *pid = find_only_value(profile, LABEL_PID);
    const char *service = find_only_value(profile, LABEL_SERVICE);
    if (!pid && !service) {
        text_add(out, may_be_all ? " --all" : " --pid PID");
        return;
    }
    text_add(out, pid ? " --pid" : " --service");
    add_argument(pid ? pid : service, out);
}

void inquiry_suggest(struct inquiry *inquiry, const char *command, const char *options)
{
    struct text *out = &inquiry->found.command;
    const bool samples = strcmp(command, "profile") == 0;
    const bool launches = samples && profile_is_of_job(inquiry->profile);
    text_printf(out, "sudo dnprof %s", command);
    if (!launches)
        add_target(inquiry->profile, samples, out);
    text_printf(out, "%s%s%s", options[0] && options[0] != ' ' ? " " : "", options, launches ? " -- COMMAND" : "");
}

void inquiry_suggest_sampling(struct inquiry *inquiry, const char *options)
{
    inquiry_suggest(inquiry, "profile", options);
}

void inquiry_suggest_view(struct inquiry *inquiry, const char *option, const char *value)
{
    const enum event_kind kind = inquiry->profile->event;
    AUTO_TEXT struct text options = {0};
    if (kind != EVENT_HEAP && (inquiry->file || kind != EVENT_CPU))
        text_printf(&options, " --event %s", event_kinds[kind].name);
    text_printf(&options, " %s", option);
    add_argument(value, &options);
    if (!inquiry->file) {
        inquiry_suggest(inquiry, kind == EVENT_HEAP ? "heap" : "profile", text_string(&options));
        return;
    }
    AUTO_TEXT struct text path = {0};
    text_add(&path, inquiry->file[0] == '-' ? "./" : "");
    text_add_printable(&path, inquiry->file);
    text_add(&inquiry->found.command, "dnprof report");
    add_argument(text_string(&path), &inquiry->found.command);
    text_add(&inquiry->found.command, text_string(&options));
}

void inquiry_suggest_focus(struct inquiry *inquiry, const char *name)
{
    AUTO_TEXT struct text pattern = {0};
    for (; *name; name++)
        text_printf(&pattern, "%s%c", strchr("\\.[](){}*+?|^$", *name) ? "\\" : "", *name);
    inquiry_suggest_view(inquiry, "--focus", text_string(&pattern));
}
