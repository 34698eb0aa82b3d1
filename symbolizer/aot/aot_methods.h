/* Which method starts where in a Native AOT file. The table for stack traces lists those that reflection does not know,
 * and the table for reflection's calls has the rest. */
#pragma once

#include "symbolizer/aot/aot_file.h"
#include "symbolizer/aot/aot_metadata.h"

struct aot_method {
    uint32_t offset;     /* in the managed code */
    uint32_t type_token; /* 0 if it has no name */
    uint32_t name;
    uint32_t instantiation; /* if only the type is unknown: the address of its MethodTable */
    bool is_hidden;         /* from stack traces. Without a name, that marks what the compiler has generated */
};

struct aot_methods {
    struct aot_metadata metadata;
    bool has_stack_traces;
    ARRAY(struct aot_method) list; /* by offset */
    struct hash_map token_by_type; /* by the address of its MethodTable; there are none for instantiations */
};

/* Reads as much as is whole: a damaged table gives no method at all. The file must outlive the methods. */
void aot_methods_read(struct aot_methods *methods, const struct aot_file *file, const struct elf_file *elf);
/* The one that starts at that very offset, or NULL. */
struct aot_method *aot_methods_find(const struct aot_methods *methods, uint64_t offset);
void aot_methods_done(struct aot_methods *methods);
