/* Captures, and through them the whole symbolizer on a real process's memory and files. */
#include "tests/fuzz/fuzz.h"

#include "userspace/replay/replay.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(replay_done) struct replay replay = {0};
    AUTO(profile_done) struct profile profile = {0};
    struct cursor in = cursor_over(data, size);
    if (replay_feed(&replay, fuzz_piece(&in)) == 0)
        (void)replay_feed(&replay, in);
    if (replay_collect(&replay, &profile) == 0)
        fuzz_show(&profile);
    return 0;
}
