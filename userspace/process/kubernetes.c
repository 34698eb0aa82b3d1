#include "userspace/process/kubernetes.h"

#include <fcntl.h>

#include "base/io.h"

/* Of the entry that ends so, the part before that, cut at its underscores, which no name in Kubernetes has. */
static bool find_entry(const char *log_folder, const char *folder_name, const char *ending, struct text *entry,
                       char *ret_parts[3])
{
    AUTO_TEXT struct text path = {0};
    text_printf(&path, "%s/%s", log_folder, folder_name);
    AUTO_CLOSEDIR DIR *folder = io_open_folder(AT_FDCWD, text_string(&path));
    for (const struct dirent *found; folder && entry->length == 0 && (found = readdir(folder));)
        if (string_ends_with(found->d_name, ending))
            text_append(entry, found->d_name, strlen(found->d_name) - strlen(ending));
    char *rest = entry->bytes;
    for (size_t i = 0; i < 3; i++)
        ret_parts[i] = strsep(&rest, "_");
    return ret_parts[1] && !rest;
}

/* The entry is `NAMESPACE_POD_UID`, and is there before any of the pod's containers. */
static void name_pod(struct process_labels *labels, const char *log_folder)
{
    AUTO_TEXT struct text ending = {0};
    AUTO_TEXT struct text entry = {0};
    char *parts[3];
    text_printf(&ending, "_%s", text_string(&labels->values[PROCESS_LABEL_POD]));
    if (!find_entry(log_folder, "pods", text_string(&ending), &entry, parts) || parts[2])
        return;
    process_labels_set(labels, PROCESS_LABEL_NAMESPACE, parts[0]);
    process_labels_set(labels, PROCESS_LABEL_POD_NAME, parts[1]);
}

/* The entry is `POD_NAMESPACE_CONTAINER-ID.log`, and comes just after the container has started. */
static void name_container(struct process_labels *labels, const char *log_folder)
{
    AUTO_TEXT struct text ending = {0};
    AUTO_TEXT struct text entry = {0};
    char *parts[3];
    text_printf(&ending, "-%s.log", text_string(&labels->values[PROCESS_LABEL_CONTAINER]));
    if (find_entry(log_folder, "containers", text_string(&ending), &entry, parts) && parts[2])
        process_labels_set(labels, PROCESS_LABEL_CONTAINER_NAME, parts[2]);
}

void kubernetes_find_names(struct process_labels *labels, const char *log_folder)
{
    const struct text *values = labels->values;
    if (values[PROCESS_LABEL_POD].length == 0)
        return;
    if (values[PROCESS_LABEL_POD_NAME].length == 0)
        name_pod(labels, log_folder);
    if (values[PROCESS_LABEL_CONTAINER].length > 0 && values[PROCESS_LABEL_CONTAINER_NAME].length == 0)
        name_container(labels, log_folder);
}
