#include "symbolizer/heap/managed_thread.h"

#define MAX_OBJECT_BYTES 256
#define MAX_LISTED_THREADS 8192
/* .NET 8 does not describe its Thread, which holds structures of the C library, whose sizes differ by platform. */
#define HANDLE_SEARCH_BYTES 128U

void managed_thread_list(const struct clr_runtime *runtime, const struct target *target, struct hash_map *by_inner_id)
{
    const struct clr_layout *layout = &runtime->layout;
    const uint64_t variable = layout->store_in_dac_table
                                  ? target_follow(target, runtime->load_bias + runtime->file.dac_table,
                                                  sizeof(uint64_t) * layout->store_in_dac_table)
                                  : runtime->globals[CLR_GLOBAL_THREAD_STORE];
    uint64_t link = target_follow(target, target_follow(target, variable, 0), layout->store_first_thread);
    for (unsigned i = 0; link && i < MAX_LISTED_THREADS; i++) {
        const uint64_t thread = link - (layout->has_direct_thread_links ? 0 : layout->thread_next);
        const uint64_t id = target_follow(target, thread, layout->thread_kernel_id);
        if (id && hash_map_set_number(by_inner_id, id, thread) < 0)
            return;
        link = target_follow(target, thread, layout->thread_next);
    }
}

static uint64_t find_object(const struct target *target, uint64_t runtime_thread, uint32_t handle)
{
    return target_follow(target, target_follow(target, runtime_thread, handle), 0);
}

static bool try_handle(const struct type_reader *reader, uint64_t runtime_thread, uint32_t handle,
                       struct thread_fields *ret_fields)
{
    const uint64_t object = find_object(reader->target, runtime_thread, handle);
    struct managed_type type;
    if (!type_read_of_object(reader, object, &type) || !type_has_name(reader, &type, "System.Threading.Thread"))
        return false;
    const int32_t name = type_field_offset(reader, &type, "_name");
    const int32_t native = type_field_offset(reader, &type, "_DONT_USE_InternalThread");
    if (name < 0 || native < 0 || MAX(name, native) > MAX_OBJECT_BYTES - 8 ||
        target_follow(reader->target, object, (uint64_t)native) != runtime_thread)
        return false;
    *ret_fields = (struct thread_fields){type.address, type.module, handle, (uint32_t)name, (uint32_t)native};
    return true;
}

bool managed_thread_learn_fields(const struct type_reader *reader, uint64_t runtime_thread,
                                 struct thread_fields *ret_fields)
{
    const uint32_t expected = reader->layout->thread_handle;
    for (uint32_t distance = 0; distance <= MIN(HANDLE_SEARCH_BYTES, expected); distance += sizeof(uint64_t))
        if (try_handle(reader, runtime_thread, expected + distance, ret_fields) ||
            (distance > 0 && try_handle(reader, runtime_thread, expected - distance, ret_fields)))
            return true;
    return false;
}

bool managed_thread_add_name(const struct target *target, const struct thread_fields *fields, uint64_t runtime_thread,
                             struct text *out)
{
    uint8_t bytes[MAX_OBJECT_BYTES];
    const struct cursor object = target_read_up_to(target, find_object(target, runtime_thread, fields->handle), bytes,
                                                   MAX(fields->name, fields->native) + sizeof(uint64_t));
    return (cursor_field(object, 0, 8) & ~(uint64_t)OBJECT_TYPE_FLAGS) == fields->type &&
           cursor_field(object, fields->native, 8) == runtime_thread &&
           string_object_add(target, cursor_field(object, fields->name, 8), MANAGED_THREAD_MAX_NAME_CHARACTERS, out);
}
