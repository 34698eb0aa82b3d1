#include "userspace/formats/nettrace_reader.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "ipc/gc_events.h"
#include "symbolizer/names/display_name.h"

#define MAX_OVERLAPS 64 /* of methods that are looked at for one address */
#define MAX_FRAMES 100U /* the runtime walks no further */

enum {
    EVENT_THROWN = 80,
    EVENT_METHOD_LOADED = 143,
    EVENT_METHOD_AT_END = 144,
    EVENT_MODULE_LOADED = 152,
    EVENT_MODULE_AT_END = 154,
    EVENT_ALLOCATION_SAMPLED = 303,
    METHOD_IS_DYNAMIC = 1,
};

static int read_string(struct nettrace_reader *reader, struct cursor *in, uint32_t *ret_id)
{
    AUTO_TEXT struct text text = {0};
    nettrace_read_string(in, &text);
    return string_table_intern(&reader->strings, text_string(&text), ret_id);
}

static int take_method(struct nettrace_reader *reader, struct cursor in)
{
    struct traced_method method = {cursor_field(in, 16, 8), cursor_field(in, 8, 8), (uint32_t)cursor_field(in, 24, 4),
                                   .is_dynamic = cursor_field(in, 32, 4) & METHOD_IS_DYNAMIC};
    cursor_skip(&in, 36);
    if (reader->methods.count >= NETTRACE_READER_MAX_METHODS)
        return -EFBIG;
    if (read_string(reader, &in, &method.type) < 0 || read_string(reader, &in, &method.name) < 0)
        return -ENOMEM;
    return in.failed ? 0 : ARRAY_PUSH(&reader->methods, method);
}

static int take_module(struct nettrace_reader *reader, struct cursor in)
{
    AUTO_TEXT struct text path = {0};
    const uint64_t module = cursor_u64(&in);
    cursor_skip(&in, 16); /* its assembly, and flags */
    nettrace_read_string(&in, &path);
    if (string_ends_with(text_string(&path), ".dll") || string_ends_with(text_string(&path), ".exe"))
        text_truncate(&path, path.length - strlen(".dll"));
    uint32_t name;
    if (reader->name_by_module.count >= NETTRACE_MAX_IDS)
        return -EFBIG;
    if (string_table_intern(&reader->strings, source_path_file_name(text_string(&path)), &name) < 0)
        return -ENOMEM;
    return name ? hash_map_set_number(&reader->name_by_module, module, name) : 0;
}

static int add_frame(struct nettrace_reader *reader, uint64_t address, uint32_t *node)
{
    uint64_t index = hash_map_number(&reader->index_by_address, address);
    if (!index && (ARRAY_PUSH(&reader->addresses, address) < 0 ||
                   hash_map_set_number(&reader->index_by_address, address, index = reader->addresses.count) < 0))
        return -ENOMEM;
    return stack_tree_descend(&reader->stacks, node, (uint32_t)index - 1);
}

/* The address 0 stands for the frames that the runtime has left out. */
static int add_sample(struct nettrace_reader *reader, const struct nettrace_event *event, struct traced_sample sample)
{
    const size_t depth = event->stack.left / sizeof(uint64_t);
    if (reader->samples.count >= NETTRACE_READER_MAX_SAMPLES || reader->stacks.nodes.count >= PROFILE_MAX_NODES ||
        depth >= PROFILE_MAX_DEPTH - 1)
        return -EFBIG;
    int result = depth == MAX_FRAMES ? add_frame(reader, 0, &sample.stack) : 0;
    for (size_t i = depth; i-- > 0 && result == 0;)
        result = add_frame(reader, cursor_field(event->stack, i * sizeof(uint64_t), 8) - (i > 0), &sample.stack);
    sample.time = event->time;
    sample.thread = (uint32_t)event->thread;
    return result < 0 ? result : ARRAY_PUSH(&reader->samples, sample);
}

static int take_runtime_event(void *context, const struct nettrace_event *event)
{
    struct nettrace_reader *reader = context;
    struct cursor payload = event->payload;
    if (event->id == EVENT_METHOD_LOADED)
        return take_method(reader, payload);
    if (event->id == EVENT_MODULE_LOADED)
        return take_module(reader, payload);
    AUTO_TEXT struct text type = {0};
    uint64_t type_id;
    struct traced_sample sample = {.amount = gc_event_read_allocation(event, &type, &type_id), .kind = EVENT_ALLOC};
    if (event->id == EVENT_THROWN) {
        nettrace_read_string(&payload, &type);
        sample = (struct traced_sample){.amount = 1, .kind = EVENT_EXCEPTION};
    }
    sample.is_at_random = event->id == EVENT_ALLOCATION_SAMPLED;
    reader->has_sampled_allocations |= sample.is_at_random;
    if (sample.amount == 0)
        return 0;
    return string_table_intern(&reader->strings, text_string(&type), &sample.leaf) < 0
               ? -ENOMEM
               : add_sample(reader, event, sample);
}

static int take_other_event(void *context, const struct nettrace_event *event)
{
    struct nettrace_reader *reader = context;
    if (event->provider == NETTRACE_SAMPLER)
        return add_sample(reader, event, (struct traced_sample){.kind = EVENT_WALL});
    if (event->id == EVENT_METHOD_AT_END)
        return take_method(reader, event->payload);
    return event->id == EVENT_MODULE_AT_END ? take_module(reader, event->payload) : 0;
}

bool nettrace_reader_recognises(struct cursor start)
{
    return cursor_accept(&start, "Nettrace", strlen("Nettrace")) && cursor_field(start, 1, 3) == 0;
}

int nettrace_reader_feed(struct nettrace_reader *reader, struct cursor bytes)
{
    reader->parser.handle = take_runtime_event;
    reader->parser.handle_others = take_other_event;
    reader->parser.context = reader;
    return nettrace_feed(&reader->parser, bytes);
}

static int compare_methods(const void *left, const void *right)
{
    return COMPARE(((const struct traced_method *)left)->start, ((const struct traced_method *)right)->start);
}

/* NULL if there is none, or if freed code has left its place to another method. */
static const struct traced_method *find_method(const struct nettrace_reader *reader, uint64_t address)
{
    size_t low = 0;
    for (size_t high = reader->methods.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (reader->methods.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct traced_method *found = NULL;
    for (size_t i = low; i-- > low - MIN(low, MAX_OVERLAPS);) {
        const struct traced_method *method = &reader->methods.items[i];
        if (address - method->start >= method->size)
            continue;
        if (found && (found->name != method->name || found->type != method->type))
            return NULL;
        found = method;
    }
    return found;
}

static void name_address(const struct nettrace_reader *reader, uint64_t address, struct frame_name *name)
{
    const struct traced_method *method = address ? find_method(reader, address) : NULL;
    frame_name_clear(name);
    if (!method) {
        frame_name_set_placeholder(name, address ? FRAME_MANAGED : FRAME_MARKER, address ? "jit" : "truncated");
        return;
    }
    const char *own = string_table_get(&reader->strings, method->name);
    if (method->is_dynamic)
        display_name_set_dynamic(name, own);
    else
        display_name_set_method(
            name,
            string_table_get(&reader->strings, (uint32_t)hash_map_number(&reader->name_by_module, method->module)),
            string_table_get(&reader->strings, method->type), own);
}

/* Gives the profile's node for each of the reader's. */
static uint32_t *name_stacks(const struct nettrace_reader *reader, struct profile *profile)
{
    AUTO(frame_name_done) struct frame_name name = {0};
    AUTO_FREE uint32_t *functions = calloc(reader->addresses.count + 1, sizeof(*functions));
    AUTO_FREE uint32_t *nodes = calloc(reader->stacks.nodes.count + 1, sizeof(*nodes));
    if (!functions || !nodes)
        return NULL;
    for (size_t i = 0; i < reader->addresses.count; i++) {
        name_address(reader, reader->addresses.items[i], &name);
        if (profile_add_function(profile, &name, &functions[i]) < 0)
            return NULL;
    }
    return stack_tree_graft(&profile->tree, &reader->stacks, functions, nodes) < 0 ? NULL : TAKE(nodes);
}

static int add_to_profile(const struct nettrace_reader *reader, const struct traced_sample *traced, uint32_t stack,
                          struct profile *profile)
{
    const struct nettrace_session *session = &reader->parser.session;
    char pid[12];
    char tid[12];
    (void)snprintf(pid, sizeof(pid), "%" PRIu32, session->pid);
    (void)snprintf(tid, sizeof(tid), "%" PRIu32, traced->thread);
    struct profile_sample sample = {.stack = stack, .count = 1, .amount = traced->amount + profile->period};
    if (profile_add_labels(profile, (struct label[]){{LABEL_PID, pid}, {LABEL_TID, tid}}, 2, &sample.labels) < 0)
        return -ENOMEM;
    if (traced->kind != EVENT_WALL) {
        AUTO(frame_name_done) struct frame_name name = {0};
        uint32_t leaf;
        display_name_set_type(&name, string_table_get(&reader->strings, traced->leaf));
        name.kind = FRAME_MARKER;
        if (profile_add_function(profile, &name, &leaf) < 0 ||
            stack_tree_descend(&profile->tree, &sample.stack, leaf) < 0)
            return -ENOMEM;
    }
    const uint64_t time = session->start + MIN(traced->time - MIN(traced->time, session->first_time), INT64_MAX / 2);
    profile->end = MAX(profile->end, time + profile->period);
    return profile_add_sample_at(profile, sample, time);
}

/* A trace may have both ways of sampling allocations, and would count them twice. */
static bool is_counted(const struct nettrace_reader *reader, const struct traced_sample *sample)
{
    return sample->kind != EVENT_ALLOC || sample->is_at_random == reader->has_sampled_allocations;
}

static int fill_profile(const struct nettrace_reader *reader, enum event_kind kind, struct profile *profile)
{
    profile->event = kind;
    profile->start = profile->end = reader->parser.session.start;
    profile->period = kind == EVENT_WALL ? reader->parser.session.sample_period : 0;
    AUTO_FREE uint32_t *nodes = name_stacks(reader, profile);
    int result = nodes ? 0 : -ENOMEM;
    uint64_t total = 0;
    for (size_t i = 0; i < reader->samples.count && result == 0; i++) {
        const struct traced_sample *sample = &reader->samples.items[i];
        if (sample->kind != kind || !is_counted(reader, sample))
            continue;
        total += MIN(sample->amount, PROFILE_MAX_TOTAL) + profile->period;
        result = total >= PROFILE_MAX_TOTAL ? -EFBIG : add_to_profile(reader, sample, nodes[sample->stack], profile);
    }
    profile->quality.lost = reader->parser.lost_events;
    if (result == 0 && (profile_count_truncated(profile, &profile->quality.truncated) < 0 ||
                        profile_count_unnamed(profile, &profile->quality.unnamed) < 0))
        return -ENOMEM;
    if (result == 0 && kind == EVENT_WALL)
        result = profile_add_comment(profile,
                                     "a trace's samples are of managed frames alone, whether a thread runs or waits");
    return result < 0 ? result : profile_add_quality_comment(profile);
}

int nettrace_reader_finish(struct nettrace_reader *reader, struct bundle *bundle)
{
    ARRAY_SORT(&reader->methods, compare_methods);
    ARRAY_FOREACH(sample, &reader->samples)
        bundle->kinds |= EVENT_BIT(sample->kind);
    int result = bundle->kinds ? 0 : -ENODATA;
    uint64_t end = 0;
    EVENT_FOREACH(kind, bundle->kinds) {
        result = result < 0 ? result : fill_profile(reader, kind, &bundle->profiles[kind]);
        end = MAX(end, bundle->profiles[kind].end);
    }
    EVENT_FOREACH(kind, bundle->kinds)
        bundle->profiles[kind].end = end;
    return result;
}

void nettrace_reader_done(struct nettrace_reader *reader)
{
    nettrace_done(&reader->parser);
    string_table_done(&reader->strings);
    stack_tree_done(&reader->stacks);
    ARRAY_DONE(&reader->addresses);
    hash_map_done(&reader->index_by_address);
    hash_map_done(&reader->name_by_module);
    ARRAY_DONE(&reader->methods);
    ARRAY_DONE(&reader->samples);
}
