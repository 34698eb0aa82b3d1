/* The files that processes map. What is parsed of a file is shared by every process that maps it. */
#pragma once

#include "symbolizer/assembly/assembly.h"
#include "symbolizer/clr/hijack.h"
#include "symbolizer/clr/runtime.h"
#include "symbolizer/native/native_image.h"
#include "symbolizer/pdb_finder.h"

struct module {
    struct module_cache *cache;
    unsigned references;
    struct file_identity identity;
    char *name;
    struct blob *bytes;
    bool has_tried_native, has_tried_runtime, is_runtime;
    struct native_image *native;
    struct clr_file runtime;
    bool has_tried_hijack, has_hijack;
    struct hijack_code hijack;
    struct hash_map assembly_by_origin;
};

/* A zeroed cache is empty. It must outlive its modules. */
struct module_cache {
    ARRAY(struct module *) modules;
    struct pdb_finder *pdbs;       /* if set, frames have source lines */
    unsigned reserved_descriptors; /* a process keeps no file open that would leave fewer */
    bool names_at_once;            /* what a frame's name needs is read when the frame is found, not when it is named */
};

/* A new reference to the module of a mapping: a file, or the vDSO. */
int module_open(struct module_cache *cache, const struct target *target, const struct mapping *mapping,
                struct module **ret_module);
struct module *module_ref(struct module *module);
void module_unref(struct module *module);
/* The memory that has gone into it. */
size_t module_bytes(const struct module *module);
void module_cache_done(struct module_cache *cache);

/* Each parses on first use, and gives NULL if the file is something else. */
struct native_image *module_native(struct module *module);
const struct clr_file *module_runtime(struct module *module);
const struct hijack_code *module_hijack_code(struct module *module);
/* `origin` is 0, or the offset of an assembly in a single-file application. */
struct assembly *module_assembly(struct module *module, uint64_t origin);
