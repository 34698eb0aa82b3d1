/* The types of a live runtime, by their MethodTable: their names, ancestors, generic arguments and fields. A field is
 * always found by its name, so a patch release that moves it changes nothing. docs/runtime.md has the structures. */
#pragma once

#include "symbolizer/loaded_assemblies.h"

/* In every version, on both processors. */
enum {
    OBJECT_FIRST_FIELD = 8,
    OBJECT_TYPE_FLAGS = 7, /* the collector keeps marks in the low bits of an object's first word */
    ARRAY_LENGTH = 8,
    ARRAY_FIRST_ITEM = 16,
    STRING_LENGTH = 8,
    STRING_FIRST_CHARACTER = 12,
    TYPE_HEADER_BYTES = 64,
    TYPE_MIN_OBJECT_BYTES = 22,
    TYPE_MAX_OBJECT_BYTES = 16384, /* a larger one is not read; so no pointer looks like the start of a type */
};

/* Of an array or a string, whose low flags then hold a size. */
#define FLAGS_HAS_COMPONENTS 0x80000000U

/* Where types are read from. The target need not be the runtime's own, which may lead through a recorder. */
struct type_reader {
    const struct target *target;
    const struct clr_layout *layout;
    struct loaded_assemblies *assemblies;
};

/* A class or a struct; from type_read_any() an interface too. */
struct managed_type {
    uint64_t address, parent, class;
    uint64_t module;
    uint64_t instantiation; /* 0 unless it is generic */
    uint32_t row;           /* of TypeDef; 0 for a type that the runtime has made */
    uint32_t size;          /* of an object */
    uint32_t flags;         /* the runtime's own */
    bool is_value;
    bool has_other_module; /* than type_decode() gives: up to .NET 8, it may give that of a generic argument */
    bool is_collectible;   /* it may be unloaded, and another may get its address */
};

struct managed_array {
    uint64_t element;      /* the handle of a type, which need not be a MethodTable */
    unsigned bounded_rank; /* 0 for the usual kind, which has one dimension and starts at 0 */
};

struct type_field {
    const char *name;
    uint32_t offset;         /* from the address of an object, or from the start of a struct */
    struct cursor signature; /* of its type, in `metadata` */
    const struct metadata *metadata;
};

/* Returning false ends the visit. The field is valid only during the call. */
typedef bool type_field_fn(void *context, const struct type_field *field);

/* A first test for type_decode(), which is quick enough for every word of a large range. The second half of a type's
 * first word is the size of an object, which for a string is without its characters. */
static inline bool type_may_start_with(uint64_t word)
{
    return (word >> 32) - TYPE_MIN_OBJECT_BYTES <= TYPE_MAX_OBJECT_BYTES - TYPE_MIN_OBJECT_BYTES &&
           (word >> 32) % 2 == 0;
}

/* Takes what the first bytes of a MethodTable say, and gives whether they could be those of one. It reads nothing. */
bool type_decode(const struct clr_layout *layout, uint64_t address, struct cursor bytes, struct managed_type *ret_type);
/* False unless a type is there: one whose class points back to it, or to the form that it shares its code with. */
bool type_read(const struct type_reader *reader, uint64_t address, struct managed_type *ret_type);
bool type_read_of_object(const struct type_reader *reader, uint64_t object, struct managed_type *ret_type);
/* As type_read(), but of any size, and for what has no objects too. It is less of a test. */
bool type_read_any(const struct type_reader *reader, uint64_t address, struct managed_type *ret_type);
bool type_read_array(const struct type_reader *reader, uint64_t address, struct managed_array *ret_array);
/* The metadata that has its row, or NULL. `passing` must be zeroed, and released afterwards. */
const struct metadata *type_find_metadata(const struct type_reader *reader, const struct managed_type *type,
                                          struct loaded_assembly *passing);
/* Appends `Namespace.Outer+Inner`1`, and the name of its assembly to `assembly` unless that is NULL. */
bool type_add_name(const struct type_reader *reader, const struct managed_type *type, struct text *name,
                   struct text *assembly);
bool type_has_name(const struct type_reader *reader, const struct managed_type *type, const char *name);
/* The address of the handles of its generic arguments. */
uint64_t type_find_arguments(const struct type_reader *reader, const struct managed_type *type, unsigned *ret_count);
/* The last of its generic arguments, or 0. */
uint64_t type_last_argument(const struct type_reader *reader, const struct managed_type *type);
/* Visits its instance fields, and then those of its ancestors. False if one of them does not agree with the metadata.
 */
bool type_visit_fields(const struct type_reader *reader, const struct managed_type *type, type_field_fn *visit,
                       void *context);
/* The offset of the first such field with that name, or -1. */
int32_t type_field_offset(const struct type_reader *reader, const struct managed_type *type, const char *name);
/* Appends at most `limit` characters of the string object at that address, which must be known to be one. */
bool string_object_add(const struct target *target, uint64_t object, size_t limit, struct text *out);
