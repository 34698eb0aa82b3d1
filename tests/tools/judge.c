/* Lets the runtime judge dnprof's names. For each method in a stopped process's jitdump, the name that dnprof finds in
 * assemblies and memory alone must be the display name of the runtime's text.
 * Usage: judge PID JITDUMP. Prints each difference, and then the counts. */
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "symbolizer/names/display_name.h"
#include "symbolizer/site.h"
#include "userspace/session/subject.h"

struct counts {
    unsigned precompiled, compiled, dynamic, freed, different;
};

static void judge(struct process_model *model, const struct name_entry *entry, uint64_t address, struct counts *counts)
{
    AUTO(frame_name_done) struct frame_name expected = {0};
    AUTO(frame_name_done) struct frame_name found = {0};
    display_name_set_listed(&expected, entry->text);
    const struct thread_state thread = {.time = clock_now()};
    struct site site = {0};
    if (site_find(model, &thread, address, true, &site) && site.unwind.frame)
        frame_describe(site.unwind.frame, &found);

    const bool is_dynamic = strstr(entry->text, "dynamicClass::");
    if (strcmp(text_string(&found.display), text_string(&expected.display)) == 0) {
        counts->dynamic += is_dynamic;
        counts->precompiled += !is_dynamic && !site.method;
        counts->compiled += !is_dynamic && site.method;
    } else if (is_dynamic && site.life == SITE_FREEABLE && !site.method) {
        counts->freed++;
    } else {
        counts->different++;
        printf("%s\n    should be %s\n    but is    %s\n", entry->text, text_string(&expected.display),
               text_string(&found.display));
    }
}

int main(int argc, char **argv)
{
    AUTO_TEXT struct text content = {0};
    AUTO(module_cache_done) struct module_cache modules = {0};
    struct subject *subject;
    if (argc != 3 || io_read_file(AT_FDCWD, argv[2], 1024 * MIB, &content) < 0 ||
        subject_inspect((pid_t)strtol(argv[1], NULL, 10), &modules, &subject, NULL) < 0)
        return 2;

    AUTO(name_log_done) struct name_log log = {.format = NAME_LOG_JITDUMP};
    name_log_feed(&log, cursor_over(content.bytes, content.length), 0, clock_now());
    struct counts counts = {0};
    ARRAY_FOREACH(entry, &log.table.entries) {
        if (string_after(entry->text, "stub") || name_table_newest(&log.table, entry->start) != entry)
            continue;
        const unsigned different = counts.different;
        judge(subject->model, entry, entry->start, &counts);

        /* Its funclets come last, and must get the same name. */
        struct counts at_end = {0};
        if (entry->size > 8 && counts.different == different && !strstr(entry->text, "dynamicClass::"))
            judge(subject->model, entry, entry->start + entry->size - 1, &at_end);
        counts.different += at_end.different;
    }
    printf("precompiled %u compiled %u dynamic %u freed %u different %u\n", counts.precompiled, counts.compiled,
           counts.dynamic, counts.freed, counts.different);
    subject_free(subject);
    return 0;
}
