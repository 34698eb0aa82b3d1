/* The kernel's BTF, and the part of it that is extracted. */
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>

#include "userspace/kernel/kernel_types.h"

static struct btf *make_wanted(void)
{
    struct btf *wanted = btf__new_empty();
    const int number = btf__add_int(wanted, "int", 4, BTF_INT_SIGNED);
    static const char *const structs[][3] = {{"task_struct", "mm", "comm"}, {"pid", "level", "numbers"}};
    for (size_t i = 0; i < COUNT_OF(structs); i++)
        if (btf__add_struct(wanted, structs[i][0], 8) < 0 || btf__add_field(wanted, structs[i][1], number, 0, 0) < 0 ||
            btf__add_field(wanted, structs[i][2], number, 32, 0) < 0)
            abort();
    return wanted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct btf *wanted;
    static int out;
    if (!wanted) {
        wanted = make_wanted();
        out = open("/dev/null", O_WRONLY | O_CLOEXEC);
    }
    (void)kernel_types_extract_from(cursor_over(data, size), wanted, out);
    return 0;
}
