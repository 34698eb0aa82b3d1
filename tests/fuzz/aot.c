/* Native AOT files: their directory, tables of methods, metadata and funclets, and DWARF lines and frames. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/aot/aot_image.h"
#include "symbolizer/aot/exception_helpers.h"
#include "symbolizer/clr/hijack.h"

#define TRIED_ADDRESSES 48U

/* The file stands for the process's memory too. */
static ssize_t read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct cursor found = elf_file_read(context, address, size);
    if (found.left > 0)
        memcpy(buffer, found.at, found.left);
    return found.left > 0 ? (ssize_t)found.left : -EIO;
}

static void try_address(struct aot_image *image, uint64_t address)
{
    const struct target target = {&image->native->file, .read_memory = read_memory};
    const struct aot_instance instance = {&target, 0};
    AUTO_TEXT struct text type = {0};
    aot_types_add_name(aot_image_tables(image), instance, address, &type);
    struct aot_function function;
    struct unwind_rule rule;
    const char *source;
    if (aot_image_find_function(image, instance, address, &function))
        fuzz_describe(function.frame);
    if (native_image_rule(image->native, address, &rule) == 0)
        exception_helpers_correct_rule(image->native, address, &rule);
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
