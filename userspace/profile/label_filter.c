#include "userspace/profile/label_filter.h"

static bool accepts(const struct label_filter *filter, const struct label *label)
{
    for (size_t i = 0; i < filter->count; i++)
        if (strcmp(filter->conditions[i].name, label->name) == 0 &&
            label_matches(filter->conditions[i].value, label->value))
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
    const struct label_set *set = &profile->label_sets.sets.items[labels];
    struct label texts[LABEL_MAX_PER_SAMPLE];
    for (size_t i = 0; i < set->count; i++)
        texts[i] =
            (struct label){profile_string(profile, set->labels[i].name), profile_string(profile, set->labels[i].value)};
    return label_filter_matches(filter, texts, set->count);
}

void label_filter_describe(const struct label_filter *filter, struct text *out)
{
    for (size_t i = 0; i < filter->count; i++)
        text_printf(out, "%s%s=%s", i > 0 ? ", " : "", filter->conditions[i].name, filter->conditions[i].value);
}
