/* Prints the raw name that dnprof gives each address in the file of a running Native AOT program, or its placeholder.
 * Usage: aot_names PID <ADDRESSES, in hex, one on a line. */
#include <stdio.h>

#include "symbolizer/site.h"
#include "userspace/session/subject.h"

int main(int argc, char **argv)
{
    AUTO(module_cache_done) struct module_cache modules = {0};
    AUTO(subject_free_pointer) struct subject *subject = NULL;
    AUTO(frame_name_done) struct frame_name name = {0};
    if (argc != 2 || subject_inspect((pid_t)strtol(argv[1], NULL, 10), &modules, &subject, NULL) < 0)
        return 2;
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        const uint64_t address = subject->model->aot_load_bias + strtoull(line, NULL, 16);
        struct site site;
        frame_name_clear(&name);
        if (site_find(subject->model, &(struct thread_state){0}, address, true, &site))
            frame_describe(site.unwind.frame, &name);
        (void)puts(text_string(name.kind == FRAME_MANAGED && !name.is_placeholder ? &name.raw : &name.display));
    }
    return 0;
}
