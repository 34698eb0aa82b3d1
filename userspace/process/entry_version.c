#include "userspace/process/entry_version.h"

#include "symbolizer/assembly/bundle.h"
#include "symbolizer/assembly/product_version.h"

struct file_search {
    struct target target;
    const char *name;
    struct blob *bytes;
    bool has_tried;
};

DEFINE_AUTO(struct blob *, blob_free)

static void open_if_named(void *context, const struct mapping *mapping)
{
    struct file_search *search = context;
    const char *rest = string_after(path_file_name(mapping->path), search->name);
    struct file_identity unused;
    if (search->has_tried || !rest || (*rest && strcmp(rest, " (deleted)") != 0))
        return;
    search->has_tried = true;
    (void)search->target.open_mapped(search->target.context, mapping, &unused, &search->bytes);
}

/* NULL if there is none. */
static struct blob *open_mapped_file(const struct live_process *process, const char *name)
{
    struct file_search search = {live_process_target(process), .name = name};
    (void)live_process_list_readable(process, open_if_named, &search);
    return search.bytes;
}

static bool add_version(struct blob *bytes, uint64_t origin, struct text *out)
{
    struct pe_image image;
    struct metadata metadata;
    if (!bytes || pe_image_init(&image, bytes, origin, false) < 0 || metadata_init(&metadata, &image) < 0)
        return false;
    product_version_add(&metadata, out);
    return true;
}

bool entry_version_add(const struct live_process *process, const struct module *runtime, const char *name,
                       struct text *out)
{
    AUTO_TEXT struct text file_name = {0};
    text_printf(&file_name, "%s.dll", name);
    const uint64_t contents = runtime->runtime.bundle_offset;
    AUTO(blob_free_pointer)
    struct blob *bytes = open_mapped_file(process, contents ? runtime->name : text_string(&file_name));
    if (!contents)
        return add_version(bytes, 0, out);
    struct bundled_file file;
    AUTO(blob_free_pointer) struct blob *unpacked = NULL;
    if (!bytes || !bundle_find_file(bytes, contents, text_string(&file_name), &file))
        return false;
    if (!file.packed_size)
        return add_version(bytes, file.offset, out);
    return bundle_unpack(bytes, &file, &unpacked) == 0 && add_version(unpacked, 0, out);
}
