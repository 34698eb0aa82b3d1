/* Code without tables: the decoder, the rules that are derived from it, and the test for a stub. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/unwind/code_rules.h"
#include "symbolizer/unwind/stub_code.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint64_t start = 0x1000;
    const struct code_stretch stretch = {start, cursor_over(data, size), &start, 1, start + size / 2};
    AUTO(allowance_done) struct allowance allowance = {0};
    AUTO(code_rules_done) struct code_rules rules;
    struct unwind_rule rule;
    if (code_rules_derive(&stretch, &allowance, &rules) == 0)
        for (uint64_t offset = 0; offset <= size; offset += 7)
            (void)code_rules_find(&rules, start + offset, &rule);
    (void)stub_code_recognise(stretch.code, start, true);
    return 0;
}
