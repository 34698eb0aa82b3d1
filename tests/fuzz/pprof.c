/* pprof, the merging of profiles, and every writer. */
#include "tests/fuzz/fuzz.h"

#include "userspace/formats/pprof.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(profile_done) struct profile profile = {0};
    AUTO(profile_done) struct profile merged = {.event = EVENT_UNKNOWN};
    if (pprof_merge(cursor_over(data, size), NULL, NULL, &profile) == 0 && profile_merge(&merged, &profile) == 0)
        fuzz_show(&merged);
    return 0;
}
