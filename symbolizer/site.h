/* Works out, for one pc of a process, what kind of code it is in, its frame, and its unwind rule. */
#pragma once

#include "symbolizer/process_model.h"
#include "symbolizer/unwind/walker.h"

enum site_life {
    SITE_LASTING,     /* until its file is unmapped */
    SITE_PROVISIONAL, /* until a new mapping or listed name may tell more */
    SITE_FREEABLE,    /* in a dynamic or collectible method: its frame is settled for each sample */
};

struct site {
    enum site_life life;
    uint32_t knowledge;
    struct unwind_site unwind;
    struct jit_method *method; /* of a freeable site, if one is known */
};

/* False if the pc is not in executable code. */
bool site_find(struct process_model *model, const struct thread_state *thread, uint64_t pc, bool is_interrupted,
               struct site *ret_site);
