#include "userspace/profile/label.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

const char *const label_own_names[] = {LABEL_SERVICE, LABEL_PID,       LABEL_THREAD,    LABEL_TID,
                                       LABEL_HOST,    LABEL_UNIT,      LABEL_CONTAINER, LABEL_POD,
                                       LABEL_RUNTIME, LABEL_ENDPOINT,  LABEL_TRACE,     LABEL_SPAN,
                                       LABEL_VERSION, LABEL_NAMESPACE, LABEL_POD_NAME,  LABEL_CONTAINER_NAME};

size_t label_rank(const char *name)
{
    size_t rank = 0;
    while (rank < LABEL_OWN_COUNT && strcmp(name, label_own_names[rank]) != 0)
        rank++;
    return rank;
}

bool label_is_of_process(const char *name)
{
    return label_rank(name) < LABEL_OWN_COUNT && strcmp(name, LABEL_THREAD) != 0 && strcmp(name, LABEL_TID) != 0 &&
           !label_is_of_request(name);
}

bool label_is_of_request(const char *name)
{
    return strcmp(name, LABEL_ENDPOINT) == 0 || strcmp(name, LABEL_TRACE) == 0 || strcmp(name, LABEL_SPAN) == 0;
}

const char *label_find(const struct label *labels, size_t count, const char *name)
{
    while (count-- > 0)
        if (strcmp(labels[count].name, name) == 0)
            return labels[count].value;
    return NULL;
}

bool label_matches(const char *pattern, const char *value)
{
    return value && value[0] && (strcmp(pattern, value) == 0 || fnmatch(pattern, value, 0) == 0);
}

uint32_t label_pid(const char *value)
{
    return value ? (uint32_t)strtoul(value, NULL, 10) : 0;
}
