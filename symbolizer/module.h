/* The files that processes map. What is parsed of a file is shared by every process that maps it. */
#pragma once

#include "symbolizer/aot/aot_image.h"
#include "symbolizer/assembly/assembly.h"
#include "symbolizer/clr/hijack.h"
#include "symbolizer/clr/runtime.h"
#include "symbolizer/native/native_image.h"
#include "symbolizer/pdb_finder.h"

/* The runtime that a file holds. */
enum runtime_kind {
    RUNTIME_NONE,
    RUNTIME_CORECLR,
    RUNTIME_NATIVE_AOT,
};

/* The smallest Native AOT program has more code than this, which spares most files a look. */
#define MODULE_MIN_RUNTIME_BYTES (384 * KIB)

struct module {
    struct module_cache *cache;
    unsigned references;
    struct file_identity identity;
    char *name;
    struct blob *bytes;
    bool has_tried_native, has_tried_runtime;
    enum runtime_kind runtime_kind;
    struct native_image *native;
    struct clr_file runtime;
    struct aot_file aot_file;
    struct aot_image *aot;
    bool has_tried_hijack, has_hijack;
    struct hijack_code hijack;
    struct hash_map assembly_by_origin;
    struct hash_map
        unpacked_by_origin; /* the bytes of compressed assemblies; the module itself where they are damaged */
    ARRAY(struct module *) components; /* of its composite image, with a reference to each */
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
/* Gives back the pages of assemblies, most of which were read only once: for a rule, a name or a type. */
void module_cache_sweep(const struct module_cache *cache);
void module_cache_done(struct module_cache *cache);

enum runtime_kind module_runtime_kind(struct module *module);
/* For a module that holds a runtime. */
struct clr_version module_runtime_version(const struct module *module);

/* Each parses on first use, and gives NULL if the file is something else. */
struct native_image *module_native(struct module *module);
struct aot_image *module_aot(struct module *module);
const struct hijack_code *module_hijack_code(struct module *module);
/* `origin` is 0, or the offset of an assembly in a single-file application. */
struct assembly *module_assembly(struct module *module, uint64_t origin);
/* The one of that file name, in a single-file application. */
struct assembly *module_bundled_assembly(struct module *module, const char *name);
