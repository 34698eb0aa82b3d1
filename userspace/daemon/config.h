/* The daemon's settings. Each has a key in the configuration file, and a flag of the same name that overrides it. */
#pragma once

#include "userspace/attach/attachment.h"
#include "userspace/process/event_rules.h"
#include "userspace/support/message.h"

#define CONFIG_DEFAULT_PATH "/etc/dnprof/dnprof.conf"

/* Text that is not set is NULL. */
struct config {
    unsigned hz;
    uint64_t window;
    uint64_t max_age, max_bytes;
    uint64_t max_memory;
    bool follows_awaits;
    char *store, *metrics_file;
    char *pyroscope_url, *pyroscope_tenant, *pyroscope_credentials, *pyroscope_ca_file;
    char *otlp_url, *otlp_headers, *otlp_ca_file;
    struct attach_options attach;
    struct label_rules rules;
    struct event_rules events;
};

struct config_flag {
    const char *key, *value;
};

struct config_sources {
    const char *path; /* NULL for the default file, which need not exist */
    ARRAY(struct config_flag) flags;
};

/* NULL past the last. */
const char *config_key(size_t index);
/* Says what is wrong, and where, if it fails. A bad flag is a usage error, and a bad file a failure. `config` must be
 * released after a failure too. */
enum exit_status config_load(const struct config_sources *sources, struct config *config);
void config_done(struct config *config);

/* Reads the value of `perf-map`, which `dnprof profile` takes too. It fails as those in option_value.h do. */
int config_parse_perf_map_mode(const char *text, enum perf_map_mode *ret_mode, struct text *why);
