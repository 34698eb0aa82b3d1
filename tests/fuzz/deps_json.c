/* An application's deps.json, and the comments that a profile keeps of it. */
#include "tests/fuzz/fuzz.h"

#include "userspace/process/packages.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(profile_done) struct profile profile = {0};
    AUTO_TEXT struct text lines = {0};
    packages_parse(cursor_over(data, size), &lines);
    for (char *rest = lines.bytes; rest && *rest;) {
        AUTO_TEXT struct text comment = {0};
        text_printf(&comment, PROFILE_PACKAGE_COMMENT "%s", strsep(&rest, "\n"));
        (void)profile_add_comment(&profile, text_string(&comment));
    }
    fuzz_show(&profile);
    return 0;
}
