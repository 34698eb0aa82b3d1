/* Captures, and through them the whole symbolizer on a real process's memory and files. */
#include "tests/fuzz/fuzz.h"

#include "userspace/replay/replay.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(replay_done) struct replay replay = {0};
    AUTO(bundle_done) struct bundle bundle = {0};
    struct cursor in = cursor_over(data, size);
    if (replay_feed(&replay, fuzz_piece(&in)) == 0)
        (void)replay_feed(&replay, in);
    if (replay_collect(&replay, &bundle) == 0)
        fuzz_show(bundle_first(&bundle));
    return 0;
}
