#include "userspace/process/kubernetes.h"

#include <fcntl.h>

#include "base/io.h"

/* Of the entry that ends so, the part before that, cut at its underscores, which no name in Kubernetes has. */
static bool find_entry(const char *path, const char *ending, struct text *entry, char *ret_parts[3])
{
    AUTO_CLOSEDIR DIR *folder = io_open_folder(AT_FDCWD, path);
    for (const struct dirent *found; folder && entry->length == 0 && (found = readdir(folder));)
        if (string_ends_with(found->d_name, ending))
            text_append(entry, found->d_name, strlen(found->d_name) - strlen(ending));
    char *rest = entry->bytes;
    for (size_t i = 0; i < 3; i++)
        ret_parts[i] = strsep(&rest, "_");
    return ret_parts[1] && !rest;
}

/* The entry is `NAMESPACE_POD_UID`, and is there before any of the pod's containers. */
void kubernetes_name_pod(const char *uid, struct text *namespace, struct text *name)
{
    AUTO_TEXT struct text ending = {0};
    AUTO_TEXT struct text entry = {0};
    char *parts[3];
    text_printf(&ending, "_%s", uid);
    if (!find_entry("/var/log/pods", text_string(&ending), &entry, parts) || parts[2])
        return;
    text_add_printable(namespace, parts[0]);
    text_add_printable(name, parts[1]);
}

/* The entry is `POD_NAMESPACE_CONTAINER-ID.log`, and comes just after the container has started. */
void kubernetes_name_container(const char *id, struct text *name)
{
    AUTO_TEXT struct text ending = {0};
    AUTO_TEXT struct text entry = {0};
    char *parts[3];
    text_printf(&ending, "-%s.log", id);
    if (find_entry("/var/log/containers", text_string(&ending), &entry, parts) && parts[2])
        text_add_printable(name, parts[2]);
}
