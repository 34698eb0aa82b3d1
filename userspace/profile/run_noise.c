#include "userspace/profile/run_noise.h"

#include <math.h>

#include "userspace/profile/method_totals.h"

/* Of one figure over the runs of a side. */
struct moments {
    double sum, squares;
};

static void add(struct moments *moments, double value)
{
    moments->sum += value;
    moments->squares += value * value;
}

/* Student's t that is passed by chance once in a hundred times. */
static double quantile(size_t freedom)
{
    static const double table[] = {63.7, 9.92, 5.84, 4.60, 4.03, 3.71, 3.50, 3.36, 3.25, 3.17};
    return freedom <= COUNT_OF(table) ? table[freedom - 1] : 3;
}

/* What brings one run to the size of the later side. */
static double find_factor(const struct exhibit *exhibit, const struct exhibit *run, size_t after_count)
{
    const struct exhibit_column *after = &exhibit->sides[SIDE_AFTER];
    const struct profile *shown = run->stacks;
    if (exhibit->scale == SCALE_TOTAL)
        return (double)after->whole / (double)MAX(run->sides[SIDE_AFTER].whole, 1);
    const double rate =
        shown->period && after->shown->period ? (double)shown->period / (double)after->shown->period : 1;
    return rate * (exhibit->scale == SCALE_TIME ? (double)after->length / (double)MAX(shown->end - shown->start, 1)
                                                : (double)after_count);
}

/* `all` has two for each function of the exhibit, self and total, and then one for the whole. */
static int add_run(const struct exhibit *exhibit, const struct hash_map *by_name, const struct profile *shown,
                   size_t after_count, struct moments *all)
{
    AUTO(exhibit_done) struct exhibit run = {0};
    AUTO(method_totals_done) struct method_totals totals = {0};
    if (exhibit_init(&run, shown) < 0 || method_totals_init(&totals, &run, SIDE_AFTER) < 0)
        return -ENOMEM;
    const double factor = find_factor(exhibit, &run, after_count);
    for (uint32_t id = 0; id < shown->functions.count; id++) {
        const char *name = profile_function_name(shown, id);
        const uint64_t found = hash_map_number(by_name, hash_bytes(name, strlen(name), 0));
        if (found) {
            add(&all[2 * (found - 1)], totals.functions[id].self * factor);
            add(&all[2 * (found - 1) + 1], totals.functions[id].total * factor);
        }
    }
    add(&all[2 * exhibit->stacks->functions.count], (double)run.sides[SIDE_AFTER].total * factor);
    return 0;
}

int run_noise_measure(struct exhibit *exhibit, const struct runs *runs)
{
    const size_t freedom = runs->counts[0] + runs->counts[1] - 2;
    const size_t count = 2 * exhibit->stacks->functions.count + 1;
    AUTO(hash_map_done) struct hash_map by_name = {0};
    AUTO_FREE struct moments *all = calloc(2 * count, sizeof(*all));
    exhibit->margins = calloc(count, sizeof(*exhibit->margins));
    int result = all && exhibit->margins ? 0 : -ENOMEM;
    for (uint32_t id = 0; id < exhibit->stacks->functions.count && result == 0; id++) {
        const char *name = profile_function_name(exhibit->stacks, id);
        result = hash_map_set_number(&by_name, hash_bytes(name, strlen(name), 0), id + 1);
    }
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; i < runs->counts[side] && result == 0; i++)
            result = add_run(exhibit, &by_name, &runs->shown[side][i], runs->counts[SIDE_AFTER], all + side * count);
    for (size_t i = 0; i < count && result == 0; i++) {
        double deviations = 0;
        for (size_t side = 0; side < 2; side++) {
            const struct moments *moments = &all[side * count + i];
            deviations += fmax(0, moments->squares - moments->sum * moments->sum / (double)runs->counts[side]);
        }
        exhibit->margins[i] = quantile(freedom) * sqrt(deviations / (double)freedom *
                                                       (1 / (double)runs->counts[0] + 1 / (double)runs->counts[1]));
    }
    return result;
}
