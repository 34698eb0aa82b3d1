#include "userspace/store/catalog.h"

int catalog_add_process(struct catalog *catalog, const struct label *labels, size_t count, uint32_t *ret_id)
{
    struct label own[LABEL_MAX_PER_SAMPLE];
    size_t own_count = 0;
    for (size_t i = 0; i < count; i++)
        if (label_is_of_process(labels[i].name))
            own[own_count++] = labels[i];
    return profile_add_labels(&catalog->processes, own, own_count, ret_id);
}

int catalog_append(struct catalog *catalog, const struct catalog *other)
{
    ARRAY_FOREACH(presence, &other->presences) {
        struct label labels[LABEL_MAX_PER_SAMPLE];
        const size_t count = profile_list_labels(&other->processes, presence->process, labels);
        struct presence copy = *presence;
        copy.window += (uint32_t)catalog->windows.count;
        if (catalog_add_process(catalog, labels, count, &copy.process) < 0 || ARRAY_PUSH(&catalog->presences, copy) < 0)
            return -ENOMEM;
    }
    ARRAY_FOREACH(window, &other->windows)
        if (ARRAY_PUSH(&catalog->windows, *window) < 0)
            return -ENOMEM;
    return 0;
}

void catalog_done(struct catalog *catalog)
{
    profile_done(&catalog->processes);
    ARRAY_DONE(&catalog->windows);
    ARRAY_DONE(&catalog->presences);
}

uint64_t catalog_identify(const struct label *labels, size_t count)
{
    static const char *const names[] = {LABEL_PID, LABEL_SERVICE, LABEL_CONTAINER};
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = label_find(labels, count, names[i]);
        hash = value ? hash_bytes(value, strlen(value) + 1, hash) : hash_mix(hash + 1);
    }
    return hash;
}
