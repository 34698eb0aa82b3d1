#include "userspace/kernel/breakpoints.h"

#include <bpf/libbpf.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/clock.h"

#define PARKING_ADDRESS 0x10000U
#define TRIAL_ROUNDS 9
#define HITS_PER_TRIAL 20U
#define MIN_ALLOWED_HITS 16U
#define FIRST_GUESS_OF_COPY 2000U /* nanoseconds */

/* A breakpoint on one CPU. */
struct event {
    int fd, link_fd;
    uint64_t hits;  /* when it was last read */
    uint64_t limit; /* of hits, at which the kernel switches it off */
};

struct breakpoint {
    ARRAY(struct event) events;
    pid_t pid; /* 0 if it is not in use */
};

struct breakpoints {
    struct sampler *sampler;
    struct breakpoint all[RECORD_MAX_BREAKPOINTS];
    unsigned count;
    uint64_t trap_cost; /* of a hit, without the sampler's part */
    uint64_t allowed_hits, hits_when_allowed;
    bool has_run_out;
};

static struct perf_event_attr describe_event(uint64_t address, bool is_enabled)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_BREAKPOINT,
        .bp_type = HW_BREAKPOINT_X,
        .bp_addr = address,
        .bp_len = sizeof(long),
        .sample_period = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .disabled = !is_enabled,
    };
}

static int open_event(struct perf_event_attr event, pid_t pid, int cpu)
{
    const int fd = (int)syscall(SYS_perf_event_open, &event, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static void be_called(void)
{
    __asm__ volatile("");
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A trap costs several times as much under a hypervisor, and some never deliver one. */
static int try_out(uint64_t *ret_trap_cost)
{
    void (*volatile const call)(void) = be_called;
    AUTO_CLOSE int fd = open_event(describe_event((uintptr_t)call, true), 0, -1);
    if (fd < 0)
        return fd;
    uint64_t times[TRIAL_ROUNDS];
    for (size_t round = 0; round < COUNT_OF(times); round++) {
        const uint64_t start = clock_now();
        for (unsigned i = 0; i < HITS_PER_TRIAL; i++)
            call();
        times[round] = clock_now() - start;
    }
    qsort(times, COUNT_OF(times), sizeof(*times), compare_numbers);
    *ret_trap_cost = times[COUNT_OF(times) / 2] / HITS_PER_TRIAL + 1;
    uint64_t hits;
    return read(fd, &hits, sizeof(hits)) > 0 && hits == COUNT_OF(times) * HITS_PER_TRIAL ? 0 : -ENODATA;
}

static void breakpoint_done(struct breakpoint *breakpoint)
{
    ARRAY_FOREACH(event, &breakpoint->events) {
        close_fd(&event->link_fd);
        close_fd(&event->fd);
    }
    ARRAY_DONE(&breakpoint->events);
}

static int reserve_on(struct breakpoints *breakpoints, int cpu)
{
    struct breakpoint *breakpoint = &breakpoints->all[breakpoints->count];
    AUTO_CLOSE int fd = open_event(describe_event(PARKING_ADDRESS, false), -1, cpu);
    if (fd < 0)
        return fd == -ENODEV ? 0 : fd; /* that CPU is offline */
    if (ARRAY_RESERVE(&breakpoint->events, breakpoint->events.count + 1) < 0)
        return -ENOMEM;
    const int link_fd = sampler_link_breakpoint(breakpoints->sampler, fd, breakpoints->count);
    return link_fd < 0 ? link_fd : ARRAY_PUSH(&breakpoint->events, (struct event){take_fd(&fd), .link_fd = link_fd});
}

static int reserve(struct breakpoints *breakpoints, unsigned most)
{
    const int cpu_count = libbpf_num_possible_cpus();
    int result = MIN(cpu_count, 0);
    for (; breakpoints->count < MIN(most, COUNT_OF(breakpoints->all)); breakpoints->count++) {
        for (int cpu = 0; cpu < cpu_count && result == 0; cpu++)
            result = reserve_on(breakpoints, cpu);
        if (result < 0) {
            breakpoint_done(&breakpoints->all[breakpoints->count]);
            break;
        }
    }
    return result == -ENOSPC && breakpoints->count > 0 ? 0 : result;
}

DEFINE_AUTO(struct breakpoints *, breakpoints_free)

int breakpoints_new(struct sampler *sampler, unsigned most, struct breakpoints **ret_breakpoints, struct text *why)
{
#ifdef __TARGET_ARCH_arm64
    /* Many kernels do not step over a breakpoint that has a BPF program, so the thread would hit it for ever. */
    const bool is_safe = false;
#else
    const bool is_safe = true;
#endif
    if (!is_safe)
        return EXPLAIN(why, -ENOTSUP, "calls, and exceptions by request, can be counted only on x86-64");
    AUTO(breakpoints_free_pointer) struct breakpoints *breakpoints = calloc(1, sizeof(*breakpoints));
    if (!breakpoints)
        return EXPLAIN(why, -ENOMEM, "out of memory");
    breakpoints->sampler = sampler;
    int result = try_out(&breakpoints->trap_cost);
    if (result == 0)
        result = reserve(breakpoints, most);
    if (result == -ENOSPC)
        return EXPLAIN(why, result,
                       "the CPU's breakpoints are all in use: end the debugger, or the other count of calls, that has "
                       "them");
    if (result == -ENODATA)
        return EXPLAIN(
            why, result,
            "calls, and exceptions by request, cannot be counted: the breakpoints of this machine do not work");
    if (result < 0)
        return EXPLAIN(why, result, "cannot open the CPU's breakpoints (perf_event_open: %s)", strerror(-result));
    *ret_breakpoints = TAKE(breakpoints);
    return 0;
}

void breakpoints_free(struct breakpoints *breakpoints)
{
    for (unsigned number = 0; breakpoints && number < breakpoints->count; number++)
        breakpoint_done(&breakpoints->all[number]);
    free(breakpoints);
}

unsigned breakpoints_count(const struct breakpoints *breakpoints)
{
    return breakpoints->count;
}

static void read_hits(struct breakpoints *breakpoints, struct event *event, uint64_t limit)
{
    if (read(event->fd, &event->hits, sizeof(event->hits)) <= 0 || (limit > 0 && event->hits >= limit))
        breakpoints->has_run_out = true;
}

/* Raising the limit also switches the event on, which would hide that it has been off. So it is read afterwards. */
static int raise_limit(struct breakpoints *breakpoints, struct event *event)
{
    const uint64_t earlier_limit = event->limit;
    event->limit = MAX(earlier_limit, event->hits + breakpoints->allowed_hits);
    const int result = ioctl(event->fd, PERF_EVENT_IOC_REFRESH, event->limit - earlier_limit) < 0 ? -errno : 0;
    read_hits(breakpoints, event, earlier_limit);
    return result;
}

static void clear(struct breakpoints *breakpoints, struct breakpoint *breakpoint)
{
    ARRAY_FOREACH(event, &breakpoint->events) {
        (void)ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0);
        read_hits(breakpoints, event, event->limit);
    }
    breakpoint->pid = 0;
}

int breakpoints_set(struct breakpoints *breakpoints, pid_t pid, uint64_t address)
{
    unsigned number = 0;
    while (number < breakpoints->count && breakpoints->all[number].pid)
        number++;
    if (number == breakpoints->count)
        return -ENOSPC;
    struct breakpoint *breakpoint = &breakpoints->all[number];
    breakpoint->pid = pid;
    sampler_aim_breakpoint(breakpoints->sampler, number, pid);
    const struct perf_event_attr moved = describe_event(address, false);
    int result = address <= INT64_MAX ? 0 : -EINVAL; /* a target must not have one set in the kernel */
    ARRAY_FOREACH(event, &breakpoint->events)
        if (result == 0)
            result = ioctl(event->fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &moved) < 0 ? -errno
                                                                                    : raise_limit(breakpoints, event);
    if (result < 0)
        clear(breakpoints, breakpoint);
    return result;
}

void breakpoints_clear(struct breakpoints *breakpoints, pid_t pid)
{
    for (struct breakpoint *one = breakpoints->all; one < breakpoints->all + breakpoints->count; one++)
        if (one->pid && (!pid || one->pid == pid))
            clear(breakpoints, one);
}

uint64_t breakpoints_cost(const struct breakpoints *breakpoints)
{
    const struct hit_totals totals = sampler_hit_totals(breakpoints->sampler);
    return totals.count * breakpoints->trap_cost + totals.nanoseconds;
}

void breakpoints_allow(struct breakpoints *breakpoints, uint64_t nanoseconds)
{
    const struct hit_totals totals = sampler_hit_totals(breakpoints->sampler);
    if (totals.count - breakpoints->hits_when_allowed < breakpoints->allowed_hits / 8)
        return;
    const uint64_t each = breakpoints->trap_cost + (totals.nanoseconds + FIRST_GUESS_OF_COPY) / (totals.count + 1);
    breakpoints->allowed_hits = MIN(MAX(nanoseconds / each, MIN_ALLOWED_HITS), INT32_MAX);
    breakpoints->hits_when_allowed = totals.count;
    for (struct breakpoint *one = breakpoints->all; one < breakpoints->all + breakpoints->count; one++) {
        ARRAY_FOREACH(event, &one->events) {
            read_hits(breakpoints, event, event->limit);
            if (one->pid && !breakpoints->has_run_out)
                (void)raise_limit(breakpoints, event);
        }
    }
}

bool breakpoints_have_run_out(const struct breakpoints *breakpoints)
{
    return breakpoints->has_run_out;
}

uint64_t breakpoints_hits(const struct breakpoints *breakpoints)
{
    uint64_t hits = 0;
    for (unsigned number = 0; number < breakpoints->count; number++)
        ARRAY_FOREACH(event, &breakpoints->all[number].events)
            hits += event->hits;
    return hits - MIN(hits, sampler_hit_totals(breakpoints->sampler).strangers);
}

bool breakpoints_miss_cpus(const struct breakpoints *breakpoints)
{
    return (long)breakpoints->all[0].events.count < sysconf(_SC_NPROCESSORS_ONLN);
}
