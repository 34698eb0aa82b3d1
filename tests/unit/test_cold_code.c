/* No packaged image has cold parts, so this one is built here: a method with a funclet, another method, and the cold
 * part of the first with a cold funclet. */
#include "tests/unit/support.h"

#include "symbolizer/assembly/assembly.h"

enum {
    CLI = 0x400,
    NATIVE = 0x480,
    METHODS = 0x500,
    HOT_COLD = 0x520,
    INFO = 0x540,
    CHAINED = 0x560,
    TABLE = 0x600
};

static void put_words(struct fake_process *image, uint64_t offset, const uint32_t *words, size_t count)
{
    memcpy(image->memory + offset, words, count * sizeof(*words));
}

#define PUT(offset, ...)                                                                                               \
    put_words(image, offset, (const uint32_t[]){__VA_ARGS__}, COUNT_OF(((const uint32_t[]){__VA_ARGS__})))

static void build_image(struct fake_process *image)
{
    PUT(0, 0x5a4d);
    PUT(0x3c, 0x40, 0x4550, 0x1fd1d, 0, 0, 0, 240, 0x20b);
    PUT(0x58 + 112 + 3 * 8, TABLE, 5 * RUNTIME_FUNCTION_BYTES);
    PUT(0x58 + 112 + 14 * 8, CLI, 72);
    PUT(0x58 + 240 + 12, 0x400, 0xc00, 0x400);
    PUT(CLI + 64, NATIVE, 40);
    PUT(NATIVE, 0x525452, 9, 0, 2, 103, METHODS, 16, 120, HOT_COLD, 8);
    /* Two rows in one block: three steps to the left, a fork, and the entry points of functions 0 and 2. */
    memcpy(image->memory + METHODS, "\x10\x01\x02\x02\x02\x16\x00\x08", 8);
    PUT(HOT_COLD, 3, 0);
    PUT(INFO, 0x00010401, 0x4204); /* sub rsp, 40 */
    PUT(CHAINED, 0x21, 0x800, 0x840, INFO);
    PUT(TABLE, 0x800, 0x840, INFO, 0x840, 0x860, INFO, 0x900, 0x940, INFO, 0xa00, 0xa20, CHAINED, 0xa20, 0xa40, INFO);
}

static void funclets_and_cold_parts_belong_to_their_method(void **state)
{
    AUTO_FREE struct fake_process *image = fake_process_new();
    build_image(image);
    struct blob *bytes;
    struct assembly *assembly;
    assert_int_equal(blob_from_bytes(image->memory, 0x1000, &bytes), 0);
    assert_int_equal(assembly_new(bytes, 0, true, "file", &assembly), 0);

    static const struct {
        uint32_t address, method_row;
        bool is_funclet;
        int32_t frame_bytes;
    } cases[] = {
        {0x800, 1, false, 0}, {0x850, 1, true, 40}, {0x910, 2, false, 40}, {0xa00, 1, false, 40}, {0xa20, 1, true, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct managed_function function;
        struct frame *frame;
        struct unwind_rule rule;
        assert_true(assembly_find_function(assembly, 0, cases[i].address, &function, &frame));
        assert_int_equal(assembly->code.owners[frame->key].value, cases[i].method_row);
        assert_int_equal(function.is_funclet, cases[i].is_funclet);
        assert_int_equal(unwind_info_rule(function.unwind_info, function.executed, &rule), 0);
        assert_int_equal(rule.return_address.offset, cases[i].frame_bytes);
    }
    assembly_free(assembly);
    blob_free(bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(funclets_and_cold_parts_belong_to_their_method)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
