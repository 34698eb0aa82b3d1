#include "symbolizer/site_managed.h"

#include "symbolizer/components.h"
#include "symbolizer/names/display_name.h"
#include "symbolizer/site_inlined.h"
#include "symbolizer/skid.h"
#include "symbolizer/source_lines.h"
#include "symbolizer/unwind/stub_code.h"

#define RESUME_STUB "[stub] AsyncResume"
#define RESUMER "DispatchContinuations" /* the only dynamic methods that it calls are those stubs */

static void describe_stub(const struct frame *frame, struct frame_name *name)
{
    display_name_set_stub(name, frame->owner);
}

static void set_stub(const struct site_query *query, const char *kind, struct site *site)
{
    struct process_model *model = query->model;
    site->unwind.frame = kind ? frame_set_get(&model->fixed_frames, describe_stub, (void *)kind, (uintptr_t)kind)
                              : listed_names_address_frame(&model->listed, query->address, true);
    /* A stub that has made a call has a frame of some size. */
    site->unwind.rule.kind = query->is_interrupted ? UNWIND_STUB : UNWIND_NO_TABLE;
}

/* For code that no table accounts for. A stub makes no call, so it is never a caller. */
static bool looks_like_stub(const struct site_query *query, bool may_return)
{
    if (!query->is_interrupted)
        return false;
    if (stub_code_recognise(query->code.after, query->code.pc, may_return))
        return true;
    uint8_t bytes[STUB_CODE_MAX_BYTES];
    return !query->has_changed &&
           stub_code_recognise(target_read_up_to(query->model->target, query->code.pc, bytes, sizeof(bytes)),
                               query->code.pc, may_return);
}

static void set_function(const struct site_query *query, const struct managed_function *function, struct site *site)
{
    site->unwind.is_method = true;
    site->unwind.is_funclet = function->is_funclet;
    if (query->code.pc == function->end) /* the JIT never ends a function with a call */
        site->unwind.arrival = ARRIVAL_NOT_AFTER_CALL;
    if (query->is_interrupted &&
        instructions_epilogue_rule(&query->code, function->start, function->end, &site->unwind.rule))
        return;
    if (unwind_info_rule(function->unwind_info, function->executed, &site->unwind.rule) < 0)
        site->unwind.rule.kind = UNWIND_NO_TABLE;
    site->unwind.is_guess = query->is_interrupted && query->code.after.left == 0;
}

static uint32_t method_key(const char *assembly, uint32_t row)
{
    return assembly ? (uint32_t)hash_bytes(assembly, strlen(assembly), row) | 1 : 0;
}

/* The stub that resumes a precompiled async method is in no table, and so passes for one of its funclets. */
static void note_async(const struct assembly *image, struct unwind_site *site)
{
    struct precompiled_method method;
    if (!r2r_image_has_runtime_async(&image->code) || !assembly_identify(image, (uint32_t)site->frame->key, &method))
        return;
    site->method_key = method_key(method.assembly->name, method.row);
    site->is_thunk = site->method_key && (method.is_async_thunk || (method.is_async_body && site->is_funclet));
    const char *name = metadata_string(&method.assembly->metadata, TABLE_METHOD_DEF, method.row, METHOD_DEF_NAME);
    site->hides_generated = name && strcmp(name, RESUMER) == 0;
}

static void set_precompiled(const struct site_query *query, const struct loaded_assembly *image, struct site *site)
{
    struct assembly *assembly = image->assembly;
    struct managed_function function;
    if (!assembly_find_function(assembly, image->base, query->address, &function, &site->unwind.frame)) {
        if (looks_like_stub(query, false))
            set_stub(query, "ImportThunk", site);
        else
            site->unwind.frame = assembly_unknown_frame(assembly);
        return;
    }
    const uint32_t component = r2r_image_find_component(&assembly->code, (uint32_t)site->unwind.frame->key);
    if (component != R2R_NO_COMPONENT)
        components_find(query->model, image->holder, assembly, component);
    set_function(query, &function, site);
    note_async(assembly, &site->unwind);
    site->unwind.line_frame = source_lines_of_precompiled(query->model, image, query->address, site->unwind.frame);
    if (query->is_timed)
        site->unwind.line_frame =
            skid_choose_line(query, function.start, function.end, site->unwind.line_frame,
                             source_lines_of_precompiled(query->model, image, query->address - 1, site->unwind.frame));
}

bool site_managed_find_in_file(const struct site_query *query, struct site *site)
{
    struct module *module = query->region->module;
    struct assembly *assembly = module_assembly(module, 0);
    uint32_t rva;
    if (!assembly || assembly->code.function_count == 0 ||
        !pe_image_rva_of_offset(&assembly->pe, region_file_offset(query->region, query->address), &rva))
        return false;
    set_precompiled(query, &(struct loaded_assembly){assembly, query->address - rva, .holder = module}, site);
    return true;
}

/* In a single-file application. */
static bool find_in_image(const struct site_query *query, const struct clr_code *code, struct site *site)
{
    const struct loaded_assembly *image =
        loaded_assemblies_get_image(&query->model->assemblies, code->section_start, code->section_end);
    if (!image || !image->assembly)
        return false;
    set_precompiled(query, image, site);
    if (image->memory)
        frame_read_for_name(site->unwind.frame); /* later the process may be gone */
    return true;
}

static bool set_jit_method(const struct site_query *query, struct jit_method *method, struct site *site)
{
    struct managed_function function;
    if (!method || !method_body_find_function(&method->body, query->address, &function))
        return false;
    set_function(query, &function, site);
    site->unwind.frame = &method->frame;
    site_inlined_set_source(query, method, function.start, function.end, &site->unwind);
    site->method = method;
    site->life = method->lease ? SITE_FREEABLE : SITE_LASTING;
    if (query->model->runtime.layout.has_runtime_async && method->name.display) {
        site->unwind.method_key = method->traits.is_dynamic ? 0 : method_key(method->name.module, method->traits.row);
        site->unwind.is_thunk = method->traits.is_async_thunk;
        site->unwind.is_hidden = string_after(method->name.display, RESUME_STUB);
        site->unwind.hides_generated = string_ends_with(method->name.display, "." RESUMER);
    }
    return true;
}

/* Where a runtime from the future has moved its code map, the perf map still tells where a method starts. */
static bool find_listed_start(const struct site_query *query, struct clr_code *ret_code)
{
    const struct name_entry *entry = listed_names_newest(&query->model->listed, query->address);
    if (clr_runtime_is_trusted(&query->model->runtime) || !entry || string_after(entry->text, "stub"))
        return false;
    *ret_code = (struct clr_code){
        .kind = CLR_CODE_METHOD, .is_collectible = listed_names_is_dynamic_method(entry), .method_start = entry->start};
    return true;
}

/* For an address at which the runtime has no method now. It gives up a whole heap once that is empty, and may put stubs
 * there. Stubs jump, and do not call. */
static bool was_freed(const struct site_query *query, const struct clr_code *code, const struct site *site)
{
    if (code->kind == CLR_CODE_STUB)
        return code->is_collectible && (!query->is_interrupted || query->has_changed);
    if (code->is_collectible || query->region->path)
        return code->is_collectible;
    return query->is_unmapped || (!query->is_interrupted && site->unwind.arrival == ARRIVAL_AFTER_CALL) ||
           listed_names_is_dynamic_method(listed_names_newest(&query->model->listed, query->address));
}

/* Up to .NET 6, a method's first entry point calls the runtime, which never returns there. */
static bool calls_runtime(const struct site_query *query)
{
    const uint64_t target = instructions_call_target(query->code.after, query->code.pc);
    const struct region *region = target ? address_space_find(&query->model->space, target) : NULL;
    return query->is_interrupted && region && region->module == query->model->runtime_module;
}

/* Older runtimes keep many of their stubs out of the code map, and any other JIT in the process has memory just like
 * theirs. */
static bool is_stub(const struct site_query *query, const struct clr_code *code)
{
    const struct name_entry *entry = listed_names_newest(&query->model->listed, query->address);
    return (code->kind == CLR_CODE_STUB && clr_runtime_is_trusted(&query->model->runtime)) ||
           (entry && string_after(entry->text, "stub")) || calls_runtime(query) || looks_like_stub(query, true);
}

bool site_managed_find_in_runtime(const struct site_query *query, struct site *site)
{
    struct process_model *model = query->model;
    struct jit_method *known = jit_methods_find(&model->methods, query->address);
    if (known && jit_methods_is_current(&model->methods, known, query->time))
        return set_jit_method(query, known, site);

    process_model_check_runtime(model);
    struct clr_code code = {0};
    const int result = clr_code_map_find(&model->code_map, query->address, &code);
    if ((result < 0 || code.kind == CLR_CODE_NONE) && !find_listed_start(query, &code) && result < 0)
        return set_jit_method(query, known, site);

    if (code.kind == CLR_CODE_PRECOMPILED)
        return find_in_image(query, &code, site);
    struct jit_method *method;
    if (code.kind == CLR_CODE_METHOD && jit_methods_read(&model->methods, &code, query->address, &method) == 0)
        return set_jit_method(query, method, site);
    if ((known && code.kind != CLR_CODE_STUB) || was_freed(query, &code, site)) {
        site->life = SITE_FREEABLE;
        (void)set_jit_method(query, known, site);
        return true;
    }
    if (code.kind == CLR_CODE_METHOD || query->region->path || !is_stub(query, &code))
        return false;
    const unsigned kind = clr_runtime_is_trusted(&model->runtime) ? code.stub_kind : 0;
    set_stub(query, clr_layout_stub_name(&model->runtime.layout, kind), site);
    site->life = SITE_PROVISIONAL;
    return true;
}
