#include "userspace/process/discovery.h"

#include <fcntl.h>

#include "base/io.h"

#define MAX_REMEMBERED_FILES 4096
#define DESCRIPTORS_FOR_A_LOOK 8

struct search {
    struct discovery *discovery;
    const struct live_process *process;
    enum runtime_kind kind;
    struct clr_version version;
};

static uint64_t file_key(const struct mapping *mapping)
{
    return hash_bytes(mapping->path, strlen(mapping->path), hash_mix(mapping->inode) + mapping->end - mapping->start);
}

bool discovery_may_be_runtime(const struct discovery *discovery, const struct mapping *mapping)
{
    return mapping->inode && mapping->end - mapping->start >= MODULE_MIN_RUNTIME_BYTES &&
           !string_ends_with(mapping->path, ".dll") && !string_after(mapping->path, "/memfd:doublemapper") &&
           !hash_map_number(&discovery->other_files, file_key(mapping));
}

static void try_mapping(void *context, const struct mapping *mapping)
{
    struct search *search = context;
    struct discovery *discovery = search->discovery;
    struct module *module;
    if (search->kind == RUNTIME_CORECLR || !discovery_may_be_runtime(discovery, mapping) ||
        module_open(discovery->modules, &search->process->target, mapping, &module) < 0)
        return;
    const enum runtime_kind kind = module_runtime_kind(module);
    if (kind != RUNTIME_NONE && (kind == RUNTIME_CORECLR || search->kind == RUNTIME_NONE)) {
        search->kind = kind;
        search->version = module_runtime_version(module);
    } else if (kind == RUNTIME_NONE) {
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
    if (search.kind == RUNTIME_NONE)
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
