/* Tells .NET processes from others by the files that they map. Each file is looked into once. */
#pragma once

#include "symbolizer/module.h"
#include "userspace/process/process_labels.h"

/* Set `rules` and `modules`, and leave the rest zero. */
struct discovery {
    const struct label_rules *rules;
    struct module_cache *modules;
    struct hash_map other_files; /* those known not to be a runtime */
    bool lacks_descriptors;      /* so a process was not looked at. Whoever offers all pids again clears this */
};

typedef void discovery_handler_fn(void *context, pid_t pid);

/* A quick test, for every mapping that any process makes. */
bool discovery_may_be_runtime(const struct discovery *discovery, const struct mapping *mapping);
/* Whether the process is one to profile. `mapping` is a new one of it; with NULL all its mappings are tried. */
bool discovery_chooses(struct discovery *discovery, pid_t pid, const struct mapping *mapping);
/* Offers every pid. For the start, and for when events have been lost. */
void discovery_list_processes(discovery_handler_fn *handle, void *context);
void discovery_done(struct discovery *discovery);
