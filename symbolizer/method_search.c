#include "symbolizer/method_search.h"

#include "base/clock.h"
#include "symbolizer/clr/method_desc.h"
#include "symbolizer/components.h"
#include "symbolizer/layout_check.h"

#define LONGEST_REST MILLISECONDS(250)
#define REST_PER_WORK 4
#define SWEEP_INTERVAL SECONDS(1)
#define MAX_SECTIONS 16384
#define MAX_CODE_BYTES ((uint64_t)4 << 30)
#define MAX_COMPONENTS 16384U
#define MAX_FREEABLE_METHODS 4096
#define FUNCTIONS_BETWEEN_CLOCKS 64
#define IMPLEMENTED_AS_ASYNC 0x2000
#define SETTLED UINT64_MAX

/* A heap is filled from the bottom, but two threads may enter their methods in its map in either order. So its newest
 * part, the tail, is read each time, and a sweep now and then reads all of it. */
struct heap {
    uint64_t record, end;
    struct nibble_map nibbles;
    uint64_t tail, next_tail;
    uint64_t looked_at, swept_at; /* the latter is 0 until the first sweep */
};

/* The methods of a composite image can be named only once their assembly is mapped, so it takes several passes. */
struct image {
    struct loaded_assembly loaded;
    uint64_t absent_at;
    uint32_t next_function;
    uint32_t pass;
    uint32_t *component_passes; /* for each component, the pass that has read it, or 0 */
};

struct method_search {
    struct process_model *model;
    struct method_seeker seeker;
    struct clr_runtime runtime;
    struct loaded_assemblies assemblies;
    struct hash_map held_modules; /* which those point into */
    size_t held_assembly_count;
    struct frame_name name;
    struct search_gaps gaps;

    struct hash_map known_sections;
    ARRAY(struct heap) heaps;
    ARRAY(struct image) images;
    uint64_t code_bytes;
    unsigned mapping_count;
    uint64_t mapped_at, listed_at, rests_until, next_listing;

    /* By their start: SETTLED, or for one that could not be read yet, when it was last absent, plus one. */
    struct hash_map bodies;
};

static uint64_t now(const struct method_search *search)
{
    return search->runtime.target->now(search->runtime.target->context);
}

int method_search_new(struct process_model *model, const struct target *target, struct method_seeker seeker,
                      struct method_search **ret_search)
{
    struct method_search *search = malloc(sizeof(*search));
    if (!search)
        return -ENOMEM;
    *search = (struct method_search){model, seeker, model->runtime,
                                     .assemblies = {.runtime = &search->runtime, .space = &model->space}};
    search->runtime.target = target;
    *ret_search = search;
    return 0;
}

void method_search_free(struct method_search *search)
{
    if (!search)
        return;
    ARRAY_FOREACH(image, &search->images)
        free(image->component_passes);
    ARRAY_DONE(&search->images);
    ARRAY_DONE(&search->heaps);
    loaded_assemblies_done(&search->assemblies);
    HASH_MAP_FOREACH(slot, &search->held_modules)
        module_unref(slot->pointer);
    hash_map_done(&search->held_modules);
    hash_map_done(&search->known_sections);
    hash_map_done(&search->bodies);
    frame_name_done(&search->name);
    free(search);
}

/* The model lets go of a file that is unmapped. */
static void hold_modules(struct method_search *search)
{
    if (search->held_assembly_count == search->assemblies.by_base.count)
        return;
    search->held_assembly_count = search->assemblies.by_base.count;
    HASH_MAP_FOREACH(slot, &search->assemblies.by_base) {
        struct module *holder = ((const struct loaded_assembly *)slot->pointer)->holder;
        if (holder && !hash_map_pointer(&search->held_modules, (uintptr_t)holder))
            (void)hash_map_set_pointer(&search->held_modules, (uintptr_t)holder, module_ref(holder));
    }
}

static bool is_wanted(const struct method_search *search)
{
    return search->name.kind == FRAME_MANAGED && search->seeker.is_wanted(search->seeker.context, &search->name);
}

static bool is_runtime_async(const struct assembly *assembly, uint32_t row)
{
    return metadata_cell(&assembly->metadata, TABLE_METHOD_DEF, row, METHOD_DEF_IMPLEMENTATION) & IMPLEMENTED_AS_ASYNC;
}

/* At its first instruction it already has a frame, which it takes over from the code that it replaces. */
static bool is_replacement(const struct method_body *body)
{
    struct managed_function function;
    struct unwind_rule rule;
    const struct unwind_place of_call = unwind_rule_of_call(0).cfa;
    return method_body_find_function(body, body->start, &function) &&
           unwind_info_rule(function.unwind_info, 0, &rule) == 0 &&
           (rule.cfa.base != of_call.base || rule.cfa.offset != of_call.offset);
}

static bool name_jit_method(struct method_search *search, uint64_t header, bool is_collectible,
                            struct method_traits *ret_traits)
{
    const struct clr_runtime *runtime = &search->runtime;
    const uint64_t method_desc = target_follow(runtime->target, header, runtime->layout.header_method_desc);
    frame_name_clear(&search->name);
    return loaded_assemblies_name_method(&search->assemblies, method_desc, is_collectible, &search->name, ret_traits);
}

/* False if it cannot be read, which may be because it is still being written. */
static bool read_jit_body(struct method_search *search, uint64_t start, uint64_t absent_at)
{
    const uint64_t header = target_follow(search->runtime.target, start - sizeof(header), 0);
    struct method_traits traits;
    if (header <= CLR_LAST_STUB_KIND)
        return header != 0;
    if (!name_jit_method(search, header, false, &traits))
        return false;
    if (traits.is_async_thunk || !is_wanted(search))
        return true;

    AUTO(method_body_done) struct method_body body = {0};
    struct method_desc method;
    if (method_body_read(&search->runtime, start, &body) < 0 ||
        method_desc_read(&search->runtime, body.method_desc, &method) < 0)
        return false;
    const struct loaded_assembly *owner =
        method.module ? loaded_assemblies_get(&search->assemblies, method.module) : NULL;
    const bool is_resumed = owner && owner->assembly && is_runtime_async(owner->assembly, method.method_row);
    if (!is_replacement(&body))
        search->seeker.take(search->seeker.context, &(struct found_body){start, absent_at, &search->name, is_resumed});
    return true;
}

struct heap_visit {
    struct method_search *search;
    const struct heap *heap;
};

static int visit_start(void *context, uint64_t start)
{
    const struct heap_visit *visit = context;
    struct method_search *search = visit->search;
    const uint64_t known = hash_map_number(&search->bodies, start);
    if (known == SETTLED)
        return 0;
    const struct heap *heap = visit->heap;
    const uint64_t absent_at = known ? known - 1 : start >= heap->tail ? heap->looked_at : heap->swept_at;
    if (!known) {
        search->gaps.nameless_count++;
        if (search->bodies.count >= JIT_METHODS_MAX || hash_map_set_number(&search->bodies, start, absent_at + 1) < 0)
            return -ENOSPC;
    }
    if (read_jit_body(search, start, absent_at)) {
        search->gaps.nameless_count--;
        hash_map_slot(&search->bodies, start)->number = SETTLED;
    }
    return 0;
}

static void read_heap(struct method_search *search, struct heap *heap, bool must_sweep)
{
    const uint64_t time = now(search);
    const bool sweeps = must_sweep || !heap->swept_at || time - heap->swept_at >= SWEEP_INTERVAL;
    const uint64_t used_end = target_follow(search->runtime.target, heap->record, search->runtime.layout.heap_used_end);
    const struct nibble_map part = nibble_map_from(heap->nibbles, sweeps ? heap->nibbles.base : heap->tail);
    if (used_end < heap->nibbles.base || used_end > heap->end ||
        nibble_map_visit(search->runtime.target, part, used_end, visit_start, &(struct heap_visit){search, heap}) != 0)
        return;
    heap->looked_at = time;
    if (sweeps) {
        heap->swept_at = time;
        heap->tail = heap->next_tail;
        heap->next_tail = used_end;
    }
}

static void begin_pass(struct method_search *search, struct image *image)
{
    struct assembly *assembly = image->loaded.assembly;
    image->pass++;
    for (uint32_t i = 0; image->component_passes && i < r2r_image_component_count(&assembly->code); i++) {
        components_find(search->model, image->loaded.holder, assembly, i);
        if (!image->component_passes[i] && hash_map_pointer(&assembly->components, i)) {
            image->component_passes[i] = image->pass;
            image->next_function = 0;
        }
    }
}

static int add_image(struct method_search *search, const struct clr_section *section)
{
    const struct loaded_assembly *loaded =
        loaded_assemblies_get_image(&search->assemblies, section->start, section->end);
    if (!loaded || !loaded->assembly)
        return -EFAULT;
    struct assembly *assembly = loaded->assembly;
    search->gaps.nameless_count += assembly_count_nameless(assembly); /* which makes the index too */
    if (!assembly->code.owners)
        return 0;
    const uint32_t count = r2r_image_component_count(&assembly->code);
    AUTO_FREE uint32_t *passes = count > 0 && count <= MAX_COMPONENTS ? calloc(count, sizeof(*passes)) : NULL;
    if ((count > 0 && !passes) || ARRAY_RESERVE(&search->images, search->images.count + 1) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(&search->images, (struct image){*loaded, search->listed_at, .component_passes = TAKE(passes)});
}

static int add_heap(struct method_search *search, const struct clr_section *section)
{
    const uint64_t base = section->nibbles.base;
    if (section->end - base > MAX_CODE_BYTES - search->code_bytes)
        return -EBADMSG;
    search->code_bytes += section->end - base;
    return ARRAY_PUSH(&search->heaps, (struct heap){section->heap, section->end, section->nibbles, base, base,
                                                    .looked_at = search->listed_at});
}

static int note_section(void *context, const struct clr_section *section)
{
    struct method_search *search = context;
    if (section->is_collectible || (section->kind != CLR_CODE_METHOD && section->kind != CLR_CODE_PRECOMPILED) ||
        hash_map_number(&search->known_sections, section->start))
        return 0;
    if (search->known_sections.count >= MAX_SECTIONS)
        return -ENOSPC;
    const int result = section->kind == CLR_CODE_METHOD ? add_heap(search, section) : add_image(search, section);
    search->gaps.nameless_count += result < 0;
    return hash_map_set_number(&search->known_sections, section->start, 1);
}

/* The runtime enters a section in its map a moment after it has mapped it, so the rest between two listings grows from
 * the last mapping on. */
static void list_sections(struct method_search *search, bool is_forced)
{
    const uint64_t time = now(search);
    if (search->mapping_count != search->model->mapping_count) {
        search->mapping_count = search->model->mapping_count;
        search->mapped_at = search->next_listing = time;
    }
    if (!is_forced && time < MAX(search->next_listing, search->rests_until))
        return;
    if (!clr_runtime_code_root(&search->runtime)) {
        search->listed_at = time;
        return;
    }
    layout_check_run(&search->runtime, &search->assemblies);
    const size_t image_count = search->images.count;
    if (!clr_runtime_is_trusted(&search->runtime) ||
        clr_code_map_visit_sections(&search->runtime, note_section, search) < 0) {
        search->rests_until = time + (now(search) - time) * REST_PER_WORK;
        return;
    }
    search->rests_until = image_count < search->images.count ? 0 : time + (now(search) - time) * REST_PER_WORK;
    search->next_listing = time + MIN(time - search->mapped_at, LONGEST_REST);
    search->listed_at = time;
    search->gaps.has_read_code_map = true;
}

static void read_function(struct method_search *search, const struct image *image, uint32_t index)
{
    struct assembly *assembly = image->loaded.assembly;
    const enum r2r_role role = assembly->code.owners[index].role;
    if (role != R2R_METHOD && role != R2R_INSTANCE)
        return;
    const uint32_t component = r2r_image_find_component(&assembly->code, index);
    if (image->component_passes && (component == R2R_NO_COMPONENT || image->component_passes[component] != image->pass))
        return;
    struct precompiled_method method;
    frame_name_clear(&search->name);
    if (!assembly_identify(assembly, index, &method) || method.is_async_thunk ||
        !assembly_name_method(method.assembly, method.row, &search->name) || !is_wanted(search))
        return;
    const uint64_t start = image->loaded.base + r2r_image_function(&assembly->code, index).begin;
    search->seeker.take(search->seeker.context,
                        &(struct found_body){start, image->absent_at, &search->name, method.is_async_body});
}

/* Gives whether it has got to the end. */
static bool read_image(struct method_search *search, struct image *image, uint64_t deadline)
{
    const uint32_t count = image->loaded.assembly->code.function_count;
    if (image->pass == 0 || (image->next_function == count && image->component_passes))
        begin_pass(search, image);
    while (image->next_function < count) {
        read_function(search, image, image->next_function++);
        if (image->next_function % FUNCTIONS_BETWEEN_CLOCKS == 0 && now(search) >= deadline)
            return false;
    }
    return true;
}

bool method_search_run(struct method_search *search, uint64_t deadline)
{
    const bool is_thorough = deadline == UINT64_MAX;
    list_sections(search, is_thorough);
    ARRAY_FOREACH(heap, &search->heaps)
        read_heap(search, heap, is_thorough);
    /* The newest first: the program's own assemblies are loaded after the large ones of the framework. */
    bool is_done = true;
    for (size_t i = search->images.count; i-- > 0 && is_done;)
        is_done = read_image(search, &search->images.items[i], deadline);
    hold_modules(search);
    return !is_done;
}

struct freeable_search {
    struct method_search *search;
    unsigned count;
    bool has_found;
};

static bool visit_freeable(void *context, const struct clr_code *code)
{
    struct freeable_search *visit = context;
    const uint64_t header = target_follow(visit->search->runtime.target, code->method_start - sizeof(header), 0);
    struct method_traits traits;
    visit->has_found = name_jit_method(visit->search, header, true, &traits) && is_wanted(visit->search);
    return !visit->has_found && ++visit->count < MAX_FREEABLE_METHODS;
}

bool method_search_wants_freeable(struct method_search *search)
{
    struct freeable_search visit = {.search = search};
    clr_code_map_visit_freeable(&(struct clr_code_map){.runtime = &search->runtime}, visit_freeable, &visit);
    return visit.has_found;
}

struct search_gaps method_search_gaps(const struct method_search *search)
{
    return search->gaps;
}
