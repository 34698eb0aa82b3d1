#include "symbolizer/clr/method_desc.h"

enum {
    CLASSIFICATION_MASK = 7,
    CLASSIFICATION_IL = 0,
    CLASSIFICATION_INSTANTIATED = 5,
    CLASSIFICATION_DYNAMIC = 7,
    METHOD_HAS_FIRST_SLOT = 8,
    METHOD_HAS_ASYNC_DATA = 0x40,
    ASYNC_THUNK = 0x10,
    METHOD_DESC_ALIGNMENT = 8,
    ROW_BITS = 24,
    IMAGE_FLAG_MAPPED = 1,

    TYPE_VIRTUAL_COUNT = 12,
    TYPE_FIRST_SLOT = 48,
    TYPE_INNER_SLOTS = 2,
    TYPE_EARLIER_SLOTS = 0x0f,
    TYPE_HAS_MODULE_OVERRIDE = 0x10,
    VIRTUALS_PER_CHUNK = 8,
};

static uint64_t count_chunks(struct cursor type)
{
    return (cursor_field(type, TYPE_VIRTUAL_COUNT, 2) + VIRTUALS_PER_CHUNK - 1) / VIRTUALS_PER_CHUNK;
}

bool method_desc_type_has_other_module(const struct clr_layout *layout, struct cursor type)
{
    return layout->has_module_override && cursor_field(type, layout->type_flags2, 2) & TYPE_HAS_MODULE_OVERRIDE;
}

/* A generic type that is instantiated over a collectible one lives in that one's module, but its rows are in its own.
 * Optional slots fill the last two words of the type, and go on behind the pointers to its chunks of virtual methods.
 */
uint64_t method_desc_type_module(const struct clr_layout *layout, const struct target *target, uint64_t address,
                                 struct cursor type)
{
    const uint64_t flags = cursor_field(type, layout->type_flags2, 2);
    if (!method_desc_type_has_other_module(layout, type))
        return cursor_field(type, layout->type_module, 8);
    uint64_t slot = (uint64_t)__builtin_popcountll(flags & TYPE_EARLIER_SLOTS);
    if (slot >= TYPE_INNER_SLOTS)
        slot += count_chunks(type);
    return target_follow(target, address, TYPE_FIRST_SLOT + 8 * slot);
}

uint64_t method_desc_type_extras(const struct clr_layout *layout, struct cursor type)
{
    const uint64_t flags = cursor_field(type, layout->type_flags2, 2);
    const uint64_t slots = (uint64_t)__builtin_popcountll(flags & (TYPE_EARLIER_SLOTS | TYPE_HAS_MODULE_OVERRIDE));
    return TYPE_FIRST_SLOT + 8 * (MAX(slots, TYPE_INNER_SLOTS) + count_chunks(type));
}

static bool is_async_thunk(const struct clr_runtime *runtime, uint64_t address, uint64_t flags)
{
    const struct clr_layout *layout = &runtime->layout;
    const uint64_t classification = flags & CLASSIFICATION_MASK;
    if (!layout->has_runtime_async || !(flags & METHOD_HAS_ASYNC_DATA) ||
        (classification != CLASSIFICATION_IL && classification != CLASSIFICATION_INSTANTIATED))
        return false;
    uint64_t offset = classification == CLASSIFICATION_IL ? layout->method_size : layout->instantiated_method_size;
    for (size_t i = 0; i < COUNT_OF(layout->method_slot_sizes); i++)
        offset += flags & (uint64_t)METHOD_HAS_FIRST_SLOT << i ? layout->method_slot_sizes[i] : 0;
    return target_follow(runtime->target, address, offset + layout->async_flags) & ASYNC_THUNK;
}

int method_desc_read(const struct clr_runtime *runtime, uint64_t address, struct method_desc *ret_method)
{
    const struct clr_layout *layout = &runtime->layout;
    uint8_t method_bytes[64];
    const struct cursor method = target_read_up_to(runtime->target, address, method_bytes, sizeof(method_bytes));
    if (method.failed || address % METHOD_DESC_ALIGNMENT != 0)
        return -EFAULT;
    const uint64_t flags = cursor_field(method, layout->method_flags, 2);
    if ((flags & CLASSIFICATION_MASK) == CLASSIFICATION_DYNAMIC) {
        *ret_method = (struct method_desc){.dynamic_name = cursor_field(method, layout->method_dynamic_name, 8)};
        return ret_method->dynamic_name ? 0 : -EBADMSG;
    }

    /* Methods come in chunks. The chunk holds their type and the high bits of their rows. */
    uint8_t chunk_bytes[64];
    uint8_t type_bytes[64];
    const uint64_t chunk_address =
        address - layout->chunk_size - METHOD_DESC_ALIGNMENT * cursor_field(method, layout->method_chunk_index, 1);
    const struct cursor chunk = target_read_up_to(runtime->target, chunk_address, chunk_bytes, sizeof(chunk_bytes));
    const uint64_t type_address = cursor_field(chunk, layout->chunk_type, 8);
    const struct cursor type = target_read_up_to(runtime->target, type_address, type_bytes, sizeof(type_bytes));
    const unsigned low_bits = layout->token_remainder_bits;
    const uint64_t row = cursor_field(chunk, layout->chunk_token_range, 2) << low_bits |
                         (cursor_field(method, layout->method_token_remainder, 2) & ((1U << low_bits) - 1));
    *ret_method = (struct method_desc){
        .module = method_desc_type_module(layout, runtime->target, type_address, type),
        .method_row = (uint32_t)row & ((1U << ROW_BITS) - 1),
        .type_row = (uint32_t)cursor_field(type, layout->type_flags2, 4) >> layout->type_row_shift,
        .is_async_thunk = is_async_thunk(runtime, address, flags),
    };
    return ret_method->module && ret_method->method_row ? 0 : -EBADMSG;
}

int method_desc_module_image(const struct clr_runtime *runtime, uint64_t module, struct module_image *ret_image)
{
    const struct target *target = runtime->target;
    const uint64_t pe_assembly = target_follow(target, module, runtime->layout.module_pe_assembly);
    const uint64_t image = target_follow(target, pe_assembly, runtime->layout.pe_assembly_image);
    if (!image)
        return pe_assembly ? -ENOENT : -EFAULT;

    const struct clr_layout *layout = &runtime->layout;
    const uint64_t first = MIN(layout->loaded_base, MIN(layout->loaded_size, layout->loaded_flags));
    const uint64_t end = MAX(layout->loaded_base + 8U, MAX(layout->loaded_size, layout->loaded_flags) + 4U);
    const uint64_t loaded = target_follow(target, image, layout->image_loaded_layout);
    uint8_t bytes[64];
    const struct cursor in = target_read_up_to(target, loaded + first, bytes, MIN(end - first, sizeof(bytes)));
    ret_image->base = cursor_field(in, layout->loaded_base - first, 8);
    ret_image->size = (uint32_t)cursor_field(in, layout->loaded_size - first, 4);
    ret_image->is_mapped = cursor_field(in, layout->loaded_flags - first, 4) & IMAGE_FLAG_MAPPED;
    return in.left < end - first ? -EFAULT : 0;
}
