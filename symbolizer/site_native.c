#include "symbolizer/site_native.h"

#include "symbolizer/aot/exception_helpers.h"
#include "symbolizer/clr/work.h"
#include "symbolizer/skid.h"
#include "symbolizer/source_lines.h"

/* `address` is in the file's own address space. */
struct place {
    struct native_image *image;
    uint64_t address, load_bias;
};

/* The compiler describes only the prologues of managed code. */
static void set_aot(const struct site_query *query, struct place place, const struct aot_function *function,
                    struct site *site)
{
    struct unwind_site *unwind = &site->unwind;
    unwind->frame = function->frame;
    unwind->is_funclet = function->is_funclet;
    unwind->is_thunk = function->is_thunk;
    unwind->is_generated = function->is_generated;
    unwind->hides_generated = function->resumes_methods;
    unwind->method_key = function->method_key;
    unwind->line_frame = source_lines_of_aot(query->model, query->region->module, function, place.address);
    if (query->is_timed)
        unwind->line_frame = skid_choose_line(
            query, place.load_bias + function->start, place.load_bias + function->end, unwind->line_frame,
            source_lines_of_aot(query->model, query->region->module, function, place.address - 1));
    if (query->is_interrupted && instructions_epilogue_rule(&query->code, place.load_bias + function->start,
                                                            place.load_bias + function->end, &unwind->rule))
        return;
    if (native_image_rule(place.image, place.address, &unwind->rule) < 0)
        (void)native_image_derive_rule(place.image, place.address, &unwind->rule);
}

static void set_native(const struct site_query *query, struct place place, struct site *site)
{
    struct unwind_site *unwind = &site->unwind;
    const struct module *module = query->region->module;
    unwind->is_in_runtime = module == query->model->runtime_module || module->runtime_kind == RUNTIME_NATIVE_AOT;
    if (unwind->is_in_runtime)
        work_find_functions(place.image);
    const bool has_table = native_image_rule(place.image, place.address, &unwind->rule) == 0;
    if (has_table && module == query->model->runtime_module)
        hijack_correct_rule(query->model->target,
                            place.load_bias + eh_frame_function_start(&place.image->tables, place.address),
                            &unwind->rule);
    if (has_table && module->runtime_kind == RUNTIME_NATIVE_AOT)
        exception_helpers_correct_rule(place.image, place.address, &unwind->rule);

    /* A thread that is being made starts in the middle of its parent's function. */
    unwind->follows_clone = query->is_interrupted && instructions_follow_clone(&query->code);
    if (unwind->follows_clone) {
        unwind->rule = unwind_rule_of_call(0);
        return;
    }
    /* The code itself decides in an epilogue of the runtime, as the CFI of its assembly helpers is wrong in some, and
     * where there is no CFI, as in the PLT that lld writes. With no bounds, no direct jump passes for an exit. */
    const bool is_in_epilogue = query->is_interrupted && (!has_table || unwind->is_in_runtime) &&
                                instructions_epilogue_rule(&query->code, 0, UINT64_MAX, &unwind->rule);
    if (!has_table && !is_in_epilogue && !instructions_return_from_signal(&query->code))
        (void)native_image_derive_rule(place.image, place.address, &unwind->rule);
}

bool site_native_find(const struct site_query *query, struct site *site)
{
    struct module *module = query->region->module;
    struct aot_image *aot = string_ends_with(module->name, ".dll") ? NULL : module_aot(module);
    struct place place = {.image = module_native(module)};
    if (!place.image ||
        !elf_file_code_address(&place.image->file, region_file_offset(query->region, query->address), &place.address))
        return false;
    place.load_bias = query->address - place.address;
    site->unwind.frame = native_image_frame(place.image, place.address);
    native_image_find_debug_file(place.image, query->model->target, query->region->path);

    struct aot_function function;
    if (aot && aot_image_find_function(aot, (struct aot_instance){query->model->target, place.load_bias}, place.address,
                                       &function))
        set_aot(query, place, &function, site);
    else
        set_native(query, place, site);
    return true;
}
