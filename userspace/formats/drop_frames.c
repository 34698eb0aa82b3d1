#include "userspace/formats/drop_frames.h"

int drop_frames_init(struct drop_frames *rules, const char *drop, const char *keep, struct text *why)
{
    AUTO_TEXT struct text flaw = {0};
    int result = drop[0] ? pattern_add_whole(&rules->drop, drop, &flaw) : 0;
    if (result == 0 && drop[0] && keep[0])
        result = pattern_add_whole(&rules->keep, keep, &flaw);
    return result == -EINVAL ? EXPLAIN(why, result, "its drop_frames or keep_frames is no regular expression (%s)",
                                       text_string(&flaw))
                             : result;
}

/* The expressions are for names without their parameters. Two things in C++ names only look like those. */
static size_t length_without_parameters(const char *name)
{
    const char *at = name;
    while (*at && (*at != '(' || string_after(at, "(anonymous namespace)")))
        at = string_after(at, "operator()") ? at + strlen("operator()") : at + 1;
    return (size_t)(at - name);
}

int drop_frames_match(const struct drop_frames *rules, const char *function_name, struct text *why)
{
    if (rules->drop.choices.count == 0)
        return 0;
    const char *start = function_name + (function_name[0] == '.'); /* as on PowerPC */
    AUTO_FREE char *name = strndup(start, length_without_parameters(start));
    if (!name)
        return -ENOMEM;
    AUTO_TEXT struct text flaw = {0};
    const int dropped = pattern_match(&rules->drop, name, &flaw);
    const int kept = dropped > 0 ? pattern_match(&rules->keep, name, &flaw) : 0;
    if (dropped < 0 || kept < 0)
        return EXPLAIN(why, -EINVAL, "its drop_frames or keep_frames %s", text_string(&flaw));
    return dropped && !kept;
}

void drop_frames_done(struct drop_frames *rules)
{
    pattern_done(&rules->drop);
    pattern_done(&rules->keep);
}
