#include "symbolizer/heap/heap_range.h"

#define SEARCHED_ENTRIES 64
#define MIN_HEAP_BYTES (2 * MIB)
#define HEAP_ALIGNMENT (4 * KIB)

static bool read_range(const struct target *target, struct heap_range_variables variables, uint64_t *ret_start,
                       uint64_t *ret_end)
{
    const uint64_t start = target_follow(target, variables.lowest, 0);
    const uint64_t end = start && start % HEAP_ALIGNMENT == 0 ? target_follow(target, variables.highest, 0) : 0;
    if (end % HEAP_ALIGNMENT != 0 || end <= start || end - start < MIN_HEAP_BYTES || end >> 56)
        return false;
    *ret_start = start;
    *ret_end = end;
    return true;
}

/* Before .NET 11 they are neighbours in the debugger's table, whose entries move from patch to patch. No other two
 * there hold the bounds of so many whole pages. */
bool heap_range_read(const struct clr_runtime *runtime, const struct target *target,
                     struct heap_range_variables *variables, uint64_t *ret_start, uint64_t *ret_end)
{
    if (!variables->lowest)
        *variables = (struct heap_range_variables){runtime->globals[CLR_GLOBAL_HEAP_LOWEST],
                                                   runtime->globals[CLR_GLOBAL_HEAP_HIGHEST]};
    if (variables->lowest)
        return read_range(target, *variables, ret_start, ret_end);

    uint64_t table[SEARCHED_ENTRIES];
    if (target_read(target, runtime->load_bias + runtime->file.dac_table, table, sizeof(table)) < 0)
        return false;
    for (size_t i = 1; i < COUNT_OF(table); i++) {
        const struct heap_range_variables pair = {table[i - 1], table[i]};
        if (read_range(target, pair, ret_start, ret_end)) {
            *variables = pair;
            return true;
        }
    }
    return false;
}
