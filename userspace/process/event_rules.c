#include "userspace/process/event_rules.h"

unsigned event_rules_kinds(const struct event_rules *rules, const struct process_labels *labels)
{
    unsigned kinds = 0;
    ARRAY_FOREACH(rule, &rules->rules)
        kinds |= !labels || label_rules_choose(&rule->processes, labels) ? rule->kinds : 0;
    return kinds;
}

static bool is_same_rule(const struct event_rule *one, const struct event_rule *other)
{
    const struct label_rule *left = one->processes.rules.items;
    const struct label_rule *right = other->processes.rules.items;
    return one->kinds == other->kinds &&
           (left && right ? left->label == right->label && strcmp(left->pattern, right->pattern) == 0 : left == right);
}

bool event_rules_equal(const struct event_rules *one, const struct event_rules *other)
{
    bool is_equal = one->rules.count == other->rules.count;
    for (size_t i = 0; is_equal && i < one->rules.count; i++)
        is_equal = is_same_rule(&one->rules.items[i], &other->rules.items[i]);
    return is_equal;
}

void event_rules_done(struct event_rules *rules)
{
    ARRAY_FOREACH(rule, &rules->rules)
        label_rules_done(&rule->processes);
    ARRAY_DONE(&rules->rules);
}
