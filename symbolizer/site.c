#include "symbolizer/site.h"

#include "symbolizer/names/display_name.h"
#include "symbolizer/source_lines.h"
#include "symbolizer/unwind/instructions.h"

struct query {
    struct process_model *model;
    const struct region *region;
    uint64_t time;
    uint64_t address; /* inside the instruction in question: for a return address, the call before it */
    bool is_interrupted;
    bool is_unmapped; /* by now */
    bool has_changed; /* since the sample, which can be told for its leaf only */
    struct code_window code;
    uint8_t code_bytes[CODE_BYTES_BEFORE + CODE_BYTES_AFTER];
};

static void read_code(struct query *query, const struct thread_state *thread, uint64_t pc)
{
    const struct region *region = query->region;
    const uint64_t start = pc - MIN(pc - region->start, CODE_BYTES_BEFORE);
    struct cursor in = target_read_up_to(query->model->target, start, query->code_bytes, sizeof(query->code_bytes));
    query->is_unmapped = in.failed;
    if (in.failed && region->module)
        in = blob_up_to(region->module->bytes, region_file_offset(region, start), sizeof(query->code_bytes));
    query->code = (struct code_window){.pc = pc, .before = cursor_split(&in, pc - start)};
    query->code.after = in;
    if (pc == thread->registers[REGISTER_PC] && thread->code.left > 0) {
        query->has_changed = !cursor_accept(&in, thread->code.at, MIN(thread->code.left, in.left));
        query->code.after = thread->code;
    }
}

static void describe_stub(const struct frame *frame, struct frame_name *name)
{
    display_name_set_stub(name, frame->owner);
}

static void describe_unreadable(const struct frame *frame, struct frame_name *name)
{
    frame_name_set_placeholder(name, FRAME_NATIVE, path_file_name(frame->owner));
}

static struct frame *fixed_frame(struct process_model *model, frame_describe_fn *describe, const char *text)
{
    return frame_set_get(&model->fixed_frames, describe, (void *)text, (uintptr_t)text);
}

static void set_stub(const struct query *query, const char *kind, struct site *site)
{
    struct process_model *model = query->model;
    site->unwind.frame = kind ? fixed_frame(model, describe_stub, kind)
                              : listed_names_address_frame(&model->listed, query->address, true);
    /* A stub that has made a call has a frame of some size. */
    site->unwind.rule.kind = query->is_interrupted ? UNWIND_STUB : UNWIND_NO_TABLE;
}

static void set_managed(const struct query *query, const struct managed_function *function, struct site *site)
{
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

static bool find_native(const struct query *query, struct site *site)
{
    struct module *module = query->region->module;
    struct native_image *image = module_native(module);
    uint64_t address;
    if (!image || !elf_file_code_address(&image->file, region_file_offset(query->region, query->address), &address))
        return false;
    site->unwind.frame = native_image_frame(image, address);
    site->unwind.is_in_runtime = module == query->model->runtime_module;
    native_image_find_debug_file(image, query->model->target, query->region->path);

    /* The code itself decides in an epilogue of the runtime, as the CFI of its assembly helpers is wrong in some, and
     * where there is no CFI, as in the PLT that lld writes. With no bounds, no direct jump passes for an exit. */
    const bool has_table = native_image_rule(image, address, &site->unwind.rule) == 0;
    if (has_table && site->unwind.is_in_runtime)
        hijack_correct_rule(query->model->target,
                            query->address - address + eh_frame_function_start(&image->tables, address),
                            &site->unwind.rule);
    if (query->is_interrupted && (!has_table || (site->unwind.is_in_runtime && !ARCHITECTURE_LINK_REGISTER)))
        (void)instructions_epilogue_rule(&query->code, 0, UINT64_MAX, &site->unwind.rule);
    site->unwind.follows_clone = query->is_interrupted && !has_table && instructions_follow_clone(&query->code);
    if (site->unwind.follows_clone)
        site->unwind.rule = unwind_rule_of_call(0);
    return true;
}

static void set_precompiled(const struct query *query, struct assembly *assembly, uint64_t base, struct site *site)
{
    struct managed_function function;
    if (!assembly_find_function(assembly, base, query->address, &function, &site->unwind.frame)) {
        set_stub(query, "ImportThunk", site);
        return;
    }
    set_managed(query, &function, site);
    site->unwind.line_frame =
        source_lines_of_precompiled(query->model, assembly, base, query->address, site->unwind.frame);
}

static bool find_precompiled_file(const struct query *query, struct site *site)
{
    struct assembly *assembly = module_assembly(query->region->module, 0);
    uint32_t rva;
    if (!assembly || assembly->code.function_count == 0 ||
        !pe_image_rva_of_offset(&assembly->pe, region_file_offset(query->region, query->address), &rva))
        return false;
    set_precompiled(query, assembly, query->address - rva, site);
    return true;
}

/* Naming a frame once reads all that naming it later needs. */
static void read_for_name(const struct frame *frame)
{
    AUTO(frame_name_done) struct frame_name name = {0};
    if (frame)
        frame_describe(frame, &name);
}

/* In a single-file application. */
static bool find_precompiled_module(const struct query *query, uint64_t module, struct site *site)
{
    const struct loaded_assembly *loaded = loaded_assemblies_get(&query->model->assemblies, module);
    if (!loaded || !loaded->assembly)
        return false;
    set_precompiled(query, loaded->assembly, loaded->base, site);
    if (loaded->memory)
        read_for_name(site->unwind.frame); /* later the process may be gone */
    return true;
}

static bool set_jit_method(const struct query *query, struct jit_method *method, struct site *site)
{
    struct managed_function function;
    if (!method || !method_body_find_function(&method->body, query->address, &function))
        return false;
    set_managed(query, &function, site);
    site->unwind.frame = &method->frame;
    site->unwind.line_frame = source_lines_of_jit_method(query->model, method, query->address);
    site->method = method;
    site->life = method->lease ? SITE_FREEABLE : SITE_LASTING;
    return true;
}

/* Where a runtime from the future has moved its code map, the perf map still tells where a method starts. */
static bool find_listed_start(const struct query *query, struct clr_code *ret_code)
{
    const struct name_entry *entry = listed_names_newest(&query->model->listed, query->address);
    if (query->model->runtime.is_known_version || !entry || string_after(entry->text, "stub"))
        return false;
    *ret_code = (struct clr_code){
        .kind = CLR_CODE_METHOD, .is_collectible = listed_names_is_dynamic_method(entry), .method_start = entry->start};
    return true;
}

/* For an address at which the runtime has no method now. It gives up a whole heap once that is empty, and may put stubs
 * there. Stubs jump, and do not call. */
static bool was_freed(const struct query *query, const struct clr_code *code, const struct site *site)
{
    if (code->kind == CLR_CODE_STUB)
        return code->is_collectible && (!query->is_interrupted || query->has_changed);
    if (code->is_collectible || query->region->path)
        return code->is_collectible;
    return query->is_unmapped || (!query->is_interrupted && site->unwind.arrival == ARRIVAL_AFTER_CALL) ||
           listed_names_is_dynamic_method(listed_names_newest(&query->model->listed, query->address));
}

static bool find_in_runtime(const struct query *query, struct site *site)
{
    struct process_model *model = query->model;
    struct jit_method *known = jit_methods_find(&model->methods, query->address);
    if (known && jit_methods_is_current(&model->methods, known, query->time))
        return set_jit_method(query, known, site);

    struct clr_code code = {0};
    const int result = clr_code_map_find(&model->code_map, query->address, &code);
    if ((result < 0 || code.kind == CLR_CODE_NONE) && !find_listed_start(query, &code) && result < 0)
        return set_jit_method(query, known, site);

    if (code.kind == CLR_CODE_PRECOMPILED)
        return find_precompiled_module(query, code.module, site);
    struct jit_method *method;
    if (code.kind == CLR_CODE_METHOD && jit_methods_read(&model->methods, &code, query->address, &method) == 0)
        return set_jit_method(query, method, site);
    if ((known && code.kind != CLR_CODE_STUB) || was_freed(query, &code, site)) {
        site->life = SITE_FREEABLE;
        (void)set_jit_method(query, known, site);
        return true;
    }
    if (code.kind == CLR_CODE_METHOD || query->region->path)
        return false;
    set_stub(query, display_name_of_stub_kind(code.stub_kind), site);
    site->life = SITE_PROVISIONAL;
    return true;
}

/* Code of another JIT, such as Mono's, or of a runtime whose memory has gone. */
static void set_listed(const struct query *query, struct site *site)
{
    struct process_model *model = query->model;
    const struct name_entry *entry = listed_names_newest(&model->listed, query->address);
    site->life = SITE_PROVISIONAL;
    if (model->runtime_module && listed_names_is_dynamic_method(entry)) {
        site->life = SITE_FREEABLE;
        return;
    }
    site->unwind.frame = entry ? listed_names_entry_frame(&model->listed, entry)
                               : listed_names_address_frame(&model->listed, query->address, false);
    site->unwind.is_guess = true;
    if (!entry || model->runtime_module)
        return;

    uint8_t bytes[32];
    const struct cursor prologue = target_read_up_to(model->target, entry->start, bytes, sizeof(bytes));
    if (!query->is_interrupted ||
        !instructions_epilogue_rule(&query->code, entry->start, entry->start + entry->size, &site->unwind.rule))
        (void)instructions_prologue_rule(prologue, query->code.pc - entry->start, &site->unwind.rule);
}

static void classify(const struct query *query, struct site *site)
{
    const struct region *region = query->region;
    if (region->module && (find_native(query, site) || find_precompiled_file(query, site)))
        return;
    if (query->model->runtime_module && find_in_runtime(query, site))
        return;
    if (region->path && !listed_names_newest(&query->model->listed, query->address))
        site->unwind.frame = fixed_frame(query->model, describe_unreadable, region->path);
    else
        set_listed(query, site);
}

bool site_find(struct process_model *model, const struct thread_state *thread, uint64_t pc, bool is_interrupted,
               struct site *ret_site)
{
    struct query query = {
        .model = model, .time = thread->time, .address = pc - !is_interrupted, .is_interrupted = is_interrupted};
    query.region = address_space_find(&model->space, query.address);
    if (!query.region)
        return false;
    const uint64_t refusals = allowance_refusals();
    read_code(&query, thread, pc);

    struct site site = {.unwind.rule.kind = UNWIND_NO_TABLE};
    if (query.code.before.left > 0)
        site.unwind.arrival = instructions_follow_call(&query.code) ? ARRIVAL_AFTER_CALL : ARRIVAL_NOT_AFTER_CALL;
    classify(&query, &site);
    if (query.region->module && model->module_cache->names_at_once)
        read_for_name(site.unwind.frame);
    if (allowance_refusals() != refusals)
        model->refused_path = query.region->path ? query.region->path : "";
    if (instructions_return_from_signal(&query.code))
        site.unwind.rule.kind = UNWIND_SIGNAL;
    *ret_site = site;
    return site.unwind.frame || site.life == SITE_FREEABLE;
}
