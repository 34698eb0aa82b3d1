#include "userspace/process/discovery.h"

#include <fcntl.h>

#include "base/io.h"

/* The runtime's code is over 4 MB, in one mapping or two. */
#define MIN_RUNTIME_MAPPING_BYTES (3 * MIB / 2)
#define MAX_REMEMBERED_FILES 4096
#define DESCRIPTORS_FOR_A_LOOK 8

struct search {
    struct discovery *discovery;
    const struct live_process *process;
    bool has_runtime;
    struct clr_version version;
};

static uint64_t file_key(const struct mapping *mapping)
{
    return hash_bytes(mapping->path, strlen(mapping->path), hash_mix(mapping->inode) + mapping->end - mapping->start);
}

bool discovery_may_be_runtime(const struct discovery *discovery, const struct mapping *mapping)
{
    return mapping->inode && mapping->end - mapping->start >= MIN_RUNTIME_MAPPING_BYTES &&
           !string_after(mapping->path, "/memfd:doublemapper") &&
           !hash_map_number(&discovery->other_files, file_key(mapping));
}

static void try_mapping(void *context, const struct mapping *mapping)
{
    struct search *search = context;
    struct discovery *discovery = search->discovery;
    struct module *module;
    if (search->has_runtime || !discovery_may_be_runtime(discovery, mapping) ||
        module_open(discovery->modules, &search->process->target, mapping, &module) < 0)
        return;
    const struct clr_file *runtime = module_runtime(module);
    if (runtime) {
        search->has_runtime = true;
        search->version = runtime->version;
    } else {
        if (discovery->other_files.count >= MAX_REMEMBERED_FILES)
            hash_map_done(&discovery->other_files);
        (void)hash_map_set_number(&discovery->other_files, file_key(mapping), 1);
    }
    module_unref(module);
}

bool discovery_chooses(struct discovery *discovery, pid_t pid, const struct mapping *mapping)
{
    /* A file that cannot be opened would make a .NET process look like any other. */
    if (!io_has_spare_descriptors(DESCRIPTORS_FOR_A_LOOK)) {
        discovery->lacks_descriptors = true;
        return false;
    }
    AUTO(live_process_close) struct live_process process;
    if (live_process_open(&process, pid) < 0)
        return false;
    struct search search = {.discovery = discovery, .process = &process};
    if (mapping)
        try_mapping(&search, mapping);
    else
        (void)live_process_list_mappings(&process, try_mapping, &search);
    if (!search.has_runtime)
        return false;

    AUTO(process_labels_done) struct process_labels labels = {0};
    process_labels_read(&labels, &process);
    process_labels_set_runtime(&labels, search.version);
    return label_rules_choose(discovery->rules, &labels);
}

void discovery_list_processes(discovery_handler_fn *handle, void *context)
{
    AUTO_CLOSEDIR DIR *processes = io_open_folder(AT_FDCWD, "/proc");
    for (const struct dirent *entry; processes && (entry = readdir(processes));)
        if (is_digit(entry->d_name[0]))
            handle(context, (pid_t)strtol(entry->d_name, NULL, 10));
}

void discovery_done(struct discovery *discovery)
{
    hash_map_done(&discovery->other_files);
}
