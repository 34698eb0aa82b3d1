#include "symbolizer/components.h"

/* The runtime has mapped every component that it has loaded, so it does not matter what is on the disk by now. */
static void find_among_mapped(struct process_model *model, struct module *holder, struct assembly *composite,
                              uint32_t index, const char *file_name)
{
    HASH_MAP_FOREACH(slot, &model->modules) {
        struct module *module = slot->pointer;
        struct assembly *component = strcasecmp(module->name, file_name) == 0 ? module_assembly(module, 0) : NULL;
        if (!component || ARRAY_RESERVE(&holder->components, holder->components.count + 1) < 0 ||
            assembly_adopt_component(composite, index, component) < 0)
            continue;
        holder->components.items[holder->components.count++] = module_ref(module);
        return;
    }
}

void components_find(struct process_model *model, struct module *holder, struct assembly *composite, uint32_t index)
{
    const char *name =
        hash_map_pointer(&composite->components, index) ? NULL : assembly_component_name(composite, index);
    if (!name)
        return;
    AUTO_TEXT struct text file_name = {0};
    text_printf(&file_name, "%s.dll", name);
    if (holder && holder != model->runtime_module) {
        find_among_mapped(model, holder, composite, index, text_string(&file_name));
        return;
    }
    const struct assembly *component =
        model->runtime_module ? module_bundled_assembly(model->runtime_module, text_string(&file_name)) : NULL;
    if (component)
        (void)assembly_adopt_component(composite, index, component);
}
