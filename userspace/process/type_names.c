#include "userspace/process/type_names.h"

#include "symbolizer/heap/type_text.h"

#define MAX_REMEMBERED_BYTES (4 * MIB)

/* An unloaded type may have left its address to another since the event. Any event has the innermost name. */
static bool agrees_with_event(const char *whole, const char *told)
{
    const char *start = whole[0] == '[' && strchr(whole, ']') ? strchr(whole, ']') + 2 : whole;
    const char *end = start + strcspn(start, "[\\*");
    const char *inner = end;
    while (inner > start && inner[-1] != '+' && inner[-1] != '.')
        inner--;
    return !told[0] || memmem(told, strlen(told), inner, (size_t)(end - inner));
}

/* Not through the model's own target, as the name itself goes into a capture. */
void type_names_read(struct live_heap *heap, const struct process_model *model, uint64_t id, struct text *name)
{
    if (!model->runtime_module) {
        struct aot_image *aot = model->aot_module ? module_aot(model->aot_module) : NULL;
        if (!aot)
            return;
        text_clear(name); /* it reads "NULL" */
        aot_types_add_name(aot_image_tables(aot), (struct aot_instance){&heap->target, model->aot_load_bias}, id, name);
        return;
    }
    if (!clr_runtime_is_trusted(&heap->runtime) || !clr_runtime_code_root(&heap->runtime))
        return;
    /* .NET 11 makes a type for each layout of a suspended async method. */
    AUTO_TEXT struct text whole = {0};
    if (!type_text_add(&heap->reader, id, &whole) && clr_runtime_is_continuation(&heap->runtime, id))
        text_add(&whole, "[System.Private.CoreLib] System.Runtime.CompilerServices.Continuation");
    if (whole.length > 0 && agrees_with_event(whole.bytes, text_string(name))) {
        text_clear(name);
        text_add(name, whole.bytes);
    }
}

void type_names_complete(const struct live_process *process, struct process_model *model, uint64_t id,
                         struct text *name)
{
    const uint64_t key = hash_bytes(text_string(name), name->length, id);
    const char *known = hash_map_pointer(&model->type_names, key);
    if (known) {
        text_clear(name);
        text_add(name, known);
        return;
    }
    AUTO(live_heap_close) struct live_heap heap;
    (void)live_heap_open(&heap, process, model);
    type_names_read(&heap, model, id, name);
    if (process_model_type_name_bytes(model) > MAX_REMEMBERED_BYTES)
        process_model_forget_type_names(model);
    char *copy = arena_copy(&model->type_name_storage, text_string(name), name->length);
    if (copy)
        (void)hash_map_set_pointer(&model->type_names, key, copy);
}
