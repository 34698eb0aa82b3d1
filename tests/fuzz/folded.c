/* Folded text, and every writer. */
#include "tests/fuzz/fuzz.h"

#include "userspace/formats/folded_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(profile_done) struct profile profile = {0};
    AUTO(folded_reader_done) struct folded_reader reader = {.profile = &profile};
    int result = 0;
    for (struct cursor in = cursor_over(data, size); in.left > 0 && result == 0;)
        result = folded_reader_feed(&reader, fuzz_piece(&in));
    if (result == 0 && folded_reader_finish(&reader) == 0)
        fuzz_show(&profile);
    return 0;
}
