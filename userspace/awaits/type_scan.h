/* Finds a process's link types before any sample needs them, by going through the memory in which the runtime makes its
 * types. That memory only fills up, so a later scan reads just the pages that had room. A zeroed scan has not begun. */
#pragma once

#include "symbolizer/process_model.h"
#include "userspace/awaits/link_types.h"
#include "userspace/process/type_memory.h"

struct type_scan {
    struct hash_map full_pages;   /* a bit for each page of a block */
    struct hash_map filled_pages; /* likewise, for those that have no room but need another look */
    struct type_memory left;      /* of the scan that is under way */
};

/* Goes on with the scan that is under way, or begins one. Gives 1 if it has stopped at the deadline, else 0 or a
 * negative errno. */
int type_scan_run(struct type_scan *scan, const struct live_process *process, const struct process_model *model,
                  struct link_types *types, uint64_t deadline);
/* The next scan reads everything again. */
void type_scan_done(struct type_scan *scan);
