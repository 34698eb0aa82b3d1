#include "symbolizer/clr/code_census.h"

#include "base/hash_map.h"
#include "symbolizer/clr/code_map.h"

#define MAX_CODE_BYTES ((uint64_t)4 << 30)
#define WINDOW_BYTES (64 * KIB)

struct heap {
    struct nibble_map nibbles;
    uint64_t used_end;
    bool is_collectible;
};

struct count {
    const struct clr_runtime *runtime;
    struct code_census census;
    ARRAY(struct heap) heaps;
    struct hash_map seen_heaps;
    uint64_t code_bytes;

    /* While the stubs of a heap are read: a copy of a part of it, and the block that has been entered last. */
    uint64_t window_start;
    struct cursor window;
    uint8_t window_bytes[WINDOW_BYTES];
    uint64_t block_start;
};

static void count_done(struct count *count)
{
    ARRAY_DONE(&count->heaps);
    hash_map_done(&count->seen_heaps);
}

static int note_section(void *context, const struct clr_section *section)
{
    struct count *count = context;
    /* Each collectible assembly has stubs of its own. Dynamic methods have only a heap. */
    const unsigned counting = count->runtime->layout.call_counting_kind;
    count->census.has_collectible_assembly =
        section->kind == CLR_CODE_STUB && section->is_collectible && (!counting || section->stub_kind != counting);
    if (section->kind != CLR_CODE_METHOD || hash_map_number(&count->seen_heaps, section->heap))
        return count->census.has_collectible_assembly;

    const uint64_t used_end =
        target_follow(count->runtime->target, section->heap, count->runtime->layout.heap_used_end);
    if (used_end < section->nibbles.base || used_end > section->end ||
        used_end - section->nibbles.base > MAX_CODE_BYTES - count->code_bytes)
        return -EBADMSG;
    count->code_bytes += used_end - section->nibbles.base;
    if (hash_map_set_number(&count->seen_heaps, section->heap, 1) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(&count->heaps, (struct heap){section->nibbles, used_end, section->is_collectible});
}

static int count_method(void *method_count, uint64_t start)
{
    (void)start;
    ++*(uint64_t *)method_count;
    return 0;
}

/* Addresses only rise, so one read serves hundreds of methods. */
static struct cursor read_code(struct count *count, uint64_t address, size_t size)
{
    if (address < count->window_start || address + size > count->window_start + count->window.left) {
        count->window_start = address;
        count->window = target_read_up_to(count->runtime->target, address, count->window_bytes, WINDOW_BYTES);
    }
    struct cursor in = cursor_at(count->window, address - count->window_start);
    return cursor_split(&in, size);
}

/* A block is filled with stubs one by one, long after it was made, so its bytes count and not only its place. */
static int leave_block(struct count *count, uint64_t end)
{
    if (!count->block_start || end <= count->block_start)
        return 0;
    const struct cursor stubs = read_code(count, count->block_start, MIN(end - count->block_start, WINDOW_BYTES));
    if (stubs.failed)
        return -EFAULT;
    count->census.stub_hash = hash_bytes(stubs.at, stubs.left, count->census.stub_hash + count->block_start);
    return 0;
}

static int enter_block(void *context, uint64_t start)
{
    struct count *count = context;
    const int result = leave_block(count, start - sizeof(uint64_t));
    struct cursor header = read_code(count, start - sizeof(uint64_t), sizeof(uint64_t));
    count->block_start = cursor_u64(&header) <= CLR_LAST_STUB_KIND ? start : 0;
    return header.failed ? -EFAULT : result;
}

static int hash_stubs(struct count *count, const struct heap *heap)
{
    count->block_start = 0;
    const int result = nibble_map_visit(count->runtime->target, heap->nibbles, heap->used_end, enter_block, count);
    return result < 0 ? result : leave_block(count, heap->used_end);
}

int code_census_take(struct clr_runtime *runtime, uint64_t most_for_stubs, struct code_census *ret_census)
{
    AUTO(count_done) struct count count = {.runtime = runtime};
    struct code_census *census = &count.census;
    int result = clr_code_map_visit_sections(runtime, note_section, &count);
    ARRAY_FOREACH(heap, &count.heaps)
        if (result == 0)
            result =
                nibble_map_visit(runtime->target, heap->nibbles, heap->used_end, count_method, &census->method_count);
    ARRAY_FOREACH(heap, &count.heaps)
        if (result == 0 && census->method_count <= most_for_stubs && !heap->is_collectible)
            result = hash_stubs(&count, heap);
    if (result < 0)
        return result;
    *ret_census = *census;
    return 0;
}
