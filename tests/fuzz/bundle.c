/* The table of contents of a single-file application, and a compressed file in it. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/assembly/assembly.h"
#include "symbolizer/assembly/bundle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct blob *bytes = NULL;
    struct blob *unpacked = NULL;
    struct assembly *assembly = NULL;
    struct bundled_file file;
    AUTO(frame_name_done) struct frame_name name = {0};
    if (blob_from_bytes(data, size, &bytes) == 0 &&
        bundle_find_file(bytes, bundle_find_contents(cursor_over(data, size)), "Lines.dll", &file) &&
        (!file.packed_size || bundle_unpack(bytes, &file, &unpacked) == 0) &&
        assembly_new(unpacked ? unpacked : bytes, unpacked ? 0 : file.offset, false, "a", &assembly) == 0)
        (void)assembly_name_method(assembly, 1, &name);
    assembly_free(assembly);
    blob_free(unpacked);
    blob_free(bytes);
    return 0;
}
