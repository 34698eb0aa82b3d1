#include "userspace/kernel/kernel_types.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/hash_map.h"
#include "base/io.h"

#define MAX_FILE_BYTES (256 * MIB)
#define MAX_QUALIFIERS 64 /* and typedefs, before one type */

struct types_file {
    void *bytes;
    size_t size;
    bool is_mapped;
};

struct extraction {
    struct cursor strings;
    ARRAY(const struct btf_type *) types; /* by id - 1 */
    struct hash_map struct_names, member_names;
    ARRAY(uint32_t) chosen;  /* ids in the kernel, by new id - 1 */
    struct hash_map new_ids; /* by id in the kernel */
    struct btf *result;
};

static void extraction_done(struct extraction *work)
{
    ARRAY_DONE(&work->types);
    ARRAY_DONE(&work->chosen);
    hash_map_done(&work->struct_names);
    hash_map_done(&work->member_names);
    hash_map_done(&work->new_ids);
    btf__free(work->result);
}

static void types_file_close(struct types_file *file)
{
    if (file->is_mapped)
        (void)munmap(file->bytes, file->size);
    else
        free(file->bytes);
}

/* Linux 6.16 and later can map it, which copies nothing. */
static int types_file_open(struct types_file *file)
{
    AUTO_CLOSE int fd = io_open(AT_FDCWD, KERNEL_TYPES_PATH, O_RDONLY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || (size_t)status.st_size > MAX_FILE_BYTES)
        return -ENOENT;
    file->size = (size_t)status.st_size;
    file->bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, fd, 0);
    file->is_mapped = file->bytes != MAP_FAILED;
    if (!file->is_mapped)
        file->bytes = malloc(file->size);
    return file->is_mapped || (file->bytes && io_pread(fd, file->bytes, file->size, 0) == status.st_size) ? 0 : -EIO;
}

static uint64_t name_key(const char *name)
{
    return hash_bytes(name, strlen(name), 0);
}

static const char *name_at(const struct extraction *work, uint32_t offset)
{
    return offset < work->strings.left ? (const char *)work->strings.at + offset : "";
}

static int list_names(struct extraction *work, const struct btf *wanted)
{
    int result = 0;
    for (uint32_t id = 1; id < btf__type_cnt(wanted) && result == 0; id++) {
        const struct btf_type *type = btf__type_by_id(wanted, id);
        if (btf_is_struct(type) && type->name_off)
            result = hash_map_set_number(&work->struct_names, name_key(btf__name_by_offset(wanted, type->name_off)), 1);
        for (uint16_t i = 0; btf_is_struct(type) && i < btf_vlen(type) && result == 0; i++)
            result = hash_map_set_number(&work->member_names,
                                         name_key(btf__name_by_offset(wanted, btf_members(type)[i].name_off)), 1);
    }
    return result;
}

/* The id that a type will have, past its typedefs and qualifiers; or a negative errno. */
static int choose(struct extraction *work, uint32_t id)
{
    for (unsigned passed = 0;; id = work->types.items[id - 1]->type) {
        if (id - 1 >= work->types.count || passed++ > MAX_QUALIFIERS)
            return -EBADMSG;
        if (!btf_is_mod(work->types.items[id - 1]) && !btf_is_typedef(work->types.items[id - 1]))
            break;
    }
    if (!hash_map_number(&work->new_ids, id) &&
        (ARRAY_PUSH(&work->chosen, id) < 0 || hash_map_set_number(&work->new_ids, id, work->chosen.count) < 0))
        return -ENOMEM;
    return (int)hash_map_number(&work->new_ids, id);
}

static int index_types(struct extraction *work, struct cursor file)
{
    /* What follows a type: so many bytes, and so many for each of its items. */
    static const uint8_t extra[][2] = {
        [BTF_KIND_INT] = {4, 0},     [BTF_KIND_ARRAY] = {12, 0},   [BTF_KIND_STRUCT] = {0, 12},
        [BTF_KIND_UNION] = {0, 12},  [BTF_KIND_ENUM] = {0, 8},     [BTF_KIND_FUNC_PROTO] = {0, 8},
        [BTF_KIND_VAR] = {4, 0},     [BTF_KIND_DATASEC] = {0, 12}, [BTF_KIND_DECL_TAG] = {4, 0},
        [BTF_KIND_ENUM64] = {0, 12},
    };
    const struct btf_header *header = (const void *)cursor_take(&file, sizeof(*header));
    if (!header || header->magic != BTF_MAGIC || (header->hdr_len | header->type_off) % sizeof(uint32_t) != 0)
        return -EBADMSG;
    file = cursor_at(file, header->hdr_len - sizeof(*header));
    struct cursor in = cursor_at(file, header->str_off);
    work->strings = cursor_split(&in, header->str_len);
    in = cursor_at(file, header->type_off);
    if (work->strings.left == 0 || work->strings.at[work->strings.left - 1] || header->type_len > in.left ||
        ARRAY_RESERVE(&work->types, header->type_len / sizeof(struct btf_type)) < 0)
        return -EBADMSG;

    for (in = cursor_split(&in, header->type_len); in.left > 0;) {
        const struct btf_type *type = (const void *)cursor_take(&in, sizeof(*type));
        if (!type || btf_kind(type) >= COUNT_OF(extra))
            return -ENOTSUP;
        cursor_skip(&in, extra[btf_kind(type)][0] + (size_t)extra[btf_kind(type)][1] * btf_vlen(type));
        work->types.items[work->types.count++] = type;
        if (btf_is_struct(type) && hash_map_number(&work->struct_names, name_key(name_at(work, type->name_off))) &&
            choose(work, (uint32_t)work->types.count) < 0)
            return -ENOMEM;
    }
    return in.failed ? -EBADMSG : 0;
}

/* A member without a name is kept, as what it holds counts as the struct's own. */
static int add_composite(struct extraction *work, const struct btf_type *type)
{
    const char *name = name_at(work, type->name_off);
    int result = btf_is_union(type) ? btf__add_union(work->result, name, type->size)
                                    : btf__add_struct(work->result, name, type->size);
    for (uint16_t i = 0; i < btf_vlen(type) && result >= 0; i++) {
        const struct btf_member *member = &btf_members(type)[i];
        const char *member_name = name_at(work, member->name_off);
        if (member_name[0] && !hash_map_number(&work->member_names, name_key(member_name)))
            continue;
        result = choose(work, member->type);
        if (result > 0)
            result = btf__add_field(work->result, member_name, result, btf_member_bit_offset(type, i),
                                    btf_member_bitfield_size(type, i));
    }
    return result;
}

static int add_type(struct extraction *work, const struct btf_type *type)
{
    if (btf_is_composite(type))
        return add_composite(work, type);
    if (btf_is_int(type))
        return btf__add_int(work->result, name_at(work, type->name_off), type->size, btf_int_encoding(type));
    if (!btf_is_array(type))
        return btf__add_ptr(work->result, 0); /* what is no pointer either then matches nothing, and the load fails */
    const int index = choose(work, btf_array(type)->index_type);
    const int element = choose(work, btf_array(type)->type);
    return MIN(index, element) < 0 ? -EBADMSG : btf__add_array(work->result, index, element, btf_array(type)->nelems);
}

int kernel_types_extract_from(struct cursor all, const struct btf *wanted, int fd)
{
    AUTO(extraction_done) struct extraction work = {.result = btf__new_empty()};
    int result = work.result ? list_names(&work, wanted) : -ENOMEM;
    if (result == 0)
        result = index_types(&work, all);
    for (size_t i = 0; i < work.chosen.count && result >= 0; i++)
        result = add_type(&work, work.types.items[work.chosen.items[i] - 1]);
    if (result < 0)
        return result;

    uint32_t size;
    const void *bytes = btf__raw_data(work.result, &size);
    return bytes && write(fd, bytes, size) == (ssize_t)size ? 0 : -EIO;
}

int kernel_types_extract(const struct btf *wanted, int fd)
{
    AUTO(types_file_close) struct types_file file = {0};
    const int result = types_file_open(&file);
    return result < 0 ? result : kernel_types_extract_from(cursor_over(file.bytes, file.size), wanted, fd);
}
