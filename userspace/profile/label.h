/* A label is a name and a value that tell some samples from others, such as `service` and `Shop`. Any name will do.
 * Those that dnprof sets itself are below, and others come from the files of other tools. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LABEL_SERVICE "service"
#define LABEL_PID "pid"
#define LABEL_THREAD "thread" /* its name */
#define LABEL_TID "tid"
#define LABEL_HOST "host"
#define LABEL_UNIT "unit"
#define LABEL_CONTAINER "container"
#define LABEL_POD "pod"
#define LABEL_RUNTIME "runtime"
#define LABEL_VERSION "version"
#define LABEL_NAMESPACE "namespace"
#define LABEL_POD_NAME "pod_name"
#define LABEL_CONTAINER_NAME "container_name"
#define LABEL_ENDPOINT "endpoint"
#define LABEL_TRACE "trace"
#define LABEL_SPAN "span"

#define LABEL_OWN_COUNT 16U
#define LABEL_MAX_PER_SAMPLE 256U

struct label {
    const char *name, *value; /* with a NULL or empty value, the label is absent */
};

/* The names that dnprof sets itself, in the order in which it lists them. */
extern const char *const label_own_names[LABEL_OWN_COUNT];

/* The index in label_own_names, or LABEL_OWN_COUNT for any other name. */
size_t label_rank(const char *name);
/* Whether it is one of dnprof's own, and the same for all threads of a process. */
bool label_is_of_process(const char *name);
/* Whether it is `endpoint`, `trace` or `span`. */
bool label_is_of_request(const char *name);
/* The value of the last label with that name, or NULL. */
const char *label_find(const struct label *labels, size_t count, const char *name);
/* Whether a value, which may be NULL, is `pattern` or matches it as in the shell. An absent one never does. */
bool label_matches(const char *pattern, const char *value);
/* The number in the value of a pid label, which may be NULL; or 0. */
uint32_t label_pid(const char *value);
