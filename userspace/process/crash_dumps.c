#include "userspace/process/crash_dumps.h"

#include "userspace/process/diagnostics.h"

bool crash_dumps_are_enabled(pid_t pid)
{
    AUTO(live_process_close) struct live_process process;
    const char *setting =
        live_process_open(&process, pid) == 0 ? live_process_setting(&process, "DbgEnableMiniDump") : NULL;
    return setting && strtoul(setting, NULL, 16) != 0;
}

/* Until its exec, a child has the name of the thread that forked it. That of diagnostics commands forks for no other
 * purpose. */
pid_t crash_dumps_find_dumped(pid_t child)
{
    AUTO(live_process_close) struct live_process process;
    const bool is_writer =
        live_process_open(&process, child) == 0 &&
        (diagnostics_find_thread(&process) == child || live_process_find_thread(&process, "createdump") == child);
    return is_writer ? process.parent : 0;
}
