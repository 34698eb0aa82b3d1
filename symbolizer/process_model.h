/* Everything that is known of one process's code: its mappings, its runtime, its methods and their names.
 * process_walk.h turns its samples into frames with that. */
#pragma once

#include "base/string_table.h"
#include "symbolizer/inlinees.h"

/* What is known of each pc. */
struct site_cache {
    struct hash_map by_pc;
    struct hash_map inlined_frames; /* by site and callee */
    struct arena storage;
};

struct process_model {
    const struct target *target;
    struct module_cache *module_cache;
    struct hash_map modules; /* a reference to each that has been mapped, as frames may outlast a mapping */
    struct string_table paths;
    struct address_space space;
    unsigned mapping_count;
    size_t freeable_after_trim;
    bool lacks_descriptors;   /* a mapped file was not kept open for that reason. Whoever adds it again clears this */
    const char *refused_path; /* of the latest code whose names did not fit their allowance; "" for generated code */

    struct module *aot_module; /* the first Native AOT file that is mapped, or NULL */
    uint64_t aot_load_bias;
    struct module *runtime_module; /* NULL unless CoreCLR is mapped, which the next fields are about */
    struct clr_runtime runtime;
    struct clr_code_map code_map;
    struct loaded_assemblies assemblies;
    struct listed_names listed;
    struct jit_methods methods;
    struct inlinees inlinees;

    struct frame_set fixed_frames; /* those that stand for a kind of stub or an unreadable file */
    struct frame_set line_frames;
    /* A timer may stop a thread at any instruction, so such sites keep coming, and each is seldom met again. */
    struct site_cache timed_sites, other_sites;
    struct hash_map type_names; /* of the types in the runtime's events, as far as they have been read */
    struct arena type_name_storage;
};

/* `target` and `module_cache` must outlive the model, and the model its frames. */
int process_model_new(const struct target *target, struct module_cache *module_cache, struct process_model **ret_model);
void process_model_free(struct process_model *model);
/* Makes it as new. No frame of it may be in use. */
void process_model_clear(struct process_model *model);
/* Its memory, without that of its modules, which other processes may share. */
size_t process_model_bytes(const struct process_model *model);
/* For a message: what has lost names as they did not fit an allowance, or NULL. */
const char *process_model_refused_source(const struct process_model *model);

/* The file of its .NET runtime, of either kind, or NULL. CoreCLR comes before a library that was compiled ahead of
 * time. */
static inline struct module *process_model_runtime(const struct process_model *model)
{
    return model->runtime_module ? model->runtime_module : model->aot_module;
}

static inline struct site_cache *process_model_sites(struct process_model *model, bool is_timed)
{
    return is_timed ? &model->timed_sites : &model->other_sites;
}

/* Checks the layout of CoreCLR's structures, if that can be done by now and has not been. */
void process_model_check_runtime(struct process_model *model);

/* Opens the mapped file now, while it is there. */
int process_model_add_mapping(struct process_model *model, const struct mapping *mapping);
/* For when the mappings are known and sampling is about to start. */
void process_model_prepare(struct process_model *model);
/* Forgets what has piled up: timed sites, and the methods of a process that keeps making and freeing code. No frame of
 * it may be in use. */
void process_model_trim(struct process_model *model);
/* Compares it with `current`, a list of the mappings that was made by `time`. Gives the number of files that it holds
 * and that are no longer mapped. */
size_t process_model_note_unmapped(struct process_model *model, const struct address_space *current, uint64_t time);
/* Lets go of the regions that were gone by `time`, and of the files that no region has any more. No frame of it may be
 * in use, and no sample from before `time` may still come. */
void process_model_drop_unmapped(struct process_model *model, uint64_t time);
size_t process_model_type_name_bytes(const struct process_model *model);
void process_model_forget_type_names(struct process_model *model);
/* Empties both caches of sites. No walk may be under way. */
void process_model_forget_sites(struct process_model *model);
