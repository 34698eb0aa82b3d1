/* Native AOT files: their directory, tables of methods, metadata and funclets, and DWARF lines and frames. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/aot/aot_image.h"
#include "symbolizer/aot/fault_helper.h"
#include "symbolizer/clr/hijack.h"

#define TRIED_ADDRESSES 48U

static void try_address(struct aot_image *image, uint64_t address)
{
    struct aot_function function;
    struct unwind_rule rule;
    const char *source;
    if (aot_image_find_function(image, address, &function))
        fuzz_describe(function.frame);
    if (native_image_rule(image->native, address, &rule) == 0)
        fault_helper_correct_rule(image->native, address, &rule);
    (void)line_table_find(&image->native->lines, 0, address, &source);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct blob *bytes = NULL;
    struct native_image *native = NULL;
    struct aot_image *image = NULL;
    struct aot_file file;
    if (blob_from_bytes(data, size, &bytes) == 0 && native_image_new("a", bytes, &native) == 0 &&
        aot_file_recognise(&native->file, &file) && aot_image_new(native, &file, &image) == 0) {
        struct hijack_code hijack;
        (void)hijack_find_aot_code(&native->file, &hijack);
        (void)native_image_read_lines(native, file.code.start, file.code.size);
        for (uint64_t i = 0; i < TRIED_ADDRESSES; i++)
            try_address(image, file.code.start + i * file.code.size / (TRIED_ADDRESSES - 4));
    }
    aot_image_free(image);
    native_image_free(native);
    blob_free(bytes);
    return 0;
}
