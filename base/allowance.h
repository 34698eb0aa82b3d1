/* Memory whose size a target decides: what is read of one file, the names of one perf map, the methods of one process.
 * Each such thing may take up to the same limit, whatever the others have taken, so a refusal is always its own doing.
 * For the main thread only. A zeroed allowance is unused. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ALLOWANCE_DEFAULT_LIMIT ((uint64_t)1 << 30)

struct allowance {
    uint64_t used;
};

/* Call it before allocating. False if the bytes would pass the limit. */
bool allowance_take(struct allowance *allowance, uint64_t bytes);
void allowance_give_back(struct allowance *allowance, uint64_t bytes);
void allowance_done(struct allowance *allowance);

void allowance_set_limit(uint64_t bytes);
/* What all allowances use together. */
uint64_t allowance_total(void);
/* Whether they have grown by more than the limit of one since allowance_total() gave `earlier_total`. */
bool allowance_has_surged(uint64_t earlier_total);
/* Grows with each refusal, so a caller can tell that one has happened far below it. */
uint64_t allowance_refusals(void);
