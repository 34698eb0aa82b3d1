/* Short texts: the configuration file, times, cgroups, and the names of types. */
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "symbolizer/names/display_name.h"
#include "userspace/daemon/config.h"
#include "userspace/support/message.h"
#include "userspace/support/times.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_TEXT struct text text = {0};
    AUTO_TEXT struct text messages = {0};
    AUTO(process_labels_done) struct process_labels labels = {0};
    AUTO(frame_name_done) struct frame_name name = {0};
    char formatted[TIME_TEXT_BYTES];
    uint64_t time;
    text_append(&text, data, size);
    if (times_parse(text_string(&text), SECONDS(1798168200), 0, &time))
        (void)times_format(time, formatted);
    process_labels_parse_cgroups(&labels, text_string(&text));
    process_labels_parse_attributes(&labels, text_string(&text));
    display_name_set_type(&name, text_string(&text));

    AUTO_CLOSE int fd = memfd_create("configuration", MFD_CLOEXEC);
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    AUTO(config_done) struct config config;
    message_divert(&messages);
    (void)config_load(&(struct config_sources){.path = path}, &config);
    message_divert(NULL);
    return 0;
}
