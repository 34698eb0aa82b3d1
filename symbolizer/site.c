#include "symbolizer/site.h"

#include "symbolizer/site_managed.h"
#include "symbolizer/site_native.h"

static void read_code(struct site_query *query, const struct thread_state *thread, uint64_t pc)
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

static void describe_unreadable(const struct frame *frame, struct frame_name *name)
{
    const char *file = path_file_name(frame->owner);
    frame_name_set_placeholder(name, string_ends_with(file, ".dll") ? FRAME_MANAGED : FRAME_NATIVE, file);
    text_add(&name->module, name->kind == FRAME_MANAGED ? file : "");
}

/* The frame pointer of an on-stack replacement on .NET 11 gives the method's own entry as its return address. */
static bool is_entry_of_replacement(const struct site_query *query)
{
    const struct name_entry *entry = listed_names_newest(&query->model->listed, query->code.pc);
    return !query->is_interrupted && entry && entry->start == query->code.pc;
}

/* Code of another JIT, such as Mono's, or of a runtime whose memory has gone. */
static void set_listed(const struct site_query *query, struct site *site)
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
    site->unwind.is_hidden = !entry && is_entry_of_replacement(query);
    if (!entry || model->runtime_module)
        return;

    uint8_t bytes[32];
    const struct cursor prologue = target_read_up_to(model->target, entry->start, bytes, sizeof(bytes));
    if (!query->is_interrupted ||
        !instructions_epilogue_rule(&query->code, entry->start, entry->start + entry->size, &site->unwind.rule))
        (void)instructions_prologue_rule(prologue, query->code.pc - entry->start, &site->unwind.rule);
}

static void classify(const struct site_query *query, struct site *site)
{
    const struct region *region = query->region;
    if (region->module && (site_native_find(query, site) || site_managed_find_in_file(query, site)))
        return;
    if (query->model->runtime_module && site_managed_find_in_runtime(query, site))
        return;
    if (region->path && !listed_names_newest(&query->model->listed, query->address))
        site->unwind.frame = frame_set_get(&query->model->fixed_frames, describe_unreadable, (void *)region->path,
                                           (uintptr_t)region->path);
    else
        set_listed(query, site);
}

bool site_find(struct process_model *model, const struct thread_state *thread, uint64_t pc, bool is_interrupted,
               struct site *ret_site)
{
    struct site_query query = {.model = model,
                               .time = thread->time,
                               .address = pc - !is_interrupted,
                               .is_interrupted = is_interrupted,
                               .is_timed = site_is_timed(thread, pc, is_interrupted)};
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
        frame_read_for_name(site.unwind.frame);
    if (allowance_refusals() != refusals)
        model->refused_path = query.region->path ? query.region->path : "";
    if (instructions_return_from_signal(&query.code))
        site.unwind.rule.kind = UNWIND_SIGNAL;
    *ret_site = site;
    return site.unwind.frame || site.life == SITE_FREEABLE;
}
