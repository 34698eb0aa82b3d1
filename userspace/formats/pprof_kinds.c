#include "userspace/formats/pprof_kinds.h"

#include <inttypes.h>

void pprof_kinds_add_count_type(enum event_kind kind, struct text *out)
{
    text_printf(out, "%s_%s", event_kinds[kind].name, event_kinds[kind].pprof_count);
}

const char *pprof_kinds_unit(enum event_kind kind)
{
    if (event_kinds[kind].unit == UNIT_COUNT)
        return "count";
    return event_kinds[kind].unit == UNIT_BYTES ? "bytes" : "nanoseconds";
}

void pprof_kinds_describe_extent(const struct profile *profile, struct text *out)
{
    text_printf(out, "# %s: period %" PRIu64 ", start %" PRIu64 ", length %" PRIu64, event_kinds[profile->event].name,
                profile->period, profile->start, profile->end - profile->start);
}

/* A `#` stays in front, where it keeps pprof's viewers from showing the comment. */
void pprof_kinds_describe_comment(enum event_kind kind, const char *comment, struct text *out)
{
    const bool is_hidden = comment[0] == '#';
    text_printf(out, "%s%s: %s", is_hidden ? "# " : "", event_kinds[kind].name, comment);
}

/* What follows `KIND: ` or `# KIND: `, or NULL. */
static const char *after_kind(const char *comment, enum event_kind kind)
{
    const char *hidden = string_after(comment, "# ");
    const char *rest = string_after(hidden ? hidden : comment, event_kinds[kind].name);
    return rest ? string_after(rest, ": ") : NULL;
}

bool pprof_kinds_parse_extent(const char *comment, enum event_kind kind, struct pprof_extent *ret_extent)
{
    const char *at = comment[0] == '#' ? after_kind(comment, kind) : NULL;
    uint64_t period;
    uint64_t start;
    uint64_t length;
    if (!at || !quality_read_number(&at, "period ", &period) || !quality_read_number(&at, ", start ", &start) ||
        !quality_read_number(&at, ", length ", &length) || (period | start | length) > INT64_MAX)
        return false;
    *ret_extent = (struct pprof_extent){period, start, start + length};
    return true;
}

const char *pprof_kinds_parse_comment(const char *comment, enum event_kind kind)
{
    struct pprof_extent extent;
    if (after_kind(comment, kind))
        return pprof_kinds_parse_extent(comment, kind, &extent) ? NULL : after_kind(comment, kind);
    for (enum event_kind other = 0; other < EVENT_KIND_COUNT; other++)
        if (after_kind(comment, other))
            return NULL;
    return comment; /* somebody has added it to the file, so it is about all kinds */
}
