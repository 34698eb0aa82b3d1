/* The metadata of a Native AOT file: records that refer to each other by their offsets. A token is an offset with the
 * kind of its record in the top bits. */
#pragma once

#include "base/cursor.h"
#include "symbolizer/frame.h"

struct aot_metadata {
    struct cursor bytes;
    unsigned kind_bits;
};

/* Is given a method's record and the token of a type that lists it. A result other than 0 ends the visit. */
typedef int aot_member_visitor_fn(void *context, uint32_t method, uint32_t type_token);

int aot_metadata_init(struct aot_metadata *metadata, struct cursor bytes);
/* Fills two empty texts. The type is in the runtime's notation: Namespace.Outer+Inner. */
bool aot_metadata_add_type(const struct aot_metadata *metadata, uint32_t token, struct text *assembly,
                           struct text *type);
/* Fills a cleared `name`. `name_offset` is that of the method's own name. */
bool aot_metadata_name_method(const struct aot_metadata *metadata, uint32_t type_token, uint32_t name_offset,
                              struct frame_name *name);
/* The offset of the name in a method's record. */
uint32_t aot_metadata_method_name(const struct aot_metadata *metadata, uint32_t method);
/* Visits the methods that reflection knows. Types with equal methods share the records. */
int aot_metadata_visit_members(const struct aot_metadata *metadata, aot_member_visitor_fn *visit, void *context);
