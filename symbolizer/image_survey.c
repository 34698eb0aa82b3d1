#include "symbolizer/image_survey.h"

#define MAX_TROUBLES 5

struct survey {
    struct process_model *model;
    struct text *troubles;
    unsigned trouble_count;
    struct hash_map seen;
};

static bool begin_trouble(struct survey *survey)
{
    if (survey->trouble_count++ >= MAX_TROUBLES)
        return false;
    text_add(survey->troubles, survey->troubles->length > 0 ? "; " : "");
    return true;
}

static bool is_new(struct survey *survey, const void *image)
{
    return !hash_map_number(&survey->seen, (uintptr_t)image) &&
           hash_map_set_number(&survey->seen, (uintptr_t)image, 1) == 0;
}

static void survey_assembly(struct survey *survey, struct assembly *assembly)
{
    const uint32_t count = assembly && is_new(survey, assembly) ? assembly_count_nameless(assembly) : 0;
    if (count == 0 || !begin_trouble(survey))
        return;
    assembly_add_file_name(assembly, survey->troubles);
    if (assembly->code.owners)
        text_printf(survey->troubles, " has %u precompiled methods that it does not name", count);
    else
        text_add(survey->troubles, " has precompiled code whose tables dnprof cannot read");
}

static void survey_aot(struct survey *survey, const struct region *region)
{
    struct aot_image *image = module_aot(region->module);
    if (!image || !is_new(survey, image) || aot_image_tables(image)->has_stack_traces)
        return;
    (void)native_image_frame(image->native, 0); /* as a sample would */
    native_image_find_debug_file(image->native, survey->model->target, region->path);
    if (native_image_wants_debug_file(image->native) && begin_trouble(survey))
        text_printf(survey->troubles, "%s " AOT_ADVICE_FOR_NAMES, region->module->name);
}

static int survey_section(void *context, const struct clr_section *section)
{
    struct survey *survey = context;
    const struct loaded_assembly *image =
        section->kind == CLR_CODE_PRECOMPILED
            ? loaded_assemblies_get_image(&survey->model->assemblies, section->start, section->end)
            : NULL;
    if (image)
        survey_assembly(survey, image->assembly);
    return 0;
}

void image_survey_run(struct process_model *model, struct text *troubles)
{
    struct survey survey = {model, .troubles = troubles};
    ARRAY_FOREACH(region, &model->space.regions) {
        if (!region->module)
            continue;
        survey_aot(&survey, region);
        survey_assembly(&survey, module_assembly(region->module, 0));
    }
    if (model->runtime_module && model->runtime.file.bundle_offset)
        (void)clr_code_map_visit_sections(&model->runtime, survey_section, &survey);
    if (survey.trouble_count > MAX_TROUBLES)
        text_printf(troubles, "; and %u more", survey.trouble_count - MAX_TROUBLES);
    hash_map_done(&survey.seen);
}
