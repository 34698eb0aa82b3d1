#include "symbolizer/skid.h"

#define MAX_JUMP_BYTES (16 * KIB) /* a jump from further away is not seen */

bool skid_blames_predecessor(const struct site_query *query, uint64_t start, uint64_t end)
{
    const uint64_t pc = query->code.pc;
    if (!query->is_timed || pc <= start || pc >= end || query->has_changed ||
        instructions_division_size(query->code.after))
        return false;
    start = pc - MIN(pc - start, MAX_JUMP_BYTES);
    const size_t size = MIN(end, pc + MAX_JUMP_BYTES) - start;
    AUTO_FREE uint8_t *bytes = malloc(size);
    if (!bytes)
        return false;
    const struct region *region = query->region;
    const struct cursor code = region->module && start >= region->start
                                   ? blob_up_to(region->module->bytes, region_file_offset(region, start), size)
                                   : target_read_up_to(query->model->target, start, bytes, size);
    return code.left == size && !instructions_may_jump_to(code, pc - start);
}

bool skid_blames_division(const struct site_query *query, uint64_t start, uint64_t end)
{
    const struct cursor before = query->code.before;
    for (size_t size = 1; query->is_timed && size <= before.left; size++)
        if (instructions_division_size(cursor_at(before, before.left - size)) == size)
            return skid_blames_predecessor(query, start, end) || instructions_division_size(query->code.after);
    return query->is_interrupted && instructions_division_size(query->code.after);
}

struct frame *skid_choose_line(const struct site_query *query, uint64_t start, uint64_t end, struct frame *at_pc,
                               struct frame *before)
{
    return before && before != at_pc && skid_blames_predecessor(query, start, end) ? before : at_pc;
}
