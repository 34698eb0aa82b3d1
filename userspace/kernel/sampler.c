#include "userspace/kernel/sampler.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "sampler.skel.h"
#include "userspace/kernel/kernel_types.h"

#define MAX_RATE_SETTING "/proc/sys/kernel/perf_event_max_sample_rate"
#define TYPICAL_SAMPLE_BYTES (16 * KIB)
#define MIN_RING_BYTES (4 * MIB)
#define MIN_RING_BYTES_FOR_HITS (128 * MIB) /* which come in bursts, of over 100,000 a second */
#define MAX_RING_BYTES (512 * MIB)

struct timer {
    struct bpf_link *link;
    int fd; /* the link closes it */
};

struct sampler {
    struct sampler_bpf *program;
    struct ring_buffer *ring;
    ARRAY(struct timer) timers;
    record_handler_fn *handle; /* of the drain that is under way */
    void *context;
};

static sampler_log_fn *log_function;

void sampler_set_log(sampler_log_fn *log)
{
    log_function = log;
}

PRINTF_LIKE(2, 0) static int pass_log_on(enum libbpf_print_level level, const char *format, va_list arguments)
{
    AUTO_FREE char *text = NULL;
    if (level != LIBBPF_DEBUG && log_function && vasprintf(&text, format, arguments) >= 0)
        log_function(text);
    else
        text = NULL;
    return 0;
}

/* Room for a quarter of a second in which every CPU runs a watched thread. */
static size_t ring_bytes(const struct sampler_options *options)
{
    const size_t wanted = (size_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1) * options->hz * TYPICAL_SAMPLE_BYTES / 4;
    size_t size = options->has_breakpoints ? MIN_RING_BYTES_FOR_HITS : MIN_RING_BYTES;
    while (size < wanted && size < MAX_RING_BYTES)
        size *= 2;
    return size;
}

static int check_rate(unsigned hz, struct text *why)
{
    AUTO_TEXT struct text setting = {0};
    if (io_read_file(AT_FDCWD, MAX_RATE_SETTING, KIB, &setting) < 0)
        return 0;
    const unsigned long limit = strtoul(text_string(&setting), NULL, 10);
    if (hz > limit)
        return EXPLAIN(why, -ERANGE, "the kernel allows at most %lu samples a second: lower --hz, or raise %s", limit,
                       MAX_RATE_SETTING);
    return 0;
}

int sampler_check_kernel(struct text *why)
{
    if (access(KERNEL_TYPES_PATH, F_OK) < 0)
        return EXPLAIN(why, -ENOTSUP,
                       "the kernel has no BTF (%s): use one built with CONFIG_DEBUG_INFO_BTF=y, and mount /sys",
                       KERNEL_TYPES_PATH);
    return 0;
}

static void configure(struct sampler_bpf *program, const struct sampler_options *options, uint32_t pid_namespace)
{
    program->rodata->pid_namespace_inode = pid_namespace;
    program->rodata->period = SECONDS(1) / options->hz;
    program->rodata->wake_up_bytes = ring_bytes(options) / 3;
    program->rodata->room_for_large_stacks = ring_bytes(options) / 4 * 3;
    (void)bpf_map__set_max_entries(program->maps.samples, (uint32_t)ring_bytes(options));
    (void)bpf_program__set_autoload(program->progs.follow_fork, options->follows_forks);
    (void)bpf_map__set_autocreate(program->maps.births, options->follows_forks);
    (void)bpf_program__set_autoload(program->progs.take_waits, options->finds_waits);
    (void)bpf_map__set_autocreate(program->maps.histories, options->finds_waits);
    program->rodata->follows_awaits = options->follows_awaits;
    program->rodata->has_breakpoints = options->has_breakpoints;
    const bool has_events = options->has_timers || options->has_breakpoints;
    (void)bpf_program__set_autoload(program->progs.take_sample, has_events && !options->follows_awaits);
    (void)bpf_program__set_autoload(program->progs.take_chased_sample, has_events && options->follows_awaits);
    (void)bpf_map__set_autocreate(program->maps.chased, options->follows_awaits);
    (void)bpf_map__set_autocreate(program->maps.link_types, options->follows_awaits);
    (void)bpf_map__set_autocreate(program->maps.chases, options->follows_awaits);
    (void)bpf_program__set_autoload(program->progs.look_at_threads, options->takes_looks);
    (void)bpf_program__set_autoload(program->progs.probe_thread, options->takes_looks);
    (void)bpf_map__set_autocreate(program->maps.look_histories, options->takes_looks);
}

static int try_loading(struct sampler *sampler, const struct sampler_options *options, uint32_t pid_namespace,
                       bool extracts_types)
{
    AUTO_CLOSE int types_fd = extracts_types ? memfd_create("kernel-types", MFD_CLOEXEC) : -1;
    char types_path[32];
    (void)snprintf(types_path, sizeof(types_path), "/proc/self/fd/%d", types_fd);
    LIBBPF_OPTS(bpf_object_open_opts, opening, .btf_custom_path = extracts_types ? types_path : NULL);
    sampler_bpf__destroy(sampler->program);
    sampler->program = sampler_bpf__open_opts(&opening);
    if (!sampler->program)
        return -errno;
    configure(sampler->program, options, pid_namespace);
    const int result = extracts_types ? kernel_types_extract(bpf_object__btf(sampler->program->obj), types_fd) : 0;
    return result < 0 ? result : sampler_bpf__load(sampler->program);
}

static bool is_locked_down(void)
{
    AUTO_TEXT struct text modes = {0};
    (void)io_read_file(AT_FDCWD, "/sys/kernel/security/lockdown", KIB, &modes);
    return strstr(text_string(&modes), "[confidentiality]") != NULL;
}

static int load_program(struct sampler *sampler, const struct sampler_options *options, struct text *why)
{
    struct stat status;
    if (sampler_check_kernel(why) < 0)
        return -ENOTSUP;
    if (stat("/proc/self/ns/pid", &status) < 0)
        return EXPLAIN(why, -ENOENT, "/proc does not show this process: mount the /proc of dnprof's own pid namespace");

    /* An iterator is attached by the id of a kernel function, for which libbpf reads all the types anyway. */
    (void)libbpf_set_print(pass_log_on);
    const bool has_iterator = options->finds_waits || options->takes_looks;
    int result = has_iterator ? -ENOTSUP : try_loading(sampler, options, (uint32_t)status.st_ino, true);
    if (result < 0 && result != -EPERM) {
        if (log_function)
            log_function("loading with all of the kernel's types\n");
        result = try_loading(sampler, options, (uint32_t)status.st_ino, false);
    }
    if (result < 0 && result != -EPERM && options->follows_awaits) {
        struct sampler_options fewer = *options;
        fewer.follows_awaits = false;
        result = try_loading(sampler, &fewer, (uint32_t)status.st_ino, false);
    }
    if (result == 0 && options->follows_forks) {
        sampler->program->links.follow_fork = bpf_program__attach(sampler->program->progs.follow_fork);
        result = sampler->program->links.follow_fork ? 0 : -errno;
    }
    if (result < 0 && is_locked_down())
        return EXPLAIN(why, result,
                       "the kernel is in lockdown for confidentiality, which forbids BPF to read its memory: boot "
                       "with lockdown=integrity, which is what Secure Boot needs");
    if (result == -EPERM)
        return EXPLAIN(why, result,
                       "not allowed to load a BPF program: run as root on the host or in a privileged container, "
                       "without kernel lockdown");
    if (result < 0)
        return EXPLAIN(why, result,
                       "the kernel refused the BPF program (%s): it needs Linux %s or later with CONFIG_BPF_EVENTS=y; "
                       "DNPROF_DEBUG=1 shows the details",
                       strerror(-result), has_iterator ? "6.1" : "5.15");
    return 0;
}

static const struct bpf_program *event_program(const struct sampler *sampler)
{
    const struct sampler_bpf *program = sampler->program;
    return sampler_follows_awaits(sampler) ? program->progs.take_chased_sample : program->progs.take_sample;
}

static int start_timer(struct sampler *sampler, int cpu, unsigned hz)
{
    struct perf_event_attr timer = {
        .size = sizeof(timer),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = SECONDS(1) / hz,
        .disabled = 1,
    };
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &timer, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno == ENODEV ? 0 : -errno; /* that CPU is offline */
    if (ARRAY_RESERVE(&sampler->timers, sampler->timers.count + 1) < 0)
        return -ENOMEM;
    struct bpf_link *link = bpf_program__attach_perf_event(event_program(sampler), fd);
    if (!link)
        return -errno;
    return ARRAY_PUSH(&sampler->timers, (struct timer){link, take_fd(&fd)});
}

static int deliver(void *context, void *record, size_t size)
{
    const struct sampler *sampler = context;
    (void)size;
    return sampler->handle(sampler->context, record) ? 0 : -EINTR;
}

DEFINE_AUTO(struct sampler *, sampler_free)

int sampler_new(const struct sampler_options *options, struct sampler **ret_sampler, struct text *why)
{
    AUTO(sampler_free_pointer) struct sampler *sampler = calloc(1, sizeof(*sampler));
    if (!sampler)
        return EXPLAIN(why, -ENOMEM, "out of memory");
    int result = check_rate(options->hz, why);
    if (result == 0)
        result = load_program(sampler, options, why);
    if (result < 0)
        return result;

    sampler->ring = ring_buffer__new(sampler_fd(sampler), deliver, sampler, NULL);
    if (!sampler->ring)
        return EXPLAIN(why, -ENOMEM, "cannot map the sample buffer (%s): lower --hz", strerror(errno));
    const int cpu_count = libbpf_num_possible_cpus();
    result = MIN(cpu_count, 0);
    for (int cpu = 0; options->has_timers && cpu < cpu_count && result == 0; cpu++)
        result = start_timer(sampler, cpu, options->hz);
    if (result < 0)
        return EXPLAIN(why, result,
                       "cannot open the CPU timers (perf_event_open: %s): run as root, outside a seccomp filter",
                       strerror(-result));
    *ret_sampler = TAKE(sampler);
    return 0;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    ARRAY_FOREACH(timer, &sampler->timers)
        (void)bpf_link__destroy(timer->link);
    ARRAY_DONE(&sampler->timers);
    ring_buffer__free(sampler->ring);
    sampler_bpf__destroy(sampler->program);
    free(sampler);
}

int sampler_set_rate(struct sampler *sampler, unsigned hz, struct text *why)
{
    const uint64_t period = SECONDS(1) / hz;
    const int result = check_rate(hz, why);
    for (size_t i = 0; i < sampler->timers.count && result == 0; i++)
        (void)ioctl(sampler->timers.items[i].fd, PERF_EVENT_IOC_PERIOD, &period);
    return result;
}

static bool is_running(const struct timer *timer)
{
    uint64_t earlier, later; /* nanoseconds */
    return read(timer->fd, &earlier, sizeof(earlier)) > 0 && read(timer->fd, &later, sizeof(later)) > 0 &&
           later != earlier;
}

bool sampler_misses_cpus(const struct sampler *sampler)
{
    long running = 0;
    ARRAY_FOREACH(timer, &sampler->timers)
        running += is_running(timer);
    return sampler->timers.count > 0 && running < sysconf(_SC_NPROCESSORS_ONLN);
}

void sampler_stop(struct sampler *sampler)
{
    ARRAY_FOREACH(timer, &sampler->timers)
        (void)ioctl(timer->fd, PERF_EVENT_IOC_DISABLE, 0);
}

int sampler_watch(struct sampler *sampler, pid_t pid, const struct hijack_record *hijack)
{
    const struct hijack_record unknown = {0};
    return bpf_map_update_elem(bpf_map__fd(sampler->program->maps.watched), &pid, hijack ? hijack : &unknown, BPF_ANY);
}

void sampler_unwatch(struct sampler *sampler, pid_t pid)
{
    (void)bpf_map_delete_elem(bpf_map__fd(sampler->program->maps.watched), &pid);
}

bool sampler_follows_awaits(const struct sampler *sampler)
{
    return sampler->program->rodata->follows_awaits;
}

int sampler_set_chased(struct sampler *sampler, pid_t pid, const struct chased_process *process)
{
    const int fd = bpf_map__fd(sampler->program->maps.chased);
    return process ? bpf_map_update_elem(fd, &pid, process, BPF_ANY) : bpf_map_delete_elem(fd, &pid);
}

int sampler_set_link_type(struct sampler *sampler, pid_t pid, uint64_t address, const struct link_type *type)
{
    const int fd = bpf_map__fd(sampler->program->maps.link_types);
    const struct link_key key = {address, (uint32_t)pid};
    return type ? bpf_map_update_elem(fd, &key, type, BPF_ANY) : bpf_map_delete_elem(fd, &key);
}

int sampler_fd(const struct sampler *sampler)
{
    return bpf_map__fd(sampler->program->maps.samples);
}

int sampler_births_fd(const struct sampler *sampler)
{
    return bpf_map__fd(sampler->program->maps.births);
}

bool sampler_drain(struct sampler *sampler, record_handler_fn *handle, void *context)
{
    sampler->handle = handle;
    sampler->context = context;
    return ring_buffer__consume(sampler->ring) >= 0;
}

bool sampler_is_filling(const struct sampler *sampler)
{
    /* The ring's first two pages hold how far it has been read, and how far written. */
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    uint64_t positions[2] = {0};
    for (size_t i = 0; i < COUNT_OF(positions); i++) {
        void *page = mmap(NULL, page_bytes, PROT_READ, MAP_SHARED, sampler_fd(sampler), (off_t)(i * page_bytes));
        if (page == MAP_FAILED)
            return true;
        positions[i] = __atomic_load_n((const uint64_t *)page, __ATOMIC_RELAXED);
        (void)munmap(page, page_bytes);
    }
    return positions[1] - positions[0] > bpf_map__max_entries(sampler->program->maps.samples) / 2;
}

uint64_t sampler_take_lost(struct sampler *sampler, enum thread_activity activity)
{
    return __atomic_exchange_n(&sampler->program->bss->lost_samples[activity], 0, __ATOMIC_RELAXED);
}

void sampler_name_kernel(const struct sampler *sampler, uint64_t address, struct text *out)
{
    struct kernel_name_query query = {.address = address};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &query, .ctx_size_in = sizeof(query));
    const int result = bpf_prog_test_run_opts(bpf_program__fd(sampler->program->progs.name_kernel_address), &run);
    query.name[sizeof(query.name) - 1] = '\0';

    /* The kernel answers `function`, `function [module]`, or the address if it knows no name. */
    if (result == 0 && !string_after(query.name, "0x"))
        text_append(out, query.name, strcspn(query.name, " "));
}

int sampler_link_breakpoint(const struct sampler *sampler, int event_fd, unsigned number)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = number + 1);
    return bpf_link_create(bpf_program__fd(event_program(sampler)), event_fd, BPF_PERF_EVENT, &options);
}

void sampler_aim_breakpoint(struct sampler *sampler, unsigned number, pid_t pid)
{
    sampler->program->bss->breakpoint_pids[number] = (uint32_t)pid;
}

struct hit_totals sampler_hit_totals(const struct sampler *sampler)
{
    return *(const volatile struct hit_totals *)&sampler->program->bss->hit_totals;
}

static int open_iterator(const struct bpf_program *program, pid_t pid)
{
    union bpf_iter_link_info which = {.task.pid = (uint32_t)pid};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    return bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options);
}

static void run_iterator(int link_fd, repeat_handler_fn *handle, void *context)
{
    AUTO_CLOSE int fd = bpf_iter_create(link_fd);
    uint8_t records[RECORD_READ_BYTES];
    for (ssize_t size; fd >= 0 && (size = read(fd, records, sizeof(records))) > 0;)
        handle(context, cursor_over(records, (size_t)size));
}

int sampler_open_threads(const struct sampler *sampler, pid_t pid)
{
    return open_iterator(sampler->program->progs.take_waits, pid);
}

void sampler_pass_threads(struct sampler *sampler, int threads_fd, uint32_t periods, repeat_handler_fn *handle,
                          void *context)
{
    sampler->program->bss->elapsed_periods = periods;
    run_iterator(threads_fd, handle, context);
}

void sampler_forget_waits(struct sampler *sampler)
{
    sampler->program->bss->stack_generation++;
}

int sampler_open_look(const struct sampler *sampler, pid_t pid)
{
    return open_iterator(sampler->program->progs.look_at_threads, pid);
}

void sampler_look(struct sampler *sampler, int look_fd, bool copies_stacks, repeat_handler_fn *handle, void *context)
{
    sampler->program->bss->look_copies_stacks = copies_stacks;
    run_iterator(look_fd, handle, context);
}

void sampler_probe(const struct sampler *sampler, unsigned cpu, const struct thread_probe *probe)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = probe, .ctx_size_in = sizeof(*probe), .flags = BPF_F_TEST_RUN_ON_CPU,
                .cpu = cpu);
    (void)bpf_prog_test_run_opts(bpf_program__fd(sampler->program->progs.probe_thread), &run);
}
