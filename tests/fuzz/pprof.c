/* pprof, the merging of profiles, and every writer. What dnprof writes, it must read again. */
#include "tests/fuzz/fuzz.h"

#include "userspace/formats/pprof.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(bundle_done) struct bundle bundle = {0};
    AUTO_TEXT struct text why = {0};
    if (pprof_read(cursor_over(data, size), &bundle, &why) < 0) {
        if (why.length == 0)
            abort();
        return 0;
    }
    const struct profile *profiles[EVENT_KIND_COUNT];
    size_t count = 0;
    EVENT_FOREACH(kind, bundle.kinds) {
        AUTO(profile_done) struct profile merged = {.event = EVENT_UNKNOWN};
        profiles[count++] = &bundle.profiles[kind];
        if (bundle.profiles[kind].tree.nodes.count > MAX_SHOWN_NODES ||
            profile_merge(&merged, &bundle.profiles[kind], &why) < 0)
            return 0;
        fuzz_show(&merged);
    }
    AUTO_TEXT struct text file = {0};
    AUTO(bundle_done) struct bundle again = {0};
    if (pprof_pack(profiles, count, &file) < 0 || pprof_read(cursor_over(file.bytes, file.length), &again, &why) < 0)
        abort();
    return 0;
}
