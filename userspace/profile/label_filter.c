#include "userspace/profile/label_filter.h"

/* The SDK appends `+` and the commit to a version, which people do not type. */
static bool is_build_of(const struct label *label, const char *version)
{
    const char *rest =
        label->value && strcmp(label->name, LABEL_VERSION) == 0 ? string_after(label->value, version) : NULL;
    return rest && *rest == '+';
}

static bool accepts(const struct label_filter *filter, const struct label *label)
{
    for (size_t i = 0; i < filter->count; i++)
        if (strcmp(filter->conditions[i].name, label->name) == 0 &&
            (label_matches(filter->conditions[i].value, label->value) ||
             is_build_of(label, filter->conditions[i].value)))
            return true;
    return false;
}

bool label_filter_matches(const struct label_filter *filter, const struct label *labels, size_t count)
{
    for (size_t i = 0; i < filter->count; i++) {
        bool is_met = false;
        for (const struct label *label = labels; !is_met && label < labels + count; label++)
            is_met = strcmp(label->name, filter->conditions[i].name) == 0 && accepts(filter, label);
        if (!is_met)
            return false;
    }
    return true;
}

bool label_filter_matches_set(const struct label_filter *filter, const struct profile *profile, uint32_t labels)
{
    if (filter->count == 0)
        return true;
    struct label texts[LABEL_MAX_PER_SAMPLE];
    return label_filter_matches(filter, texts, profile_list_labels(profile, labels, texts));
}

struct label_filter label_filter_of_processes(const struct label_filter *filter)
{
    struct label_filter part = {0};
    for (size_t i = 0; i < filter->count; i++)
        if (label_is_of_process(filter->conditions[i].name))
            part.conditions[part.count++] = filter->conditions[i];
    return part;
}

void label_filter_describe(const struct label_filter *filter, struct text *out)
{
    for (size_t i = 0; i < filter->count; i++)
        text_printf(out, "%s%s=%s", i > 0 ? ", " : "", filter->conditions[i].name, filter->conditions[i].value);
}
