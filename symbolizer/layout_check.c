#include "symbolizer/layout_check.h"

static bool names_first_method(const struct clr_runtime *runtime, struct loaded_assemblies *assemblies, uint64_t type)
{
    const struct clr_layout *layout = &runtime->layout;
    const uint64_t class = target_follow(runtime->target, type, layout->type_class);
    const uint64_t method = target_follow(runtime->target, class, layout->class_chunks) + layout->chunk_size;
    AUTO(frame_name_done) struct frame_name name = {0};
    struct method_traits traits;
    /* As if it were collectible, so that nothing is kept of a wrong reading. */
    return loaded_assemblies_name_method(assemblies, method, true, &name, &traits) &&
           string_after(text_string(&name.raw), "[System.Private.CoreLib] System.Object::");
}

void layout_check_run(struct clr_runtime *runtime, struct loaded_assemblies *assemblies)
{
    const enum clr_trust before = runtime->trust;
    if ((before != CLR_LAYOUT_PRESUMED && before != CLR_LAYOUT_GUESSED) || !clr_runtime_code_root(runtime))
        return;
    if (before == CLR_LAYOUT_GUESSED && !runtime->has_known_contracts) {
        runtime->trust = CLR_LAYOUT_REFUTED;
        return;
    }
    const uint64_t variable = runtime->layout.contracts ? runtime->globals[CLR_GLOBAL_OBJECT_TYPE] : 0;
    const uint64_t type = target_follow(runtime->target, variable, 0);
    if (!type)
        return;
    runtime->trust = CLR_LAYOUT_CONFIRMED;
    if (!names_first_method(runtime, assemblies, type)) /* which proves nothing if the process has just ended */
        runtime->trust = target_follow(runtime->target, variable, 0) ? CLR_LAYOUT_REFUTED : before;
}
