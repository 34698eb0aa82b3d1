#include "symbolizer/clr/code_map.h"

#include "base/macros.h"
#include "symbolizer/clr/nibble_map.h"

enum {
    FLAG_COLLECTIBLE = 1,
    FLAG_CODE_HEAP = 2,
    FLAG_RANGE_LIST = 4,
    FLAG_INTERPRETED = 8,

    MAP_LEVELS = 5,
    MAP_FAN_OUT = 256,
    MAP_LEAF_SHIFT = 17,

    /* Limits, each far above any real process. */
    MAX_LISTED_SECTIONS = 16384,
    MAX_FRAGMENTS_PER_LEAF = 64,
    MAX_SCAN_READS = 200000,
    MAX_VISITED_HEAP_BYTES = 1 << 20,
};

struct fragment {
    uint64_t next, start, end, section;
};

/* Bit 0 of a pointer in the map is a flag. */
static uint64_t untagged(uint64_t pointer)
{
    return pointer & ~(uint64_t)1;
}

static int find_in_map(const struct clr_runtime *runtime, uint64_t address, uint64_t *ret_section)
{
    uint64_t node = runtime->code_root;
    for (int level = MAP_LEVELS - 1; level >= 0 && node; level--) {
        const uint64_t index = address >> (MAP_LEAF_SHIFT + 8 * level) & (MAP_FAN_OUT - 1);
        if (target_read(runtime->target, node + 8 * index, &node, sizeof(node)) < 0)
            return -EFAULT;
        node = untagged(node);
    }
    for (unsigned count = 0; node; count++) {
        struct fragment fragment;
        if (count == MAX_FRAGMENTS_PER_LEAF)
            return -EBADMSG;
        if (target_read(runtime->target, node, &fragment, sizeof(fragment)) < 0)
            return -EFAULT;
        if (address >= fragment.start && address < fragment.end) {
            *ret_section = fragment.section;
            return 0;
        }
        node = untagged(fragment.next);
    }
    return -ENOENT;
}

static int find_in_list(const struct clr_runtime *runtime, uint64_t address, uint64_t *ret_section)
{
    uint64_t section;
    if (target_read(runtime->target, runtime->code_root, &section, sizeof(section)) < 0)
        return -EFAULT;
    /* The list runs from high addresses to low ones, which few cycles could keep up. A composite image is in it once
     * for each component. */
    uint64_t previous_start = UINT64_MAX;
    for (unsigned count = 0; section; count++) {
        uint8_t bytes[64];
        const struct cursor in = target_read_up_to(runtime->target, section, bytes, sizeof(bytes));
        const uint64_t start = cursor_field(in, 0, 8);
        if (in.failed)
            return -EFAULT;
        if (start > previous_start || count == MAX_LISTED_SECTIONS)
            return -EBADMSG;
        if (address >= start) {
            *ret_section = section;
            return address < cursor_field(in, 8, 8) ? 0 : -ENOENT;
        }
        previous_start = start;
        section = cursor_field(in, runtime->layout.section_next, 8);
    }
    return -ENOENT;
}

static int read_section(const struct clr_runtime *runtime, uint64_t address, struct clr_section *ret_section)
{
    const struct clr_layout *layout = &runtime->layout;
    const struct target *target = runtime->target;
    uint8_t bytes[128];
    const struct cursor in = target_read_up_to(target, address, bytes, sizeof(bytes));
    if (in.failed)
        return -EFAULT;
    const uint64_t flags = cursor_field(in, layout->section_flags, 4);
    struct clr_section section = {
        .start = cursor_field(in, 0, 8), .end = cursor_field(in, 8, 8), .is_collectible = flags & FLAG_COLLECTIBLE};

    if (flags & FLAG_INTERPRETED) {
        section.kind = CLR_CODE_NONE;
    } else if (flags & FLAG_CODE_HEAP) {
        const uint64_t heap = cursor_field(in, layout->section_heap, 8);
        section.kind = CLR_CODE_METHOD;
        section.heap = heap;
        section.nibbles.base = target_follow(target, heap, layout->heap_map_base);
        section.nibbles.words = target_follow(target, heap, layout->heap_nibble_map);
        if (!section.nibbles.base || !section.nibbles.words)
            return -EBADMSG;
    } else if (flags & FLAG_RANGE_LIST && !layout->has_section_list) {
        const uint64_t range_list = cursor_field(in, layout->section_range_list, 8);
        section.kind = CLR_CODE_STUB;
        if (runtime->is_known_version || clr_runtime_is_trusted(runtime))
            section.stub_kind = (uint32_t)target_follow(target, range_list, layout->range_list_kind);
    } else {
        section.kind = CLR_CODE_PRECOMPILED;
    }
    *ret_section = section;
    return 0;
}

static int find_section(struct clr_code_map *map, uint64_t address, struct clr_section *ret_section)
{
    ARRAY_FOREACH(section, &map->lasting_sections) {
        if (address >= section->start && address < section->end) {
            *ret_section = *section;
            return 0;
        }
    }
    if (!clr_runtime_code_root(map->runtime))
        return -EFAULT;

    uint64_t found = 0;
    int result = map->runtime->layout.has_section_list ? find_in_list(map->runtime, address, &found)
                                                       : find_in_map(map->runtime, address, &found);
    if (result == 0)
        result = read_section(map->runtime, found, ret_section);
    if (result < 0)
        return result;
    if (address < ret_section->start || address >= ret_section->end)
        return -EBADMSG;
    if (!ret_section->is_collectible && map->lasting_sections.count < MAX_LISTED_SECTIONS)
        (void)ARRAY_PUSH(&map->lasting_sections, *ret_section);
    return 0;
}

static int find_in_heap(const struct target *target, const struct clr_section *section, uint64_t address,
                        struct clr_code *code)
{
    uint64_t header;
    const int result = nibble_map_find_start(target, section->nibbles, address, &code->method_start);
    if (result == -ENOENT) {
        code->kind = CLR_CODE_NONE;
        return 0;
    }
    if (result < 0 || target_read(target, code->method_start - sizeof(header), &header, sizeof(header)) < 0)
        return -EFAULT;
    if (header <= CLR_LAST_STUB_KIND) {
        code->kind = CLR_CODE_STUB;
        code->stub_kind = (unsigned)header;
    }
    return 0;
}

int clr_code_map_find(struct clr_code_map *map, uint64_t address, struct clr_code *ret_code)
{
    struct clr_section section = {.kind = CLR_CODE_NONE};
    const int result = find_section(map, address, &section);
    if (result < 0 && result != -ENOENT)
        return result;
    *ret_code = (struct clr_code){
        .kind = section.kind,
        .is_collectible = section.is_collectible,
        .section_start = section.start,
        .section_end = section.end,
        .stub_kind = section.stub_kind,
    };
    return section.kind == CLR_CODE_METHOD ? find_in_heap(map->runtime->target, &section, address, ret_code) : 0;
}

struct scan {
    const struct clr_runtime *runtime;
    clr_section_visitor_fn *visit;
    void *context;
    unsigned reads;
    uint64_t last_section;         /* a section has a fragment for every 128 KB */
    uint64_t last_start, last_end; /* of its code */
};

static int scan_read(struct scan *scan, uint64_t address, void *buffer, size_t size)
{
    return ++scan->reads > MAX_SCAN_READS ? -EBADMSG : target_read(scan->runtime->target, address, buffer, size);
}

static int scan_section(struct scan *scan, uint64_t address)
{
    if (address == scan->last_section)
        return 0;
    scan->last_section = address;
    struct clr_section section;
    const int result = read_section(scan->runtime, address, &section);
    if (result < 0)
        return result;
    scan->last_start = section.start;
    scan->last_end = section.end;
    return scan->visit(scan->context, &section);
}

static int scan_fragments(struct scan *scan, uint64_t first)
{
    struct fragment fragment = {.next = first};
    int result = 0;
    while (untagged(fragment.next) && result == 0) {
        result = scan_read(scan, untagged(fragment.next), &fragment, sizeof(fragment));
        if (result == 0)
            result = scan_section(scan, fragment.section);
    }
    return result;
}

/* `node` covers the addresses from `base` on. */
// NOLINTNEXTLINE(misc-no-recursion): five deep
static int scan_level(struct scan *scan, uint64_t node, uint64_t base, int levels_left)
{
    if (levels_left == 0)
        return scan_fragments(scan, node);
    uint64_t children[MAP_FAN_OUT];
    int result = scan_read(scan, node, children, sizeof(children));
    const uint64_t span = (uint64_t)1 << (MAP_LEAF_SHIFT + 8 * (levels_left - 1));
    for (uint64_t i = 0, start = base; i < MAP_FAN_OUT && result == 0; i++, start += span) {
        /* Sections do not overlap, so a child that lies inside the last one has no other. */
        const bool is_covered = start >= scan->last_start && start + span <= scan->last_end;
        if (untagged(children[i]) && !is_covered)
            result = scan_level(scan, untagged(children[i]), start, levels_left - 1);
    }
    return result;
}

int clr_code_map_visit_sections(struct clr_runtime *runtime, clr_section_visitor_fn *visit, void *context)
{
    const uint64_t root = clr_runtime_code_root(runtime);
    struct scan scan = {runtime, visit, .context = context};
    if (!root)
        return -EFAULT;
    if (!runtime->layout.has_section_list)
        return scan_level(&scan, root, 0, MAP_LEVELS);

    uint64_t section;
    int result = scan_read(&scan, root, &section, sizeof(section));
    while (result == 0 && section) {
        result = scan_section(&scan, section);
        if (result == 0)
            result = scan_read(&scan, section + runtime->layout.section_next, &section, sizeof(section));
    }
    return result;
}

struct freeable_visit {
    const struct target *target;
    clr_method_visitor_fn *visit;
    void *context;
    struct clr_code code;
};

static int visit_freeable_method(void *context, uint64_t start)
{
    struct freeable_visit *visit = context;
    visit->code.method_start = start;
    return !visit->visit(visit->context, &visit->code);
}

static int visit_freeable_heap(void *context, const struct clr_section *section)
{
    struct freeable_visit *visit = context;
    if (section->kind != CLR_CODE_METHOD || !section->is_collectible)
        return 0;
    visit->code = (struct clr_code){.kind = CLR_CODE_METHOD, .is_collectible = true, .section_start = section->start};
    return nibble_map_visit(visit->target, section->nibbles,
                            MIN(section->end, section->nibbles.base + MAX_VISITED_HEAP_BYTES), visit_freeable_method,
                            visit);
}

void clr_code_map_visit_freeable(struct clr_code_map *map, clr_method_visitor_fn *visit, void *context)
{
    struct freeable_visit freeable = {map->runtime->target, visit, .context = context};
    (void)clr_code_map_visit_sections(map->runtime, visit_freeable_heap, &freeable);
}

void clr_code_map_done(struct clr_code_map *map)
{
    ARRAY_DONE(&map->lasting_sections);
}
