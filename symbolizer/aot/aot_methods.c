#include "symbolizer/aot/aot_methods.h"

#include "symbolizer/assembly/native_format.h"
#include "symbolizer/unwind/instructions.h"

enum {
    TRACE_SETS_TYPE = 1,
    TRACE_SETS_NAME = 2,
    TRACE_IS_HIDDEN = 0x10,
    TRACE_KNOWN_FLAGS = 0x1f,

    INVOCATION_HAS_RECORD = 4, /* up to .NET 9; since then all have */
    INVOCATION_HAS_CODE = 0x20,
    INVOCATION_LACKS_STUB = 0x80,
    LAST_FORMAT_WITH_RECORD_FLAG = 10,
    BYTES_PER_HASHED_ENTRY = 64,
};

#define SEVERAL_OWNERS UINT64_MAX

struct reader {
    const struct aot_file *file;
    const struct elf_file *elf;
    struct aot_methods *methods;
    struct aot_range addresses;
    struct hash_map owner_by_method;
};

static void reader_done(struct reader *reader)
{
    allowance_give_back(blob_allowance(reader->elf->bytes), BYTES_PER_HASHED_ENTRY * reader->owner_by_method.count);
    hash_map_done(&reader->owner_by_method);
}

static struct cursor read_table(const struct reader *reader, struct aot_range table)
{
    struct cursor in = elf_file_read(reader->elf, table.start, table.size);
    return cursor_split(&in, table.size);
}

static struct cursor find_table(const struct reader *reader, enum aot_table table)
{
    return read_table(reader, aot_file_find_table(reader->file, reader->elf, table));
}

static int add_method(const struct reader *reader, uint64_t address, struct aot_method method)
{
    method.offset = (uint32_t)(address - reader->file->code.start);
    if (!allowance_take(blob_allowance(reader->elf->bytes), sizeof(method)))
        return -EFBIG;
    return ARRAY_PUSH(&reader->methods->list, method);
}

/* A record has only what differs from the one before, and then its method's place. */
static int read_stack_traces(const struct reader *reader)
{
    const struct aot_range table = aot_file_find_table(reader->file, reader->elf, AOT_TABLE_STACK_TRACES);
    struct cursor in = read_table(reader, table);
    struct aot_method method = {0};
    int result = 0;
    for (uint32_t count = cursor_u32(&in); count > 0 && result == 0; count--) {
        const uint8_t flags = cursor_u8(&in);
        method.type_token = flags & TRACE_SETS_TYPE ? cursor_u32(&in) : method.type_token;
        method.name = flags & TRACE_SETS_NAME ? native_format_read(&in) : method.name;
        method.is_hidden = flags & TRACE_IS_HIDDEN;
        for (unsigned numbers = flags >> 2 & 3; numbers > 0; numbers--) /* the signature, and its generic arguments */
            (void)native_format_read(&in);
        const uint64_t field = table.start + table.size - in.left;
        const uint64_t address = field + (uint64_t)(int64_t)(int32_t)cursor_u32(&in);
        if (in.failed || flags & ~TRACE_KNOWN_FLAGS || !aot_range_has(reader->file->code, address))
            return -EBADMSG;
        reader->methods->has_stack_traces |= method.type_token != 0;
        result = add_method(reader, address, method);
    }
    return result == 0 && in.left > 0 ? -EBADMSG : result;
}

/* The other tables give an address as an index in this one. 0 if there is none. */
static uint64_t read_address(const struct reader *reader, struct cursor *in)
{
    const uint64_t field = reader->addresses.start + 4 * (uint64_t)native_format_read(in);
    const struct cursor distance = elf_file_read(reader->elf, field, 4);
    return aot_range_has(reader->addresses, field) ? field + (uint64_t)(int64_t)(int32_t)cursor_field(distance, 0, 4)
                                                   : 0;
}

static int remember(const struct reader *reader, struct hash_map *map, uint64_t key, uint64_t value)
{
    if (!hash_map_number(map, key) && !allowance_take(blob_allowance(reader->elf->bytes), BYTES_PER_HASHED_ENTRY))
        return -EFBIG;
    return hash_map_set_number(map, key, value);
}

static int read_types(struct reader *reader)
{
    const struct cursor bytes = find_table(reader, AOT_TABLE_TYPES);
    struct native_format_table table = native_format_open_table(bytes);
    int result = 0;
    for (uint64_t offset; result == 0 && native_format_next_entry(&table, &offset);) {
        struct cursor in = cursor_at(bytes, offset);
        const uint64_t type = read_address(reader, &in);
        const uint32_t token = native_format_read(&in);
        result = type && token ? remember(reader, &reader->methods->token_by_type, type, token) : 0;
    }
    return result;
}

static int note_member(void *context, uint32_t method, uint32_t type_token)
{
    struct reader *reader = context;
    return remember(reader, &reader->owner_by_method, method,
                    hash_map_number(&reader->owner_by_method, method) ? SEVERAL_OWNERS : type_token);
}

/* Reflection calls a method of a value type through a stub, which steps over the box's header and jumps on. */
static uint64_t pass_unboxing_stub(const struct reader *reader, uint64_t address)
{
    if (!aot_range_has(reader->file->unboxing_stubs, address))
        return address;
    return instructions_unboxing_target(elf_file_read(reader->elf, address, CODE_BYTES_AFTER), address);
}

/* An entry has flags, the method's record, its type, its code, and the stub that unpacks the arguments for it. */
static int read_invocation(struct reader *reader, struct cursor in)
{
    const uint32_t flags = native_format_read(&in);
    const bool has_record = reader->file->format > LAST_FORMAT_WITH_RECORD_FLAG || flags & INVOCATION_HAS_RECORD;
    const uint32_t record = native_format_read(&in);
    const uint64_t type = read_address(reader, &in);
    const uint64_t address = flags & INVOCATION_HAS_CODE ? pass_unboxing_stub(reader, read_address(reader, &in)) : 0;
    const uint64_t stub = flags & INVOCATION_LACKS_STUB ? 0 : read_address(reader, &in);
    if (in.failed)
        return -EBADMSG;
    const int result =
        aot_range_has(reader->file->code, stub) ? add_method(reader, stub, (struct aot_method){.is_hidden = true}) : 0;
    if (result < 0 || !has_record || !aot_range_has(reader->file->code, address))
        return result;

    uint64_t owner = hash_map_number(&reader->methods->token_by_type, type);
    owner = owner ? owner : hash_map_number(&reader->owner_by_method, record);
    struct aot_method method = {.name = aot_metadata_method_name(&reader->methods->metadata, record)};
    if (owner != SEVERAL_OWNERS)
        method.type_token = (uint32_t)owner;
    else if (type <= UINT32_MAX)
        method.instantiation = (uint32_t)type;
    return add_method(reader, address, method);
}

static int read_invocations(struct reader *reader)
{
    reader->addresses = aot_file_find_table(reader->file, reader->elf, AOT_TABLE_ADDRESSES);
    int result = read_types(reader);
    if (result == 0)
        result = aot_metadata_visit_members(&reader->methods->metadata, note_member, reader);
    const struct cursor bytes = find_table(reader, AOT_TABLE_INVOCATIONS);
    struct native_format_table table = native_format_open_table(bytes);
    for (uint64_t offset; result == 0 && native_format_next_entry(&table, &offset);)
        result = read_invocation(reader, cursor_at(bytes, offset));
    return result;
}

static int compare_methods(const void *left_pointer, const void *right_pointer)
{
    const struct aot_method *left = left_pointer;
    const struct aot_method *right = right_pointer;
    return COMPARE(left->offset, right->offset);
}

static struct aot_method *find_among(struct aot_method *list, size_t count, uint64_t offset)
{
    const struct aot_method wanted = {.offset = (uint32_t)offset};
    return count > 0 && offset <= UINT32_MAX ? bsearch(&wanted, list, count, sizeof(*list), compare_methods) : NULL;
}

/* The compiler may give equal methods one body. That then belongs to none of them, unless they have one name. */
static void merge(struct aot_method *kept, const struct aot_method *other)
{
    const bool is_only_mark = other->is_hidden && !other->name;
    if (kept->is_hidden && !kept->name)
        *kept = *other;
    else if (!is_only_mark && (kept->type_token != other->type_token || kept->name != other->name ||
                               kept->instantiation != other->instantiation))
        *kept = (struct aot_method){.offset = kept->offset};
}

static void sort_and_merge(struct aot_methods *methods)
{
    ARRAY_SORT(&methods->list, compare_methods);
    size_t count = 0;
    ARRAY_FOREACH(method, &methods->list) {
        if (count > 0 && methods->list.items[count - 1].offset == method->offset)
            merge(&methods->list.items[count - 1], method);
        else
            methods->list.items[count++] = *method;
    }
    methods->list.count = count;
}

/* The two tables refer to one type by different records, so they cannot be compared. The first is the runtime's own
 * choice for a stack trace. */
static void drop_listed_twice(struct aot_methods *methods, size_t first_count)
{
    size_t count = first_count;
    for (size_t i = first_count; i < methods->list.count; i++) {
        const struct aot_method *first = find_among(methods->list.items, first_count, methods->list.items[i].offset);
        if (!first || !first->type_token)
            methods->list.items[count++] = methods->list.items[i];
    }
    methods->list.count = count;
}

void aot_methods_read(struct aot_methods *methods, const struct aot_file *file, const struct elf_file *elf)
{
    *methods = (struct aot_methods){0};
    AUTO(reader_done) struct reader reader = {file, elf, .methods = methods};
    if (aot_metadata_init(&methods->metadata, find_table(&reader, AOT_TABLE_METADATA)) < 0)
        return;
    if (read_stack_traces(&reader) < 0) {
        methods->list.count = 0;
        methods->has_stack_traces = false;
    }
    sort_and_merge(methods);
    const size_t first_count = methods->list.count;
    if (read_invocations(&reader) < 0)
        methods->list.count = first_count;
    drop_listed_twice(methods, first_count);
    sort_and_merge(methods);
}

struct aot_method *aot_methods_find(const struct aot_methods *methods, uint64_t offset)
{
    return find_among(methods->list.items, methods->list.count, offset);
}

void aot_methods_done(struct aot_methods *methods)
{
    ARRAY_DONE(&methods->list);
    hash_map_done(&methods->token_by_type);
}
