#include "userspace/awaits/await_model.h"

#include "base/clock.h"
#include "symbolizer/heap/heap_motion.h"
#include "userspace/awaits/route_text.h"

#define FIRST_INTERVAL SECONDS(1)
#define PATIENT_INTERVAL SECONDS(15)
#define LONGEST_INTERVAL SECONDS(60)
#define DOUBT_INTERVAL SECONDS(120)
#define SETTLED_INTERVAL SECONDS(600)
#define SHORTEST_SLICE MILLISECONDS(4)
#define LONGEST_SLICE MILLISECONDS(25)
#define REST_PER_WORK 20 /* so that scans take at most a twentieth of a core */
#define MAX_MISSES 16384
#define MISSES_FOR_SCAN 5 /* in a row */

int await_model_new(const struct live_process *process, struct process_model *model, struct sampler *sampler,
                    struct await_model **ret_awaits)
{
    struct await_model *awaits = calloc(1, sizeof(*awaits));
    if (!awaits)
        return -ENOMEM;
    awaits->process = process;
    awaits->model = model;
    awaits->sampler = sampler;
    awaits->target = live_process_target(process); /* what is read of the heap stays out of a capture */
    awaits->types.reader = (struct type_reader){&awaits->target, &model->runtime.layout, &model->assemblies};
    awaits->types.process.wants_names = !sampler;
    awaits->scan_interval = FIRST_INTERVAL;
    awaits->next_scan = clock_now() + FIRST_INTERVAL;
    *ret_awaits = awaits;
    return 0;
}

void await_model_be_patient(struct await_model *awaits)
{
    awaits->is_patient = true;
    awaits->scan_interval = PATIENT_INTERVAL;
    awaits->next_scan = clock_now() + PATIENT_INTERVAL;
}

void await_model_end(struct await_model *awaits)
{
    struct sampler *sampler = TAKE(awaits->sampler);
    if (!sampler)
        return;
    (void)sampler_set_chased(sampler, awaits->process->pid, NULL);
    HASH_MAP_FOREACH(slot, &awaits->types.by_address)
        if (link_types_find(&awaits->types, slot->key))
            (void)sampler_set_link_type(sampler, awaits->process->pid, slot->key, NULL);
}

void await_model_free(struct await_model *awaits)
{
    if (!awaits)
        return;
    await_model_end(awaits);
    link_types_done(&awaits->types);
    type_scan_done(&awaits->scan);
    hash_map_done(&awaits->misses);
    hash_map_done(&awaits->misses_to_go);
    for (size_t i = 0; i < COUNT_OF(awaits->endpoints); i++)
        text_done(&awaits->endpoints[i]);
    free(awaits);
}

size_t await_model_bytes(const struct await_model *awaits)
{
    const struct link_types *types = &awaits->types;
    return sizeof(*awaits) + types->allowance.used + hash_map_bytes(&types->role_by_definition) +
           hash_map_bytes(&types->role_by_parent) + hash_map_bytes(&types->is_wanted_module) +
           hash_map_bytes(&awaits->scan.full_pages) + hash_map_bytes(&awaits->scan.filled_pages) +
           hash_map_bytes(&awaits->misses) + hash_map_bytes(&awaits->misses_to_go);
}

const char *await_model_obstacle(const struct await_model *awaits)
{
    const struct process_model *model = awaits->model;
    if (!model->runtime_module)
        return model->aot_module ? "Native AOT does not describe its fields" : "it has no .NET runtime";
    if (!clr_runtime_is_trusted(&model->runtime))
        return "the structures of this runtime are not known";
    if (!model->runtime.layout.has_readable_heap)
        return "that takes .NET 8 or later";
    return awaits->scan_error == -EACCES || awaits->scan_error == -EPERM ? "its /proc/PID/pagemap cannot be read"
                                                                         : NULL;
}

/* Types go first, as the process's filter leads to them. */
static void tell_sampler(struct await_model *awaits)
{
    struct link_types *types = &awaits->types;
    const pid_t pid = awaits->process->pid;
    for (size_t i = 0; awaits->sampler && i < types->changed.count; i++) {
        const struct known_link *known = link_types_find(types, types->changed.items[i]);
        (void)sampler_set_link_type(awaits->sampler, pid, types->changed.items[i], known ? &known->type : NULL);
    }
    if (awaits->sampler && types->has_process_changed && types->process.task_next)
        (void)sampler_set_chased(awaits->sampler, pid, &types->process);
    types->changed.count = 0;
    types->has_process_changed = false;
}

static bool read_heap_range(struct await_model *awaits)
{
    struct chased_process *process = &awaits->types.process;
    uint64_t start;
    uint64_t end;
    if (!heap_range_read(&awaits->model->runtime, &awaits->target, &awaits->heap_variables, &start, &end))
        return false;
    awaits->types.has_process_changed |= start != process->heap_start || end - start != process->heap_size;
    process->heap_start = start;
    process->heap_size = end - start;
    if (!process->moving_count) {
        process->moving_count = heap_motion_find_count(&awaits->model->runtime, &awaits->target);
        awaits->types.has_process_changed |= process->moving_count != 0;
    }
    return true;
}

bool await_model_learn(struct await_model *awaits, uint64_t deadline)
{
    process_model_check_runtime(awaits->model);
    if (await_model_obstacle(awaits) || !awaits->model->runtime.code_root || !read_heap_range(awaits))
        return false;
    const int result = type_scan_run(&awaits->scan, awaits->process, awaits->model, &awaits->types, deadline);
    awaits->scan_error = MIN(result, 0);
    tell_sampler(awaits);
    return result > 0;
}

void await_model_advance(struct await_model *awaits, uint64_t wanted_end)
{
    const uint64_t start = clock_now();
    if (!awaits->has_samples || start < awaits->next_scan)
        return;
    /* The memory of an assembly that is unloaded is used again. */
    if (awaits->types.has_collectible && awaits->scan_interval == LONGEST_INTERVAL &&
        awaits->scan.left.ranges.count == 0 && start > awaits->earliest_scan + LONGEST_INTERVAL / 2)
        type_scan_done(&awaits->scan);
    if (await_model_learn(awaits, MIN(MAX(wanted_end, start + SHORTEST_SLICE), start + LONGEST_SLICE))) {
        awaits->earliest_scan = MAX(awaits->earliest_scan, start) + REST_PER_WORK * (clock_now() - start);
        /* A few slices may follow each other at once, which is all that a real process needs. */
        awaits->next_scan = awaits->earliest_scan - MIN(awaits->earliest_scan, REST_PER_WORK * 8 * LONGEST_SLICE);
        return;
    }
    const uint64_t end = clock_now();
    awaits->earliest_scan = end + REST_PER_WORK * (end - start);
    const bool has_settled = awaits->is_patient && !awaits->types.has_collectible && awaits->types_at_last_scan > 0 &&
                             awaits->types.by_address.count == awaits->types_at_last_scan;
    awaits->next_scan = end + (has_settled ? SETTLED_INTERVAL : awaits->scan_interval);
    awaits->types_at_last_scan = awaits->types.by_address.count;
    awaits->scan_interval = MIN(2 * awaits->scan_interval, LONGEST_INTERVAL);
    awaits->has_samples = false;
}

static bool is_new_miss(struct await_model *awaits, uint64_t key)
{
    return awaits->misses.count < MAX_MISSES && !hash_map_number(&awaits->misses, key) &&
           hash_map_set_number(&awaits->misses, key, true) == 0;
}

/* A few chases fail by chance. Once a method's box has been found, any other miss could only be of another
 * instantiation, so it takes several in a row to bring a scan forward, and a patient model is in no hurry at all. */
void await_model_note_resumed(struct await_model *awaits, uint64_t key, bool has_box)
{
    struct hash_map *misses_to_go = &awaits->misses_to_go;
    const uint64_t to_go = hash_map_number(misses_to_go, key);
    if (has_box) {
        if (to_go || misses_to_go->count < MAX_MISSES)
            (void)hash_map_set_number(misses_to_go, key, awaits->is_patient ? UINT64_MAX : MISSES_FOR_SCAN);
        return;
    }
    if (to_go > 1)
        (void)hash_map_set_number(misses_to_go, key, to_go - 1);
    const bool is_urgent = to_go <= 1 && is_new_miss(awaits, key);
    awaits->next_scan = MIN(awaits->next_scan, is_urgent ? awaits->earliest_scan : clock_now() + DOUBT_INTERVAL);
}

/* A chain ends at any object that is not a link, such as a callback's closure. Gives whether it was one after all. */
static bool has_ended_early(struct await_model *awaits, uint64_t type)
{
    if (type && !hash_map_pointer(&awaits->types.by_address, type) && is_new_miss(awaits, type) &&
        link_types_learn(&awaits->types, type, clock_now()))
        tell_sampler(awaits);
    const struct known_link *known = link_types_find(&awaits->types, type);
    return known && known->type.kind <= LINK_LIST;
}

static void read_links(struct await_model *awaits, const struct chain_record *record, uint64_t time)
{
    struct sample_chain *chain = &awaits->chain;
    for (uint32_t i = 0; i < MIN(record->link_count, CHAIN_MAX_LINKS); i++) {
        const uint64_t link = record->links[i];
        if (link & CHAIN_LINK_IS_CODE) {
            awaits->links[chain->link_count++] = (struct chain_link){.address = link & ~CHAIN_LINK_IS_CODE};
            continue;
        }
        const struct known_link *known = link_types_find(&awaits->types, link);
        if (!known || !known->machine ||
            (known->is_collectible && !link_types_confirm(&awaits->types, link, time, clock_now()))) {
            *chain = (struct sample_chain){.links = awaits->links};
            tell_sampler(awaits);
            return;
        }
        awaits->links[chain->link_count++] = (struct chain_link){.machine = known->machine};
    }
}

/* The chase copies names only for a process that needs them, so the first samples that do have no endpoint. */
static const char *read_endpoint(struct await_model *awaits, const struct route_record *route, struct text *text)
{
    const char *endpoint = route_text_of_endpoint(route, text);
    if (!endpoint || route->name_length <= CHAIN_ROUTE_CHARACTERS || !route_text_is_shared(endpoint))
        return endpoint;
    awaits->types.has_process_changed |= !awaits->types.process.wants_names;
    awaits->types.process.wants_names = true;
    tell_sampler(awaits);
    return NULL;
}

const struct sample_chain *await_model_read_chain(struct await_model *awaits, const struct chain_record *record,
                                                  uint64_t time)
{
    if (await_model_obstacle(awaits))
        return NULL;
    awaits->has_samples = true;

    struct sample_chain *chain = &awaits->chain;
    *chain = (struct sample_chain){
        .root = record->root,
        .root_word = record->root_word,
        .links = awaits->links,
        .is_cut = has_ended_early(awaits, record->unknown_type) || record->is_cut,
    };
    read_links(awaits, record, time);
    chain->was_heap_moving = record->was_heap_moving;
    chain->stack_connection = record->stack_connection;
    chain->scanned_to = record->scanned_to;
    chain->rival_slot = record->rival_slot;
    for (size_t source = 0; source < ROUTE_SOURCE_COUNT; source++) {
        const size_t place = record->route_places[source] - (size_t)1;
        if (place == source)
            chain->endpoints[source] = read_endpoint(awaits, &record->routes[source], &awaits->endpoints[source]);
        else if (place < source)
            chain->endpoints[source] = chain->endpoints[place];
    }
    if (record->has_ids && route_text_of_id(record->trace, CHAIN_TRACE_CHARACTERS, awaits->trace) &&
        route_text_of_id(record->span, CHAIN_SPAN_CHARACTERS, awaits->span)) {
        chain->trace = awaits->trace;
        chain->span = awaits->span;
    }
    return chain;
}
