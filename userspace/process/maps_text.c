#include "userspace/process/maps_text.h"

/* `start-end perms offset device inode   path` */
static bool parse_mapping(char *line, const char *permission, struct mapping *ret_mapping)
{
    char *at;
    ret_mapping->start = strtoull(line, &at, 16);
    ret_mapping->end = strtoull(at + (*at == '-'), &at, 16);
    if (ret_mapping->start >= ret_mapping->end || strnlen(at, 6) < 6 || !memmem(at, 5, permission, strlen(permission)))
        return false;
    ret_mapping->file_offset = strtoull(at + 5, &at, 16);
    at = strchr(at + (*at == ' '), ' ');
    if (!at)
        return false;
    ret_mapping->inode = strtoull(at, &at, 10);
    ret_mapping->path = at + strspn(at, " ");
    return true;
}

void maps_text_list(char *text, const char *permission, mapping_handler_fn *handle, void *context)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping;
        if (parse_mapping(line, permission, &mapping))
            handle(context, &mapping);
    }
}
