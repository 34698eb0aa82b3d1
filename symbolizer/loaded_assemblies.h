/* The assemblies that a runtime has loaded, by their Module. Precompiled ones are read from the file that is mapped,
 * which other processes share. All others are read from the target's memory, so it does not matter where they came
 * from: a deleted file, a compressed bundle, an array of bytes. */
#pragma once

#include "symbolizer/address_space.h"

struct loaded_assembly {
    struct assembly *assembly; /* NULL if it is damaged or was emitted */
    uint64_t base;
    bool is_emitted;
    struct module *holder; /* the file that owns the assembly, if one does */
    struct blob *memory;   /* if set, both it and the assembly are this process's own */
};

/* What a MethodDesc says besides the name. */
struct method_traits {
    bool is_dynamic;
    bool is_async_thunk;
    uint32_t row;
};

/* Set `runtime` and `space`, and leave the rest zero. */
struct loaded_assemblies {
    const struct clr_runtime *runtime;
    const struct address_space *space;
    const char *bundle_name; /* stands for the file of one that is only in memory; may be NULL */
    struct hash_map by_base;
    struct hash_map by_module; /* points into `by_base` */
};

/* For a module that is never unloaded. NULL if the runtime's structures cannot be read. */
const struct loaded_assembly *loaded_assemblies_get(struct loaded_assemblies *loaded, uint64_t module);
/* The precompiled image that is mapped at [start, end). That takes no layout, and a composite image has no module. */
const struct loaded_assembly *loaded_assemblies_get_image(struct loaded_assemblies *loaded, uint64_t start,
                                                          uint64_t end);
/* As loaded_assemblies_get(), for any module. The next assembly may get the Module of a collectible one, so nothing of
 * that is kept: it is read into a zeroed `passing`, which the caller releases. */
const struct loaded_assembly *loaded_assemblies_find(struct loaded_assemblies *loaded, uint64_t module,
                                                     bool is_collectible, struct loaded_assembly *passing);
void loaded_assembly_done(struct loaded_assembly *loaded);
/* Whether only the runtime's own tables can have that row: the assembly was emitted, or a hot reload has added it. */
bool loaded_assembly_is_in_tables(const struct loaded_assembly *loaded, enum metadata_table table, uint32_t row);
/* Fills a cleared `name` for the method with that MethodDesc. `ret_traits` is set even if it has no name. */
bool loaded_assemblies_name_method(struct loaded_assemblies *loaded, uint64_t method_desc, bool is_collectible,
                                   struct frame_name *name, struct method_traits *ret_traits);
/* The memory of those that are this process's own. */
size_t loaded_assemblies_bytes(const struct loaded_assemblies *loaded);
void loaded_assemblies_done(struct loaded_assemblies *loaded);
