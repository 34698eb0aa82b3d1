#include "symbolizer/clr/jit_debug_info.h"

enum {
    HAS_PATCHPOINTS = 1,
    HAS_INLINE_TREE = 2,
};

struct part {
    uint64_t address;
    uint32_t size;
};

/* Up to .NET 10 a byte of flags comes first, and then what they announce. Gives 0 for an unknown flag. */
static uint64_t pass_preamble(const struct clr_runtime *runtime, uint64_t address, struct part *tree)
{
    uint8_t bytes[24];
    struct cursor in = target_read_up_to(runtime->target, address++, bytes, sizeof(bytes));
    const uint8_t flags = cursor_u8(&in);
    if (in.failed || flags & ~(HAS_PATCHPOINTS | HAS_INLINE_TREE))
        return 0;
    if (flags & HAS_PATCHPOINTS)
        address += runtime->layout.patchpoint_size + 4 * cursor_field(in, runtime->layout.patchpoint_local_count, 4);
    if (!(flags & HAS_INLINE_TREE))
        return address;
    *tree = (struct part){address + 4, (uint32_t)target_follow(runtime->target, address, 0)};
    return tree->address + tree->size;
}

/* `address` is behind any preamble. */
static struct part find_bounds(const struct clr_runtime *runtime, uint64_t address, struct part *tree)
{
    uint8_t bytes[24];
    struct cursor in = address ? target_read_up_to(runtime->target, address, bytes, sizeof(bytes)) : cursor_failed();
    const struct debug_info_sizes sizes = debug_info_read_sizes(&in, runtime->layout.debug_info_form);
    if (in.failed)
        return (struct part){0};
    address += (uint64_t)(in.at - bytes);
    if (sizes.inline_tree)
        *tree = (struct part){address + sizes.before_inline_tree, sizes.inline_tree};
    return (struct part){address, sizes.bounds};
}

/* The caller frees it. NULL if the part is empty, too large or unreadable. */
static uint8_t *copy_part(const struct target *target, struct part part)
{
    AUTO_FREE uint8_t *bytes = part.size > 0 && part.size <= DEBUG_INFO_MAX_BYTES ? malloc(part.size) : NULL;
    return bytes && target_read(target, part.address, bytes, part.size) == 0 ? TAKE(bytes) : NULL;
}

/* The caller frees them. */
static uint8_t *copy_bounds(const struct clr_runtime *runtime, uint64_t address, size_t *ret_size)
{
    struct part tree;
    if (runtime->layout.debug_info_form != DEBUG_INFO_OF_11)
        address = pass_preamble(runtime, address, &tree);
    const struct part bounds = find_bounds(runtime, address, &tree);
    *ret_size = bounds.size;
    return copy_part(runtime->target, bounds);
}

bool jit_debug_info_find(const struct clr_runtime *runtime, uint64_t address, uint32_t native_offset,
                         uint32_t *ret_il_offset)
{
    size_t size;
    AUTO_FREE uint8_t *bytes = copy_bounds(runtime, address, &size);
    return bytes &&
           debug_info_find(cursor_over(bytes, size), runtime->layout.debug_info_form, native_offset, ret_il_offset);
}

int jit_debug_info_read_statements(const struct clr_runtime *runtime, uint64_t address, struct inline_tree *tree)
{
    size_t size;
    AUTO_FREE uint8_t *bytes = copy_bounds(runtime, address, &size);
    return bytes ? inline_tree_of_bounds(cursor_over(bytes, size), runtime->layout.debug_info_form, tree) : -ENOENT;
}

int jit_debug_info_read_tree(const struct clr_runtime *runtime, uint64_t address, struct inline_tree *tree)
{
    const enum debug_info_form form = runtime->layout.debug_info_form;
    struct part rich = {0};
    if (address && form != DEBUG_INFO_OF_11) {
        address = pass_preamble(runtime, address, &rich);
        if (!rich.size)
            return -ENOENT;
    }
    const struct part bounds = find_bounds(runtime, address, &rich);
    AUTO_FREE uint8_t *rich_bytes = copy_part(runtime->target, rich);
    AUTO_FREE uint8_t *bound_bytes = rich_bytes ? copy_part(runtime->target, bounds) : NULL;
    if (!bound_bytes)
        return -ENOENT;
    return inline_tree_parse(cursor_over(rich_bytes, rich.size), cursor_over(bound_bytes, bounds.size), form, tree);
}
