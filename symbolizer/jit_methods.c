#include "symbolizer/jit_methods.h"

#include "base/clock.h"
#include "symbolizer/names/display_name.h"

/* Where addresses are being reused, readings this far apart could have missed a whole method between two alike. */
#define MAX_READING_GAP MILLISECONDS(120)
#define MAX_READ_AHEAD 4096
#define MAX_VISITED_AHEAD 1000000
#define BYTES_AROUND_METHOD 160U /* its lease, its place in the index, and what malloc() adds */

struct jit_lease {
    const struct jit_method *witness; /* the method that is read again */
    uint64_t fingerprint;
    uint64_t listed_generation;
    uint64_t since, until;
    bool is_dynamic;
    bool has_ended;
};

static uint64_t now(const struct jit_methods *methods)
{
    const struct target *target = methods->assemblies->runtime->target;
    return target->now(target->context);
}

/* Whether a listed entry is this method, as far as memory tells. */
static bool is_listed_as(const struct jit_method *method, const struct name_entry *entry)
{
    if (!entry || entry->start != method->body.start)
        return false;
    if (!method->name.display)
        return entry->size >= method->body.size && entry->size - method->body.size < 16;
    AUTO(frame_name_done) struct frame_name listed = {0};
    display_name_set_listed(&listed, entry->text);
    return strcmp(text_string(&listed.display), method->name.display) == 0;
}

static const struct name_entry *find_listing(const struct listed_names *listed, const struct jit_method *method)
{
    const uint64_t start = method->body.start;
    const struct name_entry *entry = listed_names_newest(listed, start);
    if (method->lease) {
        entry = listed_names_owner(listed, start, method->lease->until).entry;
        if (!entry)
            entry = listed_names_owner(listed, start, method->lease->since).entry;
    }
    return is_listed_as(method, entry) ? entry : NULL;
}

static void describe(const struct frame *frame, struct frame_name *name)
{
    const struct jit_methods *methods = frame->owner;
    const struct jit_method *method = methods->methods.items[frame->key];
    const struct name_entry *entry = find_listing(methods->listed, method);
    if (entry) {
        display_name_set_listed(name, entry->text); /* it has the tier and the instantiation too */
    } else if (method->name.display) {
        frame_name_set_kept(name, &method->name);
    } else {
        frame_name_set_placeholder(name, FRAME_MANAGED, method->lease ? "dynamic" : "jit");
    }
}

static void describe_unsettled(const struct frame *frame, struct frame_name *name)
{
    (void)frame;
    frame_name_set_placeholder(name, FRAME_MANAGED, "dynamic");
}

struct jit_method *jit_methods_find(const struct jit_methods *methods, uint64_t address)
{
    struct jit_method *newest = NULL;
    struct range_search search = {.address = address};
    for (uint32_t id; range_index_next(&methods->index, &search, &id);) {
        struct jit_method *method = methods->methods.items[id];
        const bool is_older = newest && id < newest->frame.key;
        if (!is_older && address - method->body.start >= method->body.size)
            continue;
        if (!is_older)
            newest = method;
        range_search_skip_older(&search);
    }
    return newest;
}

/* Leaves the method's name in `scratch`, empty if it has none. */
static uint64_t read_fingerprint(struct jit_methods *methods, const struct method_body *body, bool is_collectible,
                                 struct method_traits *ret_traits)
{
    struct frame_name *name = &methods->scratch;
    frame_name_clear(name);
    if (!loaded_assemblies_name_method(methods->assemblies, body->method_desc, is_collectible, name, ret_traits))
        frame_name_clear(name);
    return hash_bytes(name->raw.bytes, name->raw.length, method_body_hash(body));
}

/* The memory of a process that has exited cannot be read, so a method cannot be checked against it. The method is still
 * taken to have been there to the end if the perf map lists nothing newer at its address, and the process has never
 * been seen to reuse an address. A map that is buffered may just not have listed it yet. */
static bool has_outlived_memory(const struct jit_methods *methods, const struct jit_lease *lease, uint64_t generation)
{
    const struct clr_runtime *runtime = methods->assemblies->runtime;
    uint8_t byte;
    return !methods->listed->logs[NAME_LOG_PERF_MAP].is_buffered && !methods->has_seen_reuse && generation != 0 &&
           generation == lease->listed_generation &&
           target_read(runtime->target, runtime->code_root, &byte, sizeof(byte)) < 0;
}

static void renew(struct jit_methods *methods, struct jit_lease *lease)
{
    const uint64_t start = lease->witness->body.start;
    const uint64_t before = now(methods);
    AUTO(method_body_done) struct method_body body = {0};
    struct method_traits traits;
    const uint64_t generation = listed_names_generation(methods->listed, start);
    const bool is_same = method_body_read(methods->assemblies->runtime, start, &body) == 0 &&
                         read_fingerprint(methods, &body, true, &traits) == lease->fingerprint;
    if (!is_same && !has_outlived_memory(methods, lease, generation)) {
        lease->has_ended = methods->has_seen_reuse = true;
        return;
    }

    const bool is_listed_again = lease->listed_generation && generation && generation != lease->listed_generation;
    if (is_listed_again || (lease->is_dynamic && methods->has_seen_reuse && before - lease->until > MAX_READING_GAP))
        lease->since = now(methods);
    lease->listed_generation = generation;
    lease->until = before;
}

bool jit_methods_is_current(struct jit_methods *methods, struct jit_method *method, uint64_t time)
{
    struct jit_lease *lease = method->lease;
    if (lease && !lease->has_ended && time > lease->until)
        renew(methods, lease);
    return !lease || !lease->has_ended;
}

/* `terms` has the reading of `method`. */
static struct jit_lease *take_lease(struct jit_methods *methods, const struct jit_lease *terms, uint64_t heap)
{
    struct jit_lease *lease = terms->is_dynamic ? NULL : hash_map_pointer(&methods->lease_by_heap, heap);
    if (lease && !lease->has_ended)
        renew(methods, lease);
    if (lease && !lease->has_ended)
        return lease;

    lease = arena_copy(&methods->storage, terms, sizeof(*terms));
    if (lease && !terms->is_dynamic && hash_map_set_pointer(&methods->lease_by_heap, heap, lease) < 0)
        return NULL;
    return lease;
}

static size_t method_bytes(const struct method_body *body, const struct frame_name *name)
{
    return sizeof(struct jit_method) + BYTES_AROUND_METHOD + body->function_count * sizeof(*body->functions) +
           body->unwind_size + frame_name_kept_bytes(name);
}

int jit_methods_read(struct jit_methods *methods, const struct clr_code *code, uint64_t address,
                     struct jit_method **ret_method)
{
    if (methods->methods.count >= JIT_METHODS_MAX)
        return -ENOSPC;
    struct jit_lease terms = {.until = code->is_collectible ? now(methods) : 0};
    AUTO(method_body_done) struct method_body body = {0};
    const int result = method_body_read(methods->assemblies->runtime, code->method_start, &body);
    if (result < 0)
        return result;
    if (address - body.start >= body.size)
        return -ENOENT;
    struct method_traits traits;
    terms.fingerprint = read_fingerprint(methods, &body, code->is_collectible, &traits);
    terms.is_dynamic = traits.is_dynamic;
    if (!allowance_take(&methods->allowance, method_bytes(&body, &methods->scratch)))
        return -ENOSPC;

    const uint32_t id = (uint32_t)methods->methods.count;
    struct jit_method *method = arena_alloc(&methods->storage, sizeof(*method));
    if (!method || ARRAY_PUSH(&methods->methods, method) < 0)
        return -ENOMEM;
    method->frame = (struct frame){.describe = describe, .owner = methods, .key = id};
    method->traits = traits;
    method->body = body;
    body = (struct method_body){0};
    method->name = frame_name_keep(&methods->scratch, &methods->storage);

    if (code->is_collectible) {
        methods->freeable_count++;
        terms.witness = method;
        terms.listed_generation = listed_names_generation(methods->listed, method->body.start);
        terms.since = now(methods);
        method->lease = take_lease(methods, &terms, code->section_start);
        if (!method->lease)
            return -ENOMEM;
    }
    *ret_method = method;
    return range_index_add(&methods->index, method->body.start, method->body.size, id);
}

struct look_ahead {
    struct jit_methods *methods;
    unsigned visited, read;
};

static bool read_one_ahead(void *context, const struct clr_code *code)
{
    struct look_ahead *ahead = context;
    struct jit_method *method;
    if (!hash_map_pointer(&ahead->methods->lease_by_heap, code->section_start)) {
        (void)jit_methods_read(ahead->methods, code, code->method_start, &method);
        ahead->read++;
    }
    return ++ahead->visited < MAX_VISITED_AHEAD && ahead->read < MAX_READ_AHEAD;
}

void jit_methods_read_ahead(struct jit_methods *methods, struct clr_code_map *code_map)
{
    struct look_ahead ahead = {.methods = methods};
    clr_code_map_visit_freeable(code_map, read_one_ahead, &ahead);
}

struct frame *jit_methods_settle(struct jit_methods *methods, struct jit_method *method, uint64_t address,
                                 uint64_t time)
{
    const struct jit_lease *lease = method ? method->lease : NULL;
    if (lease && time >= lease->since && time <= lease->until)
        return &method->frame;

    /* A map stops in silence when its disk is full. It counts only with proof that it was still being written: a later
     * entry, or that it agrees with what memory holds now. */
    const struct name_owner owner = listed_names_owner(methods->listed, address, time);
    if (owner.entry && owner.is_superseded)
        return listed_names_entry_frame(methods->listed, owner.entry);
    if (lease && !lease->has_ended && is_listed_as(method, owner.entry))
        return &method->frame;

    methods->last_unsettled_time = time;
    methods->unsettled_frame.describe = describe_unsettled;
    return &methods->unsettled_frame;
}

void jit_methods_done(struct jit_methods *methods)
{
    ARRAY_FOREACH(method, &methods->methods)
        method_body_done(&(*method)->body);
    ARRAY_DONE(&methods->methods);
    range_index_done(&methods->index);
    hash_map_done(&methods->lease_by_heap);
    arena_done(&methods->storage);
    allowance_done(&methods->allowance);
    frame_name_done(&methods->scratch);
    *methods = (struct jit_methods){
        .assemblies = methods->assemblies, .listed = methods->listed, .has_seen_reuse = methods->has_seen_reuse};
}
