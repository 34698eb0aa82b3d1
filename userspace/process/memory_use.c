#include "userspace/process/memory_use.h"

/* The heap of this collector is in many pieces, with other memory between them. */
#define SEGMENTED_COLLECTOR "/libclrgc.so"

struct footprint memory_use_parse(const char *smaps, struct memory_range heap)
{
    const bool knows_heap = heap.start < heap.end && !strstr(smaps, SEGMENTED_COLLECTOR);
    struct footprint footprint = {0};
    enum footprint_part part = FOOTPRINT_PRIVATE;
    uint64_t resident = 0;
    for (const char *line = smaps; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        char *rest;
        const uint64_t start = strtoull(line, &rest, 16);
        if (*rest == '-' && knows_heap) {
            /* The kernel may join a mapping at either end of the range with its neighbour. */
            const uint64_t middle = start + (strtoull(rest + 1, NULL, 16) - start) / 2;
            part = middle >= heap.start && middle < heap.end ? FOOTPRINT_HEAP : FOOTPRINT_NATIVE;
        } else if (string_after(line, "Rss:")) {
            resident = KIB * strtoull(line + strlen("Rss:"), NULL, 10);
        } else if (string_after(line, "Anonymous:")) {
            const uint64_t own = KIB * strtoull(line + strlen("Anonymous:"), NULL, 10);
            footprint.bytes[part] += own;
            footprint.bytes[FOOTPRINT_FILES] += resident - MIN(resident, own);
        }
    }
    return footprint;
}

struct footprint memory_use_of(const struct live_process *process, struct memory_range heap)
{
    AUTO_TEXT struct text smaps = {0};
    if (live_process_read_entry(process, "smaps", &smaps) < 0)
        return (struct footprint){0};
    return memory_use_parse(text_string(&smaps), heap);
}
