#include "symbolizer/heap/heap_motion.h"

#define SEARCHED_ENTRIES 64
#define KNOWN_VERSION 2
#define GENERATION_COUNT 5
#define OLDEST_GENERATION 2

/* The start of the runtime's GcDacVars, which only grows at its end within a major version. */
struct collector_variables {
    uint8_t major_version;
    uint64_t generation_size, generation_count;
    uint64_t unused_before[4];
    uint64_t oldest_generation; /* this and the rest are addresses */
    uint64_t unused_between[16];
    uint64_t invalid_count;
};

static bool are_variables(const struct target *target, uint64_t address, struct collector_variables *ret_variables)
{
    uint32_t oldest;
    return address && target_read(target, address, ret_variables, sizeof(*ret_variables)) == 0 &&
           ret_variables->major_version == KNOWN_VERSION && ret_variables->generation_count == GENERATION_COUNT &&
           target_read(target, ret_variables->oldest_generation, &oldest, sizeof(oldest)) == 0 &&
           oldest == OLDEST_GENERATION;
}

/* The entries of the debugger's table move from patch to patch, so the right one is told by what it leads to. */
uint64_t heap_motion_find_count(const struct clr_runtime *runtime, const struct target *target)
{
    uint64_t table[SEARCHED_ENTRIES];
    if (target_read(target, runtime->load_bias + runtime->file.dac_table, table, sizeof(table)) < 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        struct collector_variables variables;
        if (are_variables(target, target_follow(target, table[i], 0), &variables))
            return variables.invalid_count;
    }
    return 0;
}
