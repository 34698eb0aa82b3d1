/* Perf maps and jitdumps, the table of names, and display names. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/listed_names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(listed_names_done) struct listed_names names;
    listed_names_init(&names);
    for (struct name_log *log = names.logs; log < names.logs + NAME_LOG_FORMAT_COUNT; log++) {
        uint64_t time = 1;
        for (struct cursor in = cursor_over(data, size); in.left > 0; time++)
            name_log_feed(log, fuzz_piece(&in), time, time + 1);
        (void)name_log_finish(log, time);
        ARRAY_FOREACH(entry, &log->table.entries) {
            (void)listed_names_owner(&names, entry->start, time / 2);
            fuzz_describe(listed_names_entry_frame(&names, entry));
        }
    }
    return 0;
}
