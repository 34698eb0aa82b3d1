#include "userspace/profile/findings.h"

#include "base/clock.h"
#include "userspace/profile/finding_rules.h"

static void finding_done(struct finding *finding)
{
    text_done(&finding->method);
    text_done(&finding->sentence);
    text_done(&finding->command);
}

static void inquiry_done(struct inquiry *inquiry)
{
    blame_done(&inquiry->blame);
    free(inquiry->weights);
    free(inquiry->is_under);
    finding_done(&inquiry->found);
}

int findings_find(struct findings *findings, const struct profile *shown, const char *file)
{
    AUTO(inquiry_done)
    struct inquiry inquiry = {shown, file, .seconds = clock_in_seconds(shown->end - shown->start),
                              .weights = calloc(shown->functions.count + 1, sizeof(*inquiry.weights)),
                              .is_under = calloc(shown->tree.nodes.count + 1, sizeof(*inquiry.is_under))};
    if (blame_init(&inquiry.blame, shown) < 0 || !inquiry.weights || !inquiry.is_under)
        return -ENOMEM;
    ARRAY_FOREACH(sample, &shown->samples)
        inquiry.total += (double)profile_weight(shown, sample);
    for (const struct finding_rule *rule = finding_rules; rule->name && inquiry.total > 0; rule++) {
        if (rule->kinds & EVENT_BIT(shown->event) && (inquiry.seconds > 0 || shown->event == EVENT_HEAP))
            rule->check(&inquiry);
        inquiry.endpoint = NULL;
        if (inquiry.found.sentence.length == 0)
            continue;
        inquiry.found.rule = rule->name;
        text_add_char(&inquiry.found.sentence, '.');
        if (ARRAY_PUSH(&findings->all, inquiry.found) < 0)
            return -ENOMEM;
        inquiry.found = (struct finding){0};
    }
    return 0;
}

void findings_done(struct findings *findings)
{
    ARRAY_FOREACH(finding, &findings->all)
        finding_done(finding);
    ARRAY_DONE(&findings->all);
}
