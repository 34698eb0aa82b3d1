/* What the runtime knows of an address: its range sections say which heap or image it is in, and a heap's nibble map
 * says where the method starts. The target keeps running, so every pointer and count is checked. */
#pragma once

#include "symbolizer/clr/nibble_map.h"
#include "symbolizer/clr/runtime.h"

enum clr_code_kind {
    CLR_CODE_NONE, /* in no section, or in a part of a heap that holds nothing */
    CLR_CODE_STUB,
    CLR_CODE_METHOD,
    CLR_CODE_PRECOMPILED,
};

struct clr_code {
    enum clr_code_kind kind;
    bool is_collectible; /* the runtime may free it and use the address again */
    uint64_t section_start, section_end;
    uint64_t method_start; /* of the nearest method at or before the address */
    unsigned stub_kind;    /* the runtime's StubCodeBlockKind */
};

struct clr_section {
    uint64_t start, end;
    enum clr_code_kind kind;
    bool is_collectible;
    uint64_t heap; /* the runtime's record of a code heap */
    struct nibble_map nibbles;
    unsigned stub_kind;
};

/* Set `runtime`, and leave the rest zero. */
struct clr_code_map {
    struct clr_runtime *runtime;
    ARRAY(struct clr_section) lasting_sections;
};

/* Returning false ends the visit. */
typedef bool clr_method_visitor_fn(void *context, const struct clr_code *code);
/* A result other than 0 ends the visit. */
typedef int clr_section_visitor_fn(void *context, const struct clr_section *section);

/* -EFAULT if the structures cannot be read, -EBADMSG if they make no sense. */
int clr_code_map_find(struct clr_code_map *map, uint64_t address, struct clr_code *ret_code);
/* Gives what ended the visit, or 0. A section may be visited more than once. */
int clr_code_map_visit_sections(struct clr_runtime *runtime, clr_section_visitor_fn *visit, void *context);
/* Visits the dynamic and collectible methods, as far as they can be read. */
void clr_code_map_visit_freeable(struct clr_code_map *map, clr_method_visitor_fn *visit, void *context);
void clr_code_map_done(struct clr_code_map *map);
