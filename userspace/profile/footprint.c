#include "userspace/profile/footprint.h"

#include <inttypes.h>

#define COMMENT "# resident bytes:"
#define MAX_PART_BYTES ((uint64_t)1 << 56)

static const struct {
    const char *key, *title;
} parts[FOOTPRINT_PART_COUNT] = {
    [FOOTPRINT_HEAP] = {" heap=", "GC heap"},
    [FOOTPRINT_NATIVE] = {" native=", "native"},
    [FOOTPRINT_PRIVATE] = {" private=", "GC heap and native"},
    [FOOTPRINT_FILES] = {" files=", "code and files"},
};

static uint64_t total_of(const struct footprint *footprint)
{
    uint64_t total = 0;
    for (enum footprint_part part = 0; part < FOOTPRINT_PART_COUNT; part++)
        total += footprint->bytes[part];
    return total;
}

int footprint_add_comment(const struct footprint *footprint, struct profile *profile)
{
    AUTO_TEXT struct text comment = {0};
    text_add(&comment, COMMENT);
    for (enum footprint_part part = 0; part < FOOTPRINT_PART_COUNT; part++)
        if (footprint->bytes[part] > 0)
            text_printf(&comment, "%s%" PRIu64, parts[part].key, footprint->bytes[part]);
    return total_of(footprint) > 0 ? profile_add_comment(profile, text_string(&comment)) : 0;
}

struct footprint footprint_of_profile(const struct profile *profile)
{
    struct footprint footprint = {0};
    if (profile->start != profile->end) /* several have been merged */
        return footprint;
    ARRAY_FOREACH(id, &profile->comments) {
        const char *values = string_after(profile_string(profile, *id), COMMENT);
        for (enum footprint_part part = 0; values && part < FOOTPRINT_PART_COUNT; part++) {
            const char *key = strstr(values, parts[part].key);
            footprint.bytes[part] = key ? strtoull(key + strlen(parts[part].key), NULL, 10) % MAX_PART_BYTES : 0;
        }
    }
    return footprint;
}

static void add_size(uint64_t bytes, uint64_t before, struct text *out)
{
    text_printf(out, "%.1f MB", (double)bytes / MIB);
    if (before > 0)
        text_printf(out, " (%+.1f)", ((double)bytes - (double)before) / MIB);
}

void footprint_describe(const struct footprint *footprint, const struct footprint *before, struct text *out)
{
    if (total_of(footprint) == 0)
        return;
    add_size(total_of(footprint), before ? total_of(before) : 0, out);
    const char *separator = ":";
    for (enum footprint_part part = 0; part < FOOTPRINT_PART_COUNT; part++) {
        if (footprint->bytes[part] == 0)
            continue;
        text_printf(out, "%s %s ", separator, parts[part].title);
        add_size(footprint->bytes[part], before ? before->bytes[part] : 0, out);
        separator = ",";
    }
}
