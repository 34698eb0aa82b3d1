/* A source makes the samples of one kind of event. It is one file, which defines `NAME_source` for its row in
 * profile/event_kind.h. Any member may be left out.
 *
 * Samples come in three ways. The kernel's ring has copies of threads' stacks, and a source says which of them count
 * for it. A runtime sends events, on one stream that all sources share. Or the source polls. */
#pragma once

#include "symbolizer/process_model.h"
#include "userspace/awaits/await_model.h"
#include "userspace/kernel/breakpoints.h"
#include "userspace/sources/event_rations.h"
#include "userspace/sources/runtime_events.h"
#include "userspace/stacks/kept_stacks.h"
#include "userspace/support/pattern.h"

#define ACTIVITY_BIT(activity) (1U << (activity))

/* Where samples go. `owner` is that of the sample's process, or NULL if only its pid is known. Returning false asks for
 * a break, which a source may ignore. */
struct sample_sink {
    bool (*take)(void *context, void *owner, const struct sample *sample);
    void *context;
};

/* A process as the sources see it. */
struct source_process {
    void *owner;
    struct diagnostics *diagnostics;
    struct process_model *model;
    unsigned kinds;         /* those of the run that are taken from it; 0 stands for all until it is added */
    struct source_run *run; /* NULL unless it has been added to one */
    bool is_sampled;
    struct runtime_events events;
    unsigned streamed_kinds; /* that the stream was last opened for */
    struct event_rations rations;
    struct await_model *awaits;             /* NULL unless the run follows awaits, or a source needs it */
    void *states[SAMPLED_EVENT_KIND_COUNT]; /* each source's own; NULL for a kind that is not taken from it */
};

/* Whose calls are counted, and at what price. */
struct call_options {
    const struct pattern *method;
    unsigned max_percent; /* of any stretch of time as long as `span`, that the hits may take */
    uint64_t span;
    bool is_for_exceptions; /* the calls are no samples themselves, but tell the requests of exceptions */
};

/* What the sources of a session share. */
struct source_run {
    unsigned kinds;
    unsigned hz;
    bool has_default_rate; /* the user has chosen none, so a source may look less often to save work */
    bool follows_awaits;   /* the user wants that, which the sampler may be unable to do */
    bool is_rationed;      /* it never ends, so each kind keeps to a budget */
    int epoll_fd;          /* of the loop that polls the sources */
    struct sampler *sampler;
    struct breakpoints *breakpoints; /* NULL unless a source takes hits */
    bool has_spare_breakpoint;       /* they are a single one, for the source that wants it */
    struct call_options calls;
    struct sample_sink sink;
    struct kept_stacks *kept; /* by the sink */
    uint64_t started_at;
    uint64_t hits_ended_at; /* 0 while there are breakpoints */
    bool is_ending;         /* this is the last poll */
    unsigned stopped_kinds; /* whose sources have given up */
    struct text news;       /* lines that the user should see at once */
    /* A process may be added while a sample is taken, so go through these by index. */
    ARRAY(struct source_process *) processes;
    void *states[SAMPLED_EVENT_KIND_COUNT]; /* each source's own */
    bool (*drain_ring)(struct source_run *run, bool to_the_end);
};

struct source {
    const char *noun;    /* for its samples, in messages */
    unsigned activities; /* the ring's records of threads that do this count for it */
    bool needs_awaits, needs_breakpoints;
    bool wants_breakpoint;                   /* it can use one, if no other source needs them and one is free */
    size_t state_bytes, process_state_bytes; /* of its states, which start zeroed */

    /* The first processes have been added, and are watched. A failure ends the session. */
    int (*start)(struct source_run *run, void *state, struct text *why);
    /* The session ends, and its processes are still there. */
    void (*stop)(struct source_run *run, void *state);
    /* The last events have come. */
    void (*finish)(struct source_run *run, void *state);
    void (*free)(void *state);

    int (*begin_process)(struct source_process *process, void *process_state);
    /* The process is no longer sampled. Its runtime's last events may still come. */
    void (*end_process)(void *process_state);
    void (*free_process)(void *process_state);

    /* Gives the time at which it wants to be called next. It is also called once at the end. */
    uint64_t (*poll)(struct source_run *run, void *state);

    /* Gets the ring's records that a look at the threads has asked for, which go to the sink only through it. */
    void (*take_look)(struct source_run *run, struct sample *sample);

    /* Gets those that a breakpoint has taken. They go on to the sink if it gives them a kind. */
    void (*take_hit)(struct source_run *run, void *state, struct sample *sample);

    /* Adds the keywords and the level of the events that it needs from that runtime. */
    void (*subscribe)(struct clr_version version, struct ipc_tracing *tracing);
    /* Sees the other sources' events too. A negative errno ends the stream. */
    int (*take_event)(struct source_process *process, void *process_state, const struct nettrace_event *event);
    /* The runtime has dropped that many events, of any source. */
    void (*take_loss)(struct source_process *process, void *process_state, uint64_t count);

    /* Both append lines that the user should see. */
    void (*describe)(const void *state, struct text *lines);
    void (*describe_process)(const struct source_process *process, const void *process_state, struct text *lines);
    /* The same for lines without which the profile would mislead, so that it keeps them as comments. */
    void (*comment)(const void *state, struct text *lines);
};

#define SOURCE_DECLARATION(constant, name, ...) extern const struct source name##_source;
SAMPLED_EVENT_KINDS(SOURCE_DECLARATION)

/* The process with that pid that is being sampled, or NULL. */
static inline struct source_process *source_find_sampled(const struct source_run *run, pid_t pid)
{
    ARRAY_FOREACH(process, &run->processes)
        if ((*process)->is_sampled && (*process)->diagnostics->process->pid == pid)
            return *process;
    return NULL;
}

static inline void source_emit(const struct source_process *process, const struct sample *sample)
{
    (void)process->run->sink.take(process->run->sink.context, process->owner, sample);
}
