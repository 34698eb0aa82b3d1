/* Keeps what a session holds in proportion to what is alive, and within its memory budget. Frames point into processes
 * and files, so the samples so far are named before anything is let go. */
#pragma once

#include "userspace/session/intake.h"

/* Set the first three, and leave the rest zero. */
struct upkeep {
    struct roster *roster;
    struct intake *intake;
    bool is_daemon;
    uint64_t budget;                         /* in bytes; 0 for none */
    uint64_t budgeted_bytes;                 /* that count towards it */
    uint64_t let_go_count, lost_names_count; /* of processes, for want of memory */
    uint64_t forget_at;                      /* files are let go once no sample from before then can come; or 0 */
    uint64_t least_since_sweep;              /* that all allowances have used together */
    uint64_t next_retry, next_sum;
    int error; /* of naming samples early */
};

void upkeep_set_budget(struct upkeep *upkeep, uint64_t bytes);
/* For each step of the loop. Lets go of ended processes and unmapped files if they have piled up, and tries again what
 * has failed for lack of descriptors. It may free subjects. */
void upkeep_advance(struct upkeep *upkeep);
/* The same, however few there are, and with a new look at what the processes have unmapped. */
void upkeep_end_window(struct upkeep *upkeep);
/* Lets go of the processes that cost most until the rest fit the budget. It frees no subject. */
void upkeep_limit_memory(struct upkeep *upkeep);
