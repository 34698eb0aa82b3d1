/* The sections and the index of the store's merged files. The input is tried as each, unpacked. */
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "userspace/profile/excerpt.h"
#include "userspace/store/merged_file.h"
#include "userspace/store/merged_stacks.h"
#include "userspace/support/gzip.h"

#define ORIGIN SECONDS(1798168200)

/* What has been read must survive being written again. */
static void try_section(struct cursor in)
{
    AUTO(piece_done) struct piece read = {0};
    AUTO(piece_done) struct piece copy = {0};
    AUTO(piece_done) struct piece again = {0};
    AUTO_TEXT struct text message = {0};
    if (merged_stacks_decode(in, ORIGIN, &read) < 0 || read.stacks.tree.nodes.count > MAX_SHOWN_NODES ||
        excerpt_add(&copy.stacks, &read.stacks, &(struct excerpt){.keeps_times = true}) <= 0)
        return;
    copy.stacks.event = EVENT_ALLOC;
    fuzz_show(&copy.stacks);
    if (merged_stacks_encode(&copy, ORIGIN, &message) < 0 ||
        merged_stacks_decode(cursor_over(message.bytes, message.length), ORIGIN, &again) < 0 ||
        again.stacks.tree.nodes.count != copy.stacks.tree.nodes.count)
        abort();
}

static void try_index(struct cursor in)
{
    AUTO_TEXT struct text bytes = {0};
    const int fd = memfd_create("merged", MFD_CLOEXEC);
    (void)gzip_pack(in, &bytes);
    text_add_uint(&bytes, bytes.length, sizeof(uint32_t));
    text_add(&bytes, "dnprofM1");
    if (write(fd, bytes.bytes, bytes.length) != (ssize_t)bytes.length)
        abort();
    AUTO(merged_file_done) struct merged_file file = MERGED_FILE_CLOSED;
    AUTO(catalog_done) struct catalog copy = {0};
    if (merged_file_open(&file, fd, ORIGIN) < 0)
        return;
    (void)catalog_append(&copy, &file.catalog);
    for (size_t i = 0; i < MIN(file.sections.count, 4); i++) {
        AUTO(piece_done) struct piece piece = {0};
        if (merged_file_check(&file, &file.sections.items[i]) == 0)
            (void)merged_file_read(&file, &file.sections.items[i], &piece);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_section(cursor_over(data, size));
    try_index(cursor_over(data, size));
    return 0;
}
