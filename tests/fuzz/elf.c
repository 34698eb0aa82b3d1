/* ELF files: symbols, CFI and the gaps in it, build ids, and the marks of a runtime. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/clr/entry_points.h"
#include "symbolizer/clr/runtime.h"
#include "symbolizer/clr/work.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct blob *bytes = NULL;
    struct native_image *image = NULL;
    if (blob_from_bytes(data, size, &bytes) == 0 && native_image_new("a.so", bytes, &image) == 0) {
        struct clr_file runtime;
        uint32_t crc;
        (void)clr_file_recognise(&image->file, &runtime);
        (void)elf_file_debug_link(&image->file, &crc);
        (void)elf_file_build_id(&image->file);
        work_find_functions(image);
        for (uint64_t offset = 4 * KIB; offset < 6 * KIB; offset += 29) { /* where the seeds have their code */
            struct unwind_rule rule;
            uint64_t address = offset;
            (void)elf_file_code_address(&image->file, offset, &address);
            if (native_image_rule(image, address, &rule) < 0)
                (void)native_image_derive_rule(image, address, &rule);
            const struct frame *frame = native_image_frame(image, address);
            fuzz_describe(frame);
            (void)entry_points_find_name(frame);
        }
    }
    native_image_free(image);
    blob_free(bytes);
    return 0;
}
