/* The BPF program, its timers and its ring buffer. */
#pragma once

#include <sys/types.h>

#include "base/cursor.h"
#include "base/text.h"
#include "bpf/chain_records.h"
#include "bpf/records.h"

#define SAMPLER_MAX_HZ 10000U

struct sampler;

struct sampler_options {
    unsigned hz;
    bool has_timers, has_breakpoints, follows_forks, finds_waits, takes_looks;
    bool follows_awaits; /* if the kernel can */
};

/* Returning false ends the drain after this sample. */
typedef bool record_handler_fn(void *context, const struct sample_record *sample);

typedef void repeat_handler_fn(void *context, struct cursor repeats);

typedef void sampler_log_fn(const char *text);

/* From now on `log` gets what libbpf and the kernel's verifier have to say. */
void sampler_set_log(sampler_log_fn *log);
int sampler_check_kernel(struct text *why);
int sampler_new(const struct sampler_options *options, struct sampler **ret_sampler, struct text *why);
void sampler_free(struct sampler *sampler);

/* The ring keeps its size. */
int sampler_set_rate(struct sampler *sampler, unsigned hz, struct text *why);
/* A CPU that comes online has no timer, even if it had one before it went offline. Ask before the stop. */
bool sampler_misses_cpus(const struct sampler *sampler);
/* No more samples are taken. Those in the ring stay. */
void sampler_stop(struct sampler *sampler);
/* `hijack` may be NULL. */
int sampler_watch(struct sampler *sampler, pid_t pid, const struct hijack_record *hijack);
void sampler_unwatch(struct sampler *sampler, pid_t pid);
/* Whether samples get chains, which the next two need. */
bool sampler_follows_awaits(const struct sampler *sampler);
/* Both tell the chase what it needs to know of a process, or with NULL take that back. */
int sampler_set_chased(struct sampler *sampler, pid_t pid, const struct chased_process *process);
int sampler_set_link_type(struct sampler *sampler, pid_t pid, uint64_t address, const struct link_type *type);
/* Signalled when the ring is filling up, not for each sample. Poll it edge-triggered. */
int sampler_fd(const struct sampler *sampler);
/* The ring of the pids of new children, if forks are followed. */
int sampler_births_fd(const struct sampler *sampler);
/* Returns whether the ring is empty, which it need not be if the handler ended the drain. */
bool sampler_drain(struct sampler *sampler, record_handler_fn *handle, void *context);
/* Whether the ring is more than half full. */
bool sampler_is_filling(const struct sampler *sampler);
/* The samples of such threads that have found the ring full since the last call. */
uint64_t sampler_take_lost(struct sampler *sampler, enum thread_activity activity);
/* Appends the name of a kernel function, or nothing. */
void sampler_name_kernel(const struct sampler *sampler, uint64_t address, struct text *out);

/* Has the hits of a perf event sampled, as those of that breakpoint. Gives a descriptor that keeps it so. */
int sampler_link_breakpoint(const struct sampler *sampler, int event_fd, unsigned number);
/* Only that process's hits are sampled. */
void sampler_aim_breakpoint(struct sampler *sampler, unsigned number, pid_t pid);
struct hit_totals sampler_hit_totals(const struct sampler *sampler);

/* A descriptor for the threads of a process, for sampler_pass_threads(). */
int sampler_open_threads(const struct sampler *sampler, pid_t pid);
/* Samples each thread that is not on a CPU, for `periods` periods. `handle` gets some repeat records at a time, and
 * must drain the ring, which has the other samples. */
void sampler_pass_threads(struct sampler *sampler, int threads_fd, uint32_t periods, repeat_handler_fn *handle,
                          void *context);
/* The next pass repeats no earlier sample. */
void sampler_forget_waits(struct sampler *sampler);

/* As sampler_open_threads(), for sampler_look(). */
int sampler_open_look(const struct sampler *sampler, pid_t pid);
/* Gives `handle` a `struct thread_report` for each thread, and zeros between them. With `copies_stacks`, those that are
 * off their CPU and have run since their last copy go to the ring, which `handle` must drain. */
void sampler_look(struct sampler *sampler, int look_fd, bool copies_stacks, repeat_handler_fn *handle, void *context);
/* Interrupts that CPU as a timer would. If the thread is on it, its stack is in the ring on return. */
void sampler_probe(const struct sampler *sampler, unsigned cpu, const struct thread_probe *probe);
