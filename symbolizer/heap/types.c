#include "symbolizer/heap/types.h"

#include "symbolizer/assembly/signature.h"
#include "symbolizer/clr/method_desc.h"

enum {
    TYPE_HEADER_BYTES = 64,
    TYPE_FLAGS = 0,
    TYPE_BASE_SIZE = 4,
    FLAGS_GENERIC = 0x30,
    FLAGS_OPEN = 0x20000000, /* it has generic parameters for arguments, and so no objects */
    FLAGS_CATEGORY = 0xc0000,
    CATEGORY_VALUE = 0x40000,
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

#define FLAGS_HAS_COMPONENTS 0x80000000U

static bool is_aligned_pointer(uint64_t word)
{
    return word > UINT16_MAX && word >> 56 == 0 && word % sizeof(word) == 0;
}

bool type_decode(const struct clr_layout *layout, uint64_t address, struct cursor bytes, struct managed_type *ret_type)
{
    const uint32_t flags = (uint32_t)cursor_field(bytes, TYPE_FLAGS, 4);
    const bool has_components = flags & FLAGS_HAS_COMPONENTS; /* a string; the low flags then hold a size */
    *ret_type = (struct managed_type){
        .address = address,
        .parent = cursor_field(bytes, layout->type_parent, 8),
        .class = cursor_field(bytes, layout->type_class, 8),
        .module = cursor_field(bytes, layout->type_module, 8),
        .instantiation =
            flags & FLAGS_GENERIC && !has_components ? cursor_field(bytes, layout->type_instantiation, 8) : 0,
        .row = (uint32_t)cursor_field(bytes, layout->type_flags2, 4) >> layout->type_row_shift,
        .size = (uint32_t)cursor_field(bytes, TYPE_BASE_SIZE, 4),
        .is_value = (flags & FLAGS_CATEGORY) == CATEGORY_VALUE,
        .is_collectible = flags & 1U << layout->type_collectible_bit,
    };
    return (flags & (FLAGS_CATEGORY | FLAGS_OPEN)) <= CATEGORY_VALUE &&
           type_may_start_with(cursor_field(bytes, 0, 8)) && is_aligned_pointer(ret_type->module) &&
           is_aligned_pointer(ret_type->class & ~(uint64_t)CLASS_IS_INDIRECT) &&
           (!ret_type->parent || is_aligned_pointer(ret_type->parent));
}

bool type_read(const struct type_reader *reader, uint64_t address, struct managed_type *ret_type)
{
    const struct clr_layout *layout = reader->layout;
    uint8_t buffer[TYPE_HEADER_BYTES];
    const struct cursor bytes = is_aligned_pointer(address)
                                    ? target_read_up_to(reader->target, address, buffer, sizeof(buffer))
                                    : cursor_failed();
    if (!type_decode(layout, address, bytes, ret_type))
        return false;
    uint64_t canonical = address;
    if (ret_type->class & CLASS_IS_INDIRECT) {
        canonical = ret_type->class & ~(uint64_t)CLASS_IS_INDIRECT;
        ret_type->class = target_follow(reader->target, canonical, layout->type_class);
    }
    ret_type->module = method_desc_type_module(layout, reader->target, address, bytes);
    return target_follow(reader->target, ret_type->class, layout->class_type) == canonical;
}

bool type_read_of_object(const struct type_reader *reader, uint64_t object, struct managed_type *ret_type)
{
    return is_aligned_pointer(object) &&
           type_read(reader, target_follow(reader->target, object, 0) & ~(uint64_t)OBJECT_TYPE_FLAGS, ret_type);
}

/* `passing` must be zeroed, and released afterwards. */
static const struct assembly *find_assembly(const struct type_reader *reader, const struct managed_type *type,
                                            struct loaded_assembly *passing)
{
    /* A lasting type may be instantiated over a collectible one. */
    const bool may_go = type->is_collectible && !hash_map_pointer(&reader->assemblies->by_module, type->module);
    const struct loaded_assembly *loaded = loaded_assemblies_find(reader->assemblies, type->module, may_go, passing);
    return loaded ? loaded->assembly : NULL;
}

bool type_add_name(const struct type_reader *reader, const struct managed_type *type, struct text *name,
                   struct text *assembly)
{
    AUTO(loaded_assembly_done) struct loaded_assembly passing = {0};
    const struct assembly *found = type->row ? find_assembly(reader, type, &passing) : NULL;
    if (found && found->name && assembly)
        text_add(assembly, found->name);
    return found && signature_add_type_name(&found->metadata, TABLE_TYPE_DEF, type->row, name) && !name->failed;
}

bool type_has_name(const struct type_reader *reader, const struct managed_type *type, const char *name)
{
    AUTO_TEXT struct text own = {0};
    return type_add_name(reader, type, &own, NULL) && strcmp(own.bytes, name) == 0;
}

uint64_t type_last_argument(const struct type_reader *reader, const struct managed_type *type)
{
    /* Each generic ancestor has a dictionary too. The type's own is the last, and starts with the arguments. */
    uint16_t counts[2];
    if (!type->instantiation ||
        target_read(reader->target, type->instantiation + (uint64_t)DICTIONARY_COUNT, counts, sizeof(counts)) < 0 ||
        counts[0] == 0 || counts[1] == 0)
        return 0;
    const uint64_t dictionary = target_follow(reader->target, type->instantiation, 8 * (counts[0] - (uint64_t)1));
    return target_follow(reader->target, dictionary, 8 * (counts[1] - (uint64_t)1));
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
    const struct assembly *assembly = find_assembly(reader, type, &passing);
    const struct metadata *metadata = assembly ? &assembly->metadata : NULL;
    const uint32_t first = metadata ? metadata_cell(metadata, TABLE_TYPE_DEF, type->row, TYPE_DEF_FIRST_FIELD) : 0;
    if (!first)
        return -EBADMSG;
    const uint32_t next = metadata_cell(metadata, TABLE_TYPE_DEF, type->row + 1, TYPE_DEF_FIRST_FIELD);
    const uint32_t end = next ? next : metadata->tables[TABLE_FIELD].row_count + 1;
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
