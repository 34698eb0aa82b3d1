#include "userspace/support/privileges.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define CAPABILITY(name) ((uint64_t)1 << CAP_##name)

static uint64_t effective_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    (void)syscall(SYS_capget, &header, sets);
    return (uint64_t)sets[1].effective << 32 | sets[0].effective;
}

int privileges_check(struct text *why)
{
    const uint64_t held = effective_capabilities();
    const uint64_t sampling = CAPABILITY(BPF) | CAPABILITY(PERFMON);
    if (!(held & CAPABILITY(SYS_ADMIN)) && (held & sampling) != sampling)
        return EXPLAIN(why, -EPERM,
                       "profiling needs root: run it with sudo, or with the capabilities in docs/attach.md");
    (void)prctl(PR_SET_DUMPABLE, 0);

    /* Each mapped file and each CPU takes a descriptor. */
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    return 0;
}

void privileges_drop(bool sends_signals, bool iterates_threads)
{
    const uint64_t held = effective_capabilities();
    /* The first two stand in for CAP_SYS_ADMIN in the use of BPF maps and of /proc/PID/map_files. */
    const uint64_t narrow = CAPABILITY(BPF) | CAPABILITY(CHECKPOINT_RESTORE);
    const uint64_t kept =
        held & (narrow | CAPABILITY(SYS_PTRACE) | CAPABILITY(DAC_OVERRIDE) | CAPABILITY(FOWNER) | CAPABILITY(CHOWN) |
                (sends_signals ? CAPABILITY(KILL) : 0) | (iterates_threads ? CAPABILITY(PERFMON) : 0) |
                ((held & narrow) == narrow ? 0 : CAPABILITY(SYS_ADMIN)));
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct __user_cap_data_struct sets[2] = {
        {.effective = (uint32_t)kept, .permitted = (uint32_t)kept},
        {.effective = (uint32_t)(kept >> 32), .permitted = (uint32_t)(kept >> 32)},
    };
    (void)prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    (void)syscall(SYS_capset, &header, sets);
}
