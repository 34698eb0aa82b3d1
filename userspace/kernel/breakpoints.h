/* The CPU's breakpoints, as perf events whose hits the sampler takes.
 *
 * Each is set on every CPU, and not on every thread. So no new thread can be missed, none inherits anything, and a
 * switch of threads costs nothing. In return all processes share the same few. */
#pragma once

#include "userspace/kernel/sampler.h"

struct breakpoints;

/* Takes those that are free, up to `most`, which needs privileges. Nothing later does. `sampler` must outlive them. */
int breakpoints_new(struct sampler *sampler, unsigned most, struct breakpoints **ret_breakpoints, struct text *why);
void breakpoints_free(struct breakpoints *breakpoints);

unsigned breakpoints_count(const struct breakpoints *breakpoints);
/* -ENOSPC if all are in use. */
int breakpoints_set(struct breakpoints *breakpoints, pid_t pid, uint64_t address);
/* Those of that process; or with 0, all. */
void breakpoints_clear(struct breakpoints *breakpoints, pid_t pid);

/* The time that the hits have taken from their threads so far. */
uint64_t breakpoints_cost(const struct breakpoints *breakpoints);
/* Lets each take about that much more on each CPU, after which the kernel switches it off, even if dnprof stands still.
 * Call it before any is set, and often from then on. */
void breakpoints_allow(struct breakpoints *breakpoints, uint64_t nanoseconds);
/* Whether the kernel has done so, as of the last call that changed anything. */
bool breakpoints_have_run_out(const struct breakpoints *breakpoints);
/* By the kernel's own count, which holds once all are cleared: the hits in the processes that they were set for. */
uint64_t breakpoints_hits(const struct breakpoints *breakpoints);
/* A CPU that comes online has none. */
bool breakpoints_miss_cpus(const struct breakpoints *breakpoints);
