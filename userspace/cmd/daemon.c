/* dnprof daemon: profiles every .NET process, all the time. */
#include "userspace/daemon/daemon.h"

#include "userspace/cmd/arguments.h"
#include "userspace/cmd/commands.h"
#include "userspace/store/store.h"
#include "userspace/support/message.h"

static const char help[] =
    "Usage: dnprof daemon [OPTION...]\n"
    "\n"
    "Profiles every .NET process into a store that `dnprof query` reads. Each option but --config\n"
    "is also a key of the configuration file, and overrides it. SIGHUP reads the file again.\n"
    "\n"
    "  --config FILE                 default: " CONFIG_DEFAULT_PATH ", if it exists\n"
    "  --store DIR                   default: " STORE_DEFAULT_PATH "\n"
    "  --hz N                        samples per second of CPU time (default: 19)\n"
    "  --window S                    seconds in each stored file (default: 60)\n"
    "  --max-age TIME                how long files are kept (default: 7d)\n"
    "  --max-size SIZE               how large the store may grow (default: 1G)\n"
    "  --max-memory SIZE             memory for what is known of the processes; past it the one\n"
    "                                that costs most is let go (default: 256M)\n"
    "  --include LABEL=PATTERN       profile only what matches one such rule\n"
    "  --exclude LABEL=PATTERN       and none of these; labels: service, pid, host, unit, container,\n"
    "                                pod, runtime, version, namespace, pod_name, container_name\n"
    "  --events LIST                 take wall, alloc, exception or lock too, each within a budget;\n"
    "                                for some processes only: 'wall,lock for service=Shop*'\n"
    "  --perf-map MODE               auto (default), force or never, as for `dnprof profile`\n"
    "  --jitdump                     ask for a jitdump too\n"
    "  --follow-awaits yes|no        give samples their awaiting callers, endpoint and trace (default: yes)\n"
    "  --metrics-file FILE           counters for Prometheus (default: dnprof.prom in the store)\n"
    "  --pyroscope-url URL           send each window to Grafana Pyroscope\n"
    "  --pyroscope-tenant NAME\n"
    "  --pyroscope-credentials FILE  one line: USER:PASSWORD, or a bearer token\n"
    "  --pyroscope-ca-file FILE      certificates to trust in place of the system's\n"
    "  --otlp-url URL                send each window as OpenTelemetry profiles, over HTTP\n"
    "  --otlp-headers FILE           a header on each line, such as Authorization: Bearer TOKEN\n"
    "  --otlp-ca-file FILE\n"
    "  -h, --help                    show this text\n";

enum {
    OPTION_CONFIG = 256,
    FIRST_SETTING,
    MAX_OPTIONS = 32,
};

static void sources_done(struct config_sources *sources)
{
    ARRAY_DONE(&sources->flags);
}

int command_daemon(int argc, char **argv)
{
    struct option options[MAX_OPTIONS] = {{"help", no_argument, NULL, 'h'},
                                          {"config", required_argument, NULL, OPTION_CONFIG}};
    for (size_t i = 0; config_key(i); i++) {
        const int argument = strcmp(config_key(i), "jitdump") == 0 ? optional_argument : required_argument;
        options[2 + i] = (struct option){config_key(i), argument, NULL, FIRST_SETTING + (int)i};
    }

    AUTO(sources_done) struct config_sources sources = {0};
    for (int option; (option = arguments_next(argc, argv, "h", options)) != -1;) {
        if (option == 'h')
            return arguments_print_help(help);
        if (option == OPTION_CONFIG)
            sources.path = optarg;
        else if (option < FIRST_SETTING ||
                 ARRAY_PUSH(&sources.flags, (struct config_flag){config_key((size_t)option - FIRST_SETTING),
                                                                 optarg ? optarg : "yes"}) < 0)
            return STATUS_USAGE;
    }

    AUTO(config_done) struct config config;
    const enum exit_status status = config_load(&sources, &config);
    if (status != STATUS_OK)
        return (int)status;
    return daemon_run(&sources, &config) < 0 ? STATUS_FAILURE : STATUS_OK;
}
