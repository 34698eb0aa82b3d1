/* Prints the raw name that dnprof gives each address of a Native AOT file, or its placeholder. It uses no debug file.
 * Usage: aot_names FILE <ADDRESSES, in hex, one on a line. */
#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "symbolizer/aot/aot_image.h"

int main(int argc, char **argv)
{
    AUTO_TEXT struct text content = {0};
    AUTO(frame_name_done) struct frame_name name = {0};
    struct blob *bytes = NULL;
    struct native_image *native = NULL;
    struct aot_image *image = NULL;
    struct aot_file file;
    const bool is_open = argc == 2 && io_read_file(AT_FDCWD, argv[1], 1024 * MIB, &content) == 0 &&
                         blob_from_bytes(content.bytes, content.length, &bytes) == 0 &&
                         native_image_new("file", bytes, &native) == 0 && aot_file_recognise(&native->file, &file) &&
                         aot_image_new(native, &file, &image) == 0;
    for (char line[32]; is_open && fgets(line, sizeof(line), stdin);) {
        struct aot_function function;
        frame_name_clear(&name);
        if (aot_image_find_function(image, strtoull(line, NULL, 16), &function))
            frame_describe(function.frame, &name);
        (void)puts(text_string(name.kind == FRAME_MANAGED && !name.is_placeholder ? &name.raw : &name.display));
    }
    aot_image_free(image);
    native_image_free(native);
    blob_free(bytes);
    return is_open ? 0 : 2;
}
