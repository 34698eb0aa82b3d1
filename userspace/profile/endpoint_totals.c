#include "userspace/profile/endpoint_totals.h"

#include <math.h>

#define NO_ENDPOINT "[no " LABEL_ENDPOINT "]"

static int find_row(struct endpoint_totals *totals, const char *endpoint, uint32_t *ret_row)
{
    if (string_table_intern(&totals->names, endpoint[0] ? endpoint : NO_ENDPOINT, ret_row) < 0)
        return -ENOMEM;
    const struct endpoint_total row = {.name = string_table_get(&totals->names, *ret_row)};
    return *ret_row > totals->rows.count ? ARRAY_PUSH(&totals->rows, row) : 0;
}

static int add_side(struct endpoint_totals *totals, const struct exhibit_column *column, enum exhibit_side side)
{
    const struct profile *shown = column->shown;
    uint32_t *rows = totals->row_by_labels[side] = calloc(shown->label_sets.sets.count + 1, sizeof(*rows));
    if (!rows)
        return -ENOMEM;
    ARRAY_FOREACH(sample, &shown->samples) {
        uint32_t *row = &rows[sample->labels];
        if (!*row && find_row(totals, profile_label(shown, sample->labels, LABEL_ENDPOINT), row) < 0)
            return -ENOMEM;
        totals->rows.items[*row - 1].weights[side] += (double)profile_weight(shown, sample) * column->factor;
    }
    return 0;
}

int endpoint_totals_init(struct endpoint_totals *totals, const struct exhibit *exhibit)
{
    for (enum exhibit_side side = 0; side < exhibit->side_count; side++)
        if (add_side(totals, &exhibit->sides[side], side) < 0)
            return -ENOMEM;
    if (totals->rows.count == 1 && strcmp(totals->rows.items[0].name, NO_ENDPOINT) == 0)
        totals->rows.count = 0;
    return 0;
}

/* One profile has no earlier side, so its largest change is its largest weight. */
static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct endpoint_total *left = left_pointer;
    const struct endpoint_total *right = right_pointer;
    const double left_change = fabs(left->weights[SIDE_AFTER] - left->weights[SIDE_BEFORE]);
    const double right_change = fabs(right->weights[SIDE_AFTER] - right->weights[SIDE_BEFORE]);
    return left_change != right_change ? COMPARE(right_change, left_change) : strcmp(left->name, right->name);
}

void endpoint_totals_sort(struct endpoint_totals *totals)
{
    ARRAY_SORT(&totals->rows, compare_rows);
}

void endpoint_totals_done(struct endpoint_totals *totals)
{
    ARRAY_DONE(&totals->rows);
    free(totals->row_by_labels[SIDE_AFTER]);
    free(totals->row_by_labels[SIDE_BEFORE]);
    string_table_done(&totals->names);
}
