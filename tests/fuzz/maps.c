/* /proc/PID/maps, and the address space that is built from it. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/process_model.h"
#include "userspace/process/maps_text.h"

static ssize_t read_nothing(void *context, uint64_t address, void *buffer, size_t size)
{
    (void)context, (void)address, (void)buffer, (void)size;
    return -EFAULT;
}

static int open_nothing(void *context, const struct mapping *mapping, struct file_identity *ret_identity,
                        struct blob **ret_bytes)
{
    (void)context, (void)mapping, (void)ret_identity, (void)ret_bytes;
    return -ENOENT;
}

static void add_mapping(void *context, const struct mapping *mapping)
{
    if (mapping->start >= mapping->end || strchr(mapping->path, '\n'))
        abort();
    (void)process_model_add_mapping(context, mapping);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct target target = {.read_memory = read_nothing, .open_mapped = open_nothing};
    AUTO(module_cache_done) struct module_cache modules = {0};
    struct process_model *model;
    AUTO_FREE char *text = strndup((const char *)data, size);
    if (process_model_new(&target, &modules, &model) < 0)
        return 0;
    maps_text_list(text, "x", add_mapping, model);
    process_model_free(model);
    return 0;
}
