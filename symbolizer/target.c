#include "symbolizer/target.h"

#include "base/macros.h"

static ssize_t read_blob_memory(const struct blob_source *source, uint64_t address, void *buffer, size_t size)
{
    const struct target *target = source->context;
    return target->read_memory(target->context, address, buffer, size);
}

int target_memory_blob(const struct target *target, uint64_t address, uint64_t size, struct blob **ret_bytes)
{
    const struct blob_source source = {.read = read_blob_memory, .context = (void *)target, .origin = address};
    return blob_new(source, size, ret_bytes);
}

const char *target_read_string(const struct target *target, uint64_t address, char *buffer, size_t size)
{
    /* Nearly every string is short, and a short read touches fewer of the target's pages. */
    struct cursor in = target_read_up_to(target, address, buffer, MIN(size, 256));
    const char *string = cursor_string(&in);
    if (string || size <= 256)
        return string;
    in = target_read_up_to(target, address, buffer, size);
    buffer[size - 1] = '\0';
    return cursor_string(&in);
}
