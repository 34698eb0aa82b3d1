/* The symbolizer's entry: everything that is known of one process, from which its samples become frames. */
#pragma once

#include "base/string_table.h"
#include "symbolizer/jit_methods.h"
#include "symbolizer/unwind/walker.h"

struct process_view {
    const struct target *target;
    struct module_cache *module_cache;
    struct hash_map modules; /* a reference to each that has been mapped, as frames may outlast a mapping */
    struct string_table paths;
    struct address_space space;
    unsigned mapping_count;
    size_t freeable_after_trim;
    bool lacks_descriptors;   /* a mapped file was not kept open for that reason. Whoever adds it again clears this */
    const char *refused_path; /* of the latest code whose names did not fit their allowance; "" for generated code */

    struct module *runtime_module; /* NULL if no .NET runtime is mapped */
    struct clr_runtime runtime;
    struct clr_code_map code_map;
    struct loaded_assemblies assemblies;
    struct listed_names listed;
    struct jit_methods methods;

    struct frame_set fixed_frames; /* those that stand for a kind of stub or an unreadable file */
    struct frame_set line_frames;
    struct hash_map site_by_pc;
    struct arena sites;
};

/* `target` and `module_cache` must outlive the view, and the view its frames. */
int process_view_new(const struct target *target, struct module_cache *module_cache, struct process_view **ret_view);
void process_view_free(struct process_view *view);
/* Makes it as new. No frame of it may be in use. */
void process_view_clear(struct process_view *view);
/* Its memory, without that of its modules, which other processes may share. */
size_t process_view_bytes(const struct process_view *view);
/* For a message: what has lost names as they did not fit an allowance, or NULL. */
const char *process_view_refused_source(const struct process_view *view);

/* Opens the mapped file now, while it is there. */
int process_view_add_mapping(struct process_view *view, const struct mapping *mapping);
/* For when the mappings are known and sampling is about to start. */
void process_view_prepare(struct process_view *view);
/* Forgets what has piled up in a process that keeps making and freeing code. No frame of it may be in use. */
void process_view_trim(struct process_view *view);
/* Compares it with `current`, a list of the mappings that was made by `time`. Gives the number of files that it holds
 * and that are no longer mapped. */
size_t process_view_note_unmapped(struct process_view *view, const struct address_space *current, uint64_t time);
/* Lets go of the regions that were gone by `time`, and of the files that no region has any more. No frame of it may be
 * in use, and no sample from before `time` may still come. */
void process_view_drop_unmapped(struct process_view *view, uint64_t time);
/* Replaces `walk`. Mappings and listed names up to the sample's time must have been added. */
void process_view_walk(struct process_view *view, const struct thread_state *thread, struct walk *walk);
/* The same for a stack that the runtime has walked: return addresses, leaf first. */
void process_view_name_addresses(struct process_view *view, uint64_t time, struct cursor addresses, struct walk *walk);
