/* The question "what is at this pc?", and its answer. site.h asks it of one kind of code after the other. */
#pragma once

#include "symbolizer/process_model.h"
#include "symbolizer/unwind/instructions.h"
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

struct site_query {
    struct process_model *model;
    const struct region *region;
    uint64_t time;
    uint64_t address; /* inside the instruction in question: for a return address, the call before it */
    bool is_interrupted;
    bool is_timed;    /* it is the leaf, and a timer has stopped it there */
    bool is_unmapped; /* by now */
    bool has_changed; /* since the sample, which can be told for its leaf only */
    struct code_window code;
    uint8_t code_bytes[CODE_BYTES_BEFORE + CODE_BYTES_AFTER];
};
