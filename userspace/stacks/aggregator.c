#include "userspace/stacks/aggregator.h"

#include <stdio.h>

#include "base/clock.h"
#include "userspace/profile/gc_causes.h"
#include "userspace/stacks/stack_namer.h"

#define LONGEST_MOMENT MILLISECONDS(200)

/* A profile of allocations tells of the collections too. */
static unsigned counted_kinds(const struct aggregator *aggregator)
{
    return aggregator->options.kinds | (aggregator->options.kinds & EVENT_BIT(EVENT_ALLOC) ? EVENT_BIT(EVENT_GC) : 0);
}

static void describe_truncated(const struct frame *frame, struct frame_name *name)
{
    (void)frame;
    frame_name_set_placeholder(name, FRAME_MARKER, "truncated");
}

static void describe_cut(const struct frame *frame, struct frame_name *name)
{
    name->kind = FRAME_MARKER;
    text_printf(&name->display, "[cut] %s", walk_cut_reason((enum walk_cut)frame->key));
}

/* Moves `*node` down along a list of frames, which is leaf first. */
static int descend(struct aggregator *aggregator, struct stack_tree *tree, uint32_t *node, struct frame *const *frames,
                   size_t depth)
{
    while (depth > 0) {
        struct frame *frame = frames[--depth];
        if (!frame || (!frame->mark && ARRAY_PUSH(&aggregator->frames, frame) < 0))
            return -ENOMEM;
        if (!frame->mark)
            frame->mark = (uint32_t)aggregator->frames.count;
        if (stack_tree_descend(tree, node, frame->mark) < 0)
            return -ENOMEM;
    }
    return 0;
}

static enum walk_cut cut_of(const struct stack *stack)
{
    const bool is_empty = stack->user.frames.count + stack->kernel_depth == 0 && !stack->leaf;
    return is_empty && !stack->user.cut ? CUT_NO_FRAMES : stack->user.cut;
}

static int find_node(struct aggregator *aggregator, struct stack_tree *tree, const struct stack *stack, uint32_t *node)
{
    const enum walk_cut cut = cut_of(stack);
    struct frame *const markers[] = {&aggregator->cut_frames[cut], &aggregator->truncated_frame};
    markers[0]->describe = describe_cut;
    markers[0]->key = cut;
    markers[1]->describe = describe_truncated;
    if (descend(aggregator, tree, node, markers, cut ? COUNT_OF(markers) : 0) < 0 ||
        descend(aggregator, tree, node, stack->user.frames.items, stack->user.frames.count) < 0 ||
        descend(aggregator, tree, node, stack->kernel, stack->kernel_depth) < 0)
        return -ENOMEM;
    return descend(aggregator, tree, node, &stack->leaf, stack->leaf != NULL);
}

/* False if there is a value, but no room for it. */
static bool keep_value(struct string_table *values, const char *value, size_t max_count, uint32_t *ret_id)
{
    return !value || string_table_intern_up_to(values, value, max_count, ret_id) == 0;
}

static bool keep_endpoint(struct aggregator *aggregator, const char *endpoint, struct origin *origin)
{
    const size_t count = aggregator->endpoints.strings.count;
    const uint64_t own_count = hash_map_number(&aggregator->endpoint_count_by_process, origin->process);
    const size_t max_count = own_count < AGGREGATOR_MAX_PROCESS_ENDPOINTS ? AGGREGATOR_MAX_ENDPOINTS : count;
    if (!keep_value(&aggregator->endpoints, endpoint, max_count, &origin->endpoint))
        return false;
    if (aggregator->endpoints.strings.count > count)
        (void)hash_map_set_number(&aggregator->endpoint_count_by_process, origin->process, own_count + 1);
    return true;
}

static void keep_request(struct aggregator *aggregator, const struct sample_request *request, struct origin *origin,
                         struct sample_traits *traits)
{
    traits->lost_endpoint = !keep_endpoint(aggregator, request->endpoint, origin);
    traits->lost_trace = aggregator->options.keeps_traces &&
                         !(keep_value(&aggregator->traces, request->trace, AGGREGATOR_MAX_TRACES, &origin->trace) &&
                           keep_value(&aggregator->spans, request->span, AGGREGATOR_MAX_TRACES, &origin->span));
}

static int find_origin(struct aggregator *aggregator, struct origin origin, const struct sample *sample,
                       uint32_t *ret_index)
{
    if (string_table_intern(&aggregator->thread_names, sample->thread_name, &origin.thread_name) < 0 ||
        ARRAY_RESERVE(&aggregator->origins, aggregator->origins.count + 1) < 0 ||
        hash_map_index_record(&aggregator->origin_by_hash, aggregator->origins.items, aggregator->origins.count,
                              &origin, sizeof(origin), ret_index) < 0)
        return -ENOMEM;
    return *ret_index == aggregator->origins.count ? ARRAY_PUSH(&aggregator->origins, origin) : 0;
}

/* Finds or makes it, and gives its index + 1; or 0 if memory has run out. */
static uint64_t find_aggregate(struct aggregator *aggregator, struct kind_aggregates *of_kind, uint32_t process,
                               const struct sample *sample, const struct stack *stack)
{
    struct aggregate made = {.is_truncated = cut_of(stack) != CUT_NONE};
    struct origin origin = {process, .tid = aggregator->options.keeps_tids ? sample->tid : 0};
    struct sample_traits traits = {stack->user.is_inexact, stack->has_chain, .lacks_chain = stack->lacks_chain};
    keep_request(aggregator, &stack->request, &origin, &traits);
    if (find_node(aggregator, &of_kind->tree, stack, &made.node) < 0 ||
        find_origin(aggregator, origin, sample, &made.origin) < 0)
        return 0;
    const uint64_t key = (uint64_t)made.origin << 32 | made.node;
    uint64_t found = hash_map_number(&of_kind->index_by_key, key);
    if (!found && (ARRAY_PUSH(&of_kind->aggregates, made) < 0 ||
                   hash_map_set_number(&of_kind->index_by_key, key, found = of_kind->aggregates.count) < 0))
        return 0;
    of_kind->aggregates.items[found - 1].last = traits;
    const bool is_waiting = sample->form == SAMPLE_COPIED && sample->record->state != THREAD_RUNNING;
    return is_waiting && hash_map_set_number(&of_kind->last_wait_by_tid, (uint64_t)sample->tid, found) < 0 ? 0 : found;
}

static uint64_t period_of(const struct aggregator *aggregator, enum event_kind kind)
{
    return event_kinds[kind].unit == UNIT_PERIODS ? SECONDS(1) / aggregator->options.hz : 0;
}

/* Times that did not add up to the samples would mislead, so they are kept whole or not at all. */
static void keep_time(struct aggregator *aggregator, enum event_kind kind, struct profile_moment moment)
{
    struct kind_aggregates *of_kind = &aggregator->unnamed[kind];
    struct profile *named = &aggregator->named.profiles[kind];
    if (!aggregator->options.keeps_times || aggregator->kinds_without_times & EVENT_BIT(kind))
        return;
    if (of_kind->moments.count + named->moments.count < AGGREGATOR_MAX_MOMENTS &&
        ARRAY_PUSH(&of_kind->moments, moment) == 0)
        return;
    aggregator->kinds_without_times |= EVENT_BIT(kind);
    ARRAY_DONE(&of_kind->moments);
    ARRAY_DONE(&named->moments);
}

/* A look at a thread counts for all the periods since the last. They are spread over that time, or a range that ends
 * between two rare looks would miss them. */
static void keep_times(struct aggregator *aggregator, enum event_kind kind, struct profile_moment last)
{
    const uint64_t period = period_of(aggregator, kind);
    const uint32_t step = period ? (uint32_t)MAX(LONGEST_MOMENT / period, 1) : UINT32_MAX;
    while (aggregator->options.keeps_times && last.count > step && last.amount == last.count * period) {
        last.count -= step;
        last.amount -= step * period;
        keep_time(aggregator, kind,
                  (struct profile_moment){.time = last.time - MIN(last.amount, last.time),
                                          .amount = step * period,
                                          .sample = last.sample,
                                          .count = step});
    }
    keep_time(aggregator, kind, last);
}

static void add_to_kind(struct aggregator *aggregator, enum event_kind kind, uint32_t process,
                        const struct sample *sample, const struct stack *stack)
{
    struct kind_aggregates *of_kind = &aggregator->unnamed[kind];
    struct sample_counts *counts = &aggregator->counts[kind];
    uint64_t found = stack ? find_aggregate(aggregator, of_kind, process, sample, stack) : 0;
    if (sample->form == SAMPLE_REPEATED)
        found = hash_map_number(&of_kind->last_wait_by_tid, (uint64_t)sample->tid);
    if (!found) {
        counts->lost += sample->count;
        counts->missing_amount += sample->amount;
        return;
    }
    struct aggregate *aggregate = &of_kind->aggregates.items[found - 1];
    const uint64_t amount = event_kinds[kind].unit == UNIT_COUNT
                                ? sample->count
                                : sample->amount + sample->count * period_of(aggregator, kind);
    aggregate->count += sample->count;
    aggregate->amount += amount;
    aggregate->inexact_count += aggregate->last.is_inexact ? sample->count : 0;
    counts->taken += sample->count;
    counts->truncated += aggregate->is_truncated ? sample->count : 0;
    counts->inexact += aggregate->last.is_inexact ? sample->count : 0;
    counts->chained += aggregate->last.has_chain ? sample->count : 0;
    counts->misfits += aggregate->last.lacks_chain ? sample->count : 0;
    counts->without_endpoint += aggregate->last.lost_endpoint ? sample->count : 0;
    counts->without_trace += aggregate->last.lost_trace ? sample->count : 0;
    keep_times(aggregator, kind,
               (struct profile_moment){.time = sample->time + aggregator->options.wall_offset,
                                       .amount = amount,
                                       .sample = (uint32_t)found - 1,
                                       .count = (uint32_t)sample->count});
}

void aggregator_add(struct aggregator *aggregator, uint32_t process, const struct sample *sample,
                    const struct stack *stack)
{
    EVENT_FOREACH(kind, sample->kinds & counted_kinds(aggregator))
        add_to_kind(aggregator, kind, process, sample, stack);
}

struct labeller {
    aggregator_labels_fn *list_labels;
    void *context;
};

static int label_origin(const struct aggregator *aggregator, const struct origin *origin, struct labeller labeller,
                        struct profile *profile, uint32_t *ret_id)
{
    struct label labels[AGGREGATOR_MAX_PROCESS_LABELS + 5];
    size_t count =
        origin->process == AGGREGATOR_NO_PROCESS ? 0 : labeller.list_labels(labeller.context, origin->process, labels);
    char tid[16];
    (void)snprintf(tid, sizeof(tid), "%d", origin->tid);
    labels[count++] = (struct label){LABEL_THREAD, string_table_get(&aggregator->thread_names, origin->thread_name)};
    labels[count++] = (struct label){LABEL_TID, origin->tid ? tid : NULL};
    labels[count++] = (struct label){LABEL_ENDPOINT, string_table_get(&aggregator->endpoints, origin->endpoint)};
    labels[count++] = (struct label){LABEL_TRACE, string_table_get(&aggregator->traces, origin->trace)};
    labels[count++] = (struct label){LABEL_SPAN, string_table_get(&aggregator->spans, origin->span)};
    return profile_add_labels(profile, labels, count, ret_id);
}

static int name_kind(const struct aggregator *aggregator, const struct kind_aggregates *of_kind,
                     struct labeller labeller, struct profile *profile)
{
    AUTO_FREE uint32_t *nodes = calloc(of_kind->tree.nodes.count + 1, sizeof(*nodes));
    AUTO_FREE uint32_t *label_sets = calloc(aggregator->origins.count + 1, sizeof(*label_sets)); /* id + 1 */
    if (!nodes || !label_sets ||
        stack_namer_graft(profile, &of_kind->tree, aggregator->frames.items, aggregator->frames.count, nodes) < 0)
        return -ENOMEM;
    const bool has_times = of_kind->moments.count > 0;
    ARRAY_FOREACH(aggregate, &of_kind->aggregates) {
        uint32_t labels = label_sets[aggregate->origin] - 1;
        if (!label_sets[aggregate->origin] &&
            label_origin(aggregator, &aggregator->origins.items[aggregate->origin], labeller, profile, &labels) < 0)
            return -ENOMEM;
        label_sets[aggregate->origin] = labels + 1;
        const struct profile_sample sample = {labels, nodes[aggregate->node], aggregate->count, aggregate->amount};
        const struct process_entry process = {label_pid(profile_label(profile, labels, LABEL_PID)),
                                              .inexact = aggregate->inexact_count};
        if ((!has_times && profile_add_sample(profile, sample) < 0) ||
            process_table_add(&profile->processes, process) < 0)
            return -ENOMEM;
    }
    ARRAY_FOREACH(moment, &of_kind->moments) {
        const struct aggregate *aggregate = &of_kind->aggregates.items[moment->sample];
        const struct profile_sample sample = {label_sets[aggregate->origin] - 1, nodes[aggregate->node], moment->count,
                                              moment->amount};
        if (profile_add_sample_at(profile, sample, moment->time) < 0)
            return -ENOMEM;
    }
    return 0;
}

static void forget_unnamed(struct aggregator *aggregator)
{
    ARRAY_FOREACH(frame, &aggregator->frames)
        (*frame)->mark = 0;
    ARRAY_DONE(&aggregator->frames);
    string_table_done(&aggregator->thread_names);
    ARRAY_DONE(&aggregator->origins);
    hash_map_done(&aggregator->origin_by_hash);
    EVENT_FOREACH(kind, counted_kinds(aggregator)) {
        struct kind_aggregates *of_kind = &aggregator->unnamed[kind];
        stack_tree_done(&of_kind->tree);
        ARRAY_DONE(&of_kind->aggregates);
        hash_map_done(&of_kind->index_by_key);
        hash_map_done(&of_kind->last_wait_by_tid);
        ARRAY_DONE(&of_kind->moments);
    }
}

int aggregator_name(struct aggregator *aggregator, aggregator_labels_fn *list_labels, void *context)
{
    int result = 0;
    EVENT_FOREACH(kind, counted_kinds(aggregator)) {
        struct profile *profile = &aggregator->named.profiles[kind];
        profile->event = kind;
        profile->period = period_of(aggregator, kind);
        if (result == 0)
            result =
                name_kind(aggregator, &aggregator->unnamed[kind], (struct labeller){list_labels, context}, profile);
    }
    forget_unnamed(aggregator);
    return result;
}

void aggregator_note_process(struct aggregator *aggregator, pid_t pid, uint64_t start, uint64_t end)
{
    EVENT_FOREACH(kind, aggregator->options.kinds)
        (void)process_table_add(&aggregator->named.profiles[kind].processes,
                                (struct process_entry){(uint32_t)pid, start, .end = end});
}

void aggregator_note_watching(struct aggregator *aggregator, enum event_kind kind, const struct label *labels,
                              size_t count, uint64_t unwatched)
{
    struct profile *profile = &aggregator->named.profiles[kind];
    const struct process_entry process = {label_pid(label_find(labels, count, LABEL_PID)), .unwatched = unwatched};
    struct profile_sample empty = {0};
    if (profile_add_labels(profile, labels, count, &empty.labels) == 0 && profile_add_sample(profile, empty) == 0)
        (void)process_table_add(&profile->processes, process);
}

static void forget_requests(struct aggregator *aggregator)
{
    string_table_done(&aggregator->endpoints);
    hash_map_done(&aggregator->endpoint_count_by_process);
    string_table_done(&aggregator->traces);
    string_table_done(&aggregator->spans);
}

void aggregator_collect(struct aggregator *aggregator, uint64_t start, uint64_t end, struct bundle *bundle)
{
    *bundle = aggregator->named;
    bundle->kinds = aggregator->options.kinds;
    aggregator->named = (struct bundle){0};
    aggregator->kinds_without_times = 0;
    if (aggregator->origins.count == 0) /* else samples that are still to be named refer to them */
        forget_requests(aggregator);
    EVENT_FOREACH(kind, bundle->kinds) {
        struct profile *profile = &bundle->profiles[kind];
        const struct sample_counts *counts = &aggregator->counts[kind];
        const struct sample_counts *earlier = &aggregator->collected[kind];
        profile->start = start;
        profile->end = end;
        profile->quality = (struct quality){.lost = counts->lost - earlier->lost,
                                            .truncated = counts->truncated - earlier->truncated,
                                            .inexact = counts->inexact - earlier->inexact,
                                            .chained = counts->chained - earlier->chained,
                                            .misfits = counts->misfits - earlier->misfits,
                                            .without_endpoint = counts->without_endpoint - earlier->without_endpoint,
                                            .without_trace = counts->without_trace - earlier->without_trace};
        if (profile_is_in_bytes(profile))
            profile->quality.missing_bytes = counts->missing_amount - earlier->missing_amount;
        (void)profile_count_unnamed(profile, &profile->quality.unnamed);
        aggregator->collected[kind] = *counts;
    }
    (void)profile_copy_packages(&bundle->profiles[EVENT_GC], &bundle->profiles[EVENT_ALLOC]);
    (void)gc_causes_add_comments(&bundle->profiles[EVENT_GC],
                                 &bundle->profiles[bundle->kinds & EVENT_BIT(EVENT_ALLOC) ? EVENT_ALLOC : EVENT_GC]);
    if (!(bundle->kinds & EVENT_BIT(EVENT_GC))) {
        profile_done(&bundle->profiles[EVENT_GC]);
        bundle->profiles[EVENT_GC] = (struct profile){0};
    }
}

struct sample_counts aggregator_total(const struct aggregator *aggregator)
{
    struct sample_counts total = {0};
    EVENT_FOREACH(kind, aggregator->options.kinds) {
        total.taken += aggregator->counts[kind].taken;
        total.lost += aggregator->counts[kind].lost;
        total.truncated += aggregator->counts[kind].truncated;
        total.inexact += aggregator->counts[kind].inexact;
    }
    return total;
}

void aggregator_done(struct aggregator *aggregator)
{
    forget_unnamed(aggregator);
    forget_requests(aggregator);
    bundle_done(&aggregator->named);
}
