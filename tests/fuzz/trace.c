/* The .nettrace files of dotnet-trace. */
#include "tests/fuzz/fuzz.h"

#include "userspace/formats/nettrace_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(nettrace_reader_done) struct nettrace_reader reader = {0};
    AUTO(bundle_done) struct bundle bundle = {0};
    int result = 0;
    for (struct cursor in = cursor_over(data, size); in.left > 0 && result == 0;)
        result = nettrace_reader_feed(&reader, fuzz_piece(&in));
    if (result == 0 && nettrace_reader_finish(&reader, &bundle) == 0)
        EVENT_FOREACH(kind, bundle.kinds)
            fuzz_show(&bundle.profiles[kind]);
    return 0;
}
