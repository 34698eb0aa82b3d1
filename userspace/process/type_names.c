#include "userspace/process/type_names.h"

void type_names_complete(const struct live_process *process, const struct process_model *model, uint64_t id,
                         struct text *name)
{
    /* Not through the model's own target, as the name itself goes into a capture. */
    const struct target target = live_process_target(process);
    struct aot_image *aot = model->aot_module && !model->runtime_module ? module_aot(model->aot_module) : NULL;
    if (aot) {
        text_clear(name); /* it reads "NULL" */
        aot_types_add_name(aot_image_tables(aot), (struct aot_instance){&target, model->aot_load_bias}, id, name);
        return;
    }
    /* .NET 11 makes a type for each layout of a suspended async method. */
    struct clr_runtime runtime = model->runtime;
    runtime.target = &target;
    if (name->length == 0 && clr_runtime_is_continuation(&runtime, id))
        text_add(name, "System.Runtime.CompilerServices.Continuation");
}
