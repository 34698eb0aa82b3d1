#include "symbolizer/heap/types.h"

#include "symbolizer/assembly/closure_owner.h"
#include "symbolizer/clr/emitted_module.h"

enum {
    TYPE_FLAGS = 0,
    TYPE_BASE_SIZE = 4,
    FLAGS_GENERIC = 0x30,
    FLAGS_OPEN = 0x20000000, /* it has generic parameters for arguments, and so no objects */
    FLAGS_CATEGORY = 0xc0000,
    CATEGORY_VALUE = 0x40000,
    CATEGORY_ARRAY = 0x80000,
    ARRAY_HAS_NO_BOUNDS = 0x20000,
    ARRAY_BASE_BYTES = 24, /* and eight more for each dimension that has bounds */
    MAX_RANK = 32,
    CLASS_IS_INDIRECT = 3, /* the word points to the canonical type, which has the class */
    DICTIONARY_COUNT = -4, /* from the instantiation */
    FIELD_BYTES = 16,
    FIELD_ROW_WORD = 8,
    FIELD_OFFSET_WORD = 12,
    FIELD_ROW_MASK = 0xffffff,
    FIELD_OFFSET_MASK = 0x7ffffff,
    FIELD_IS_STATIC = 0x10,
    MAX_FIELDS = 4096,
    MAX_ANCESTORS = 64,
    MAX_STRING_CHARACTERS = 1024,
};

static bool is_aligned_pointer(uint64_t word)
{
    return word > UINT16_MAX && word >> 56 == 0 && word % sizeof(word) == 0;
}

bool type_decode(const struct clr_layout *layout, uint64_t address, struct cursor bytes, struct managed_type *ret_type)
{
    const uint32_t flags = (uint32_t)cursor_field(bytes, TYPE_FLAGS, 4);
    const bool has_components = flags & FLAGS_HAS_COMPONENTS;
    *ret_type = (struct managed_type){
        .address = address,
        .parent = cursor_field(bytes, layout->type_parent, 8),
        .class = cursor_field(bytes, layout->type_class, 8),
        .module = cursor_field(bytes, layout->type_module, 8),
        .instantiation =
            flags & FLAGS_GENERIC && !has_components ? cursor_field(bytes, layout->type_instantiation, 8) : 0,
        .row = (uint32_t)cursor_field(bytes, layout->type_flags2, 4) >> layout->type_row_shift,
        .size = (uint32_t)cursor_field(bytes, TYPE_BASE_SIZE, 4),
        .flags = flags,
        .is_value = (flags & FLAGS_CATEGORY) == CATEGORY_VALUE,
        .has_other_module = method_desc_type_has_other_module(layout, bytes),
        .is_collectible = flags & 1U << layout->type_collectible_bit,
    };
    return (flags & (FLAGS_CATEGORY | FLAGS_OPEN)) <= CATEGORY_VALUE &&
           type_may_start_with(cursor_field(bytes, 0, 8)) && is_aligned_pointer(ret_type->module) &&
           is_aligned_pointer(ret_type->class & ~(uint64_t)CLASS_IS_INDIRECT) &&
           (!ret_type->parent || is_aligned_pointer(ret_type->parent));
}

static struct cursor read_header(const struct type_reader *reader, uint64_t address,
                                 uint8_t buffer[static TYPE_HEADER_BYTES])
{
    return is_aligned_pointer(address) ? target_read_up_to(reader->target, address, buffer, TYPE_HEADER_BYTES)
                                       : cursor_failed();
}

/* Finishes a type that has been decoded from `bytes`. */
static bool follow_class(const struct type_reader *reader, struct cursor bytes, struct managed_type *ret_type)
{
    const struct clr_layout *layout = reader->layout;
    const uint64_t address = ret_type->address;
    uint64_t canonical = address;
    if (ret_type->class & CLASS_IS_INDIRECT) {
        canonical = ret_type->class & ~(uint64_t)CLASS_IS_INDIRECT;
        ret_type->class = target_follow(reader->target, canonical, layout->type_class);
    }
    ret_type->module = method_desc_type_module(layout, reader->target, address, bytes);
    return target_follow(reader->target, ret_type->class, layout->class_type) == canonical;
}

bool type_read(const struct type_reader *reader, uint64_t address, struct managed_type *ret_type)
{
    uint8_t buffer[TYPE_HEADER_BYTES];
    const struct cursor bytes = read_header(reader, address, buffer);
    return type_decode(reader->layout, address, bytes, ret_type) && follow_class(reader, bytes, ret_type);
}

bool type_read_any(const struct type_reader *reader, uint64_t address, struct managed_type *ret_type)
{
    uint8_t buffer[TYPE_HEADER_BYTES];
    const struct cursor bytes = read_header(reader, address, buffer);
    (void)type_decode(reader->layout, address, bytes, ret_type);
    return ret_type->class > CLASS_IS_INDIRECT && (ret_type->flags & FLAGS_CATEGORY) != CATEGORY_ARRAY &&
           follow_class(reader, bytes, ret_type);
}

bool type_read_array(const struct type_reader *reader, uint64_t address, struct managed_array *ret_array)
{
    uint8_t buffer[TYPE_HEADER_BYTES];
    const struct cursor bytes = read_header(reader, address, buffer);
    const uint64_t flags = cursor_field(bytes, TYPE_FLAGS, 4);
    const uint64_t rank = (cursor_field(bytes, TYPE_BASE_SIZE, 4) - ARRAY_BASE_BYTES) / 8;
    *ret_array = (struct managed_array){cursor_field(bytes, reader->layout->type_instantiation, 8), (unsigned)rank};
    return flags & FLAGS_HAS_COMPONENTS && (flags & FLAGS_CATEGORY) == CATEGORY_ARRAY && rank <= MAX_RANK &&
           (rank == 0) == ((flags & ARRAY_HAS_NO_BOUNDS) != 0);
}

bool type_read_of_object(const struct type_reader *reader, uint64_t object, struct managed_type *ret_type)
{
    return is_aligned_pointer(object) &&
           type_read(reader, target_follow(reader->target, object, 0) & ~(uint64_t)OBJECT_TYPE_FLAGS, ret_type);
}

static const struct loaded_assembly *find_assembly(const struct type_reader *reader, const struct managed_type *type,
                                                   struct loaded_assembly *passing)
{
    /* A lasting type may be instantiated over a collectible one. */
    const bool may_go = type->is_collectible && !hash_map_pointer(&reader->assemblies->by_module, type->module);
    return loaded_assemblies_find(reader->assemblies, type->module, may_go, passing);
}

const struct metadata *type_find_metadata(const struct type_reader *reader, const struct managed_type *type,
                                          struct loaded_assembly *passing)
{
    const struct loaded_assembly *loaded = find_assembly(reader, type, passing);
    return loaded && loaded->assembly ? &loaded->assembly->metadata : NULL;
}

bool type_add_name(const struct type_reader *reader, const struct managed_type *type, struct text *name,
                   struct text *assembly)
{
    AUTO(loaded_assembly_done) struct loaded_assembly passing = {0};
    const bool has_overflowed = type->row == UINT32_MAX >> reader->layout->type_row_shift; /* it is kept elsewhere */
    const struct loaded_assembly *loaded = type->row && !has_overflowed ? find_assembly(reader, type, &passing) : NULL;
    if (loaded && loaded_assembly_is_in_tables(loaded, TABLE_TYPE_DEF, type->row))
        return emitted_module_add_type(reader->assemblies->runtime, type->module, type->row, name, assembly) &&
               name->length > 0;
    const struct assembly *found = loaded ? loaded->assembly : NULL;
    if (found && found->name && assembly)
        text_add(assembly, found->name);
    return found && closure_owner_add_type(&found->metadata, type->row, NULL, name) && !name->failed;
}

bool type_has_name(const struct type_reader *reader, const struct managed_type *type, const char *name)
{
    AUTO_TEXT struct text own = {0};
    return type_add_name(reader, type, &own, NULL) && strcmp(own.bytes, name) == 0;
}

uint64_t type_find_arguments(const struct type_reader *reader, const struct managed_type *type, unsigned *ret_count)
{
    /* Each generic ancestor has a dictionary too. The type's own is the last, and starts with the arguments. */
    uint16_t counts[2];
    *ret_count = 0;
    if (!type->instantiation ||
        target_read(reader->target, type->instantiation + (uint64_t)DICTIONARY_COUNT, counts, sizeof(counts)) < 0 ||
        counts[0] == 0)
        return 0;
    *ret_count = counts[1];
    return target_follow(reader->target, type->instantiation, 8 * (counts[0] - (uint64_t)1));
}

uint64_t type_last_argument(const struct type_reader *reader, const struct managed_type *type)
{
    unsigned count;
    const uint64_t arguments = type_find_arguments(reader, type, &count);
    return count > 0 ? target_follow(reader->target, arguments, 8 * (count - (uint64_t)1)) : 0;
}

static bool is_instance_field(const struct metadata *metadata, uint32_t row)
{
    return !(metadata_cell(metadata, TABLE_FIELD, row, FIELD_FLAGS) & FIELD_IS_STATIC);
}

/* 1 to go on with the parent, 0 if the visit has ended, or -EBADMSG. A class lists its own instance fields first. */
static int visit_own_fields(const struct type_reader *reader, const struct managed_type *type, type_field_fn *visit,
                            void *context)
{
    AUTO(loaded_assembly_done) struct loaded_assembly passing = {0};
    const struct metadata *metadata = type_find_metadata(reader, type, &passing);
    const struct metadata_rows rows =
        metadata ? metadata_members(metadata, type->row, TABLE_FIELD) : (struct metadata_rows){0};
    const uint32_t first = rows.first;
    const uint32_t end = rows.end;
    if (!first)
        return -EBADMSG;
    size_t count = 0;
    for (uint32_t row = first; row < end && end - first <= MAX_FIELDS; row++)
        count += is_instance_field(metadata, row);
    if (count == 0)
        return end - first <= MAX_FIELDS ? 1 : -EBADMSG;

    AUTO_FREE uint8_t *bytes = malloc(count * FIELD_BYTES);
    const uint64_t list = target_follow(reader->target, type->class, reader->layout->class_fields);
    if (!bytes || target_read(reader->target, list, bytes, count * FIELD_BYTES) < 0)
        return -EBADMSG;
    for (struct cursor in = cursor_over(bytes, count * FIELD_BYTES); in.left > 0; cursor_skip(&in, FIELD_BYTES)) {
        const uint32_t row = cursor_field(in, FIELD_ROW_WORD, 4) & FIELD_ROW_MASK;
        const struct type_field field = {
            .name = row >= first && row < end ? metadata_string(metadata, TABLE_FIELD, row, FIELD_NAME) : NULL,
            .offset = ((uint32_t)cursor_field(in, FIELD_OFFSET_WORD, 4) & FIELD_OFFSET_MASK) +
                      (type->is_value ? 0U : (uint32_t)OBJECT_FIRST_FIELD),
            .signature = cursor_at(metadata_blob(metadata, TABLE_FIELD, row, FIELD_SIGNATURE), 1),
            .metadata = metadata,
        };
        if (!field.name || !is_instance_field(metadata, row) || field.offset >= type->size)
            return -EBADMSG;
        if (!visit(context, &field))
            return 0;
    }
    return 1;
}

bool type_visit_fields(const struct type_reader *reader, const struct managed_type *type, type_field_fn *visit,
                       void *context)
{
    struct managed_type level = *type;
    for (unsigned depth = 0; depth < MAX_ANCESTORS; depth++) {
        if (!level.parent) /* System.Object */
            return true;
        const int result = level.row ? visit_own_fields(reader, &level, visit, context) : 1;
        if (result <= 0 || level.is_value)
            return result >= 0;
        if (!type_read(reader, level.parent, &level))
            return false;
    }
    return false;
}

struct field_search {
    const char *name;
    int32_t offset;
};

static bool match_field(void *context, const struct type_field *field)
{
    struct field_search *search = context;
    if (strcmp(field->name, search->name) == 0)
        search->offset = (int32_t)field->offset;
    return search->offset < 0;
}

int32_t type_field_offset(const struct type_reader *reader, const struct managed_type *type, const char *name)
{
    struct field_search search = {name, -1};
    (void)type_visit_fields(reader, type, match_field, &search);
    return search.offset;
}

bool string_object_add(const struct target *target, uint64_t object, size_t limit, struct text *out)
{
    uint8_t characters[2 * MAX_STRING_CHARACTERS];
    uint32_t length;
    if (!object || target_read(target, object + STRING_LENGTH, &length, sizeof(length)) < 0)
        return false;
    const size_t size = MIN(2 * MIN(length, limit), sizeof(characters));
    if (size > 0 && target_read(target, object + STRING_FIRST_CHARACTER, characters, size) < 0)
        return false;
    (void)text_add_utf16(out, characters, size, false);
    return !out->failed;
}
