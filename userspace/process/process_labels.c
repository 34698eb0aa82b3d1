#include "userspace/process/process_labels.h"

#include <ctype.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "userspace/process/kubernetes.h"

#define HEX_DIGITS "0123456789abcdef"

enum {
    CONTAINER_ID_DIGITS = 64,
    POD_UID_LENGTH = 36,
    STATIC_POD_UID_LENGTH = 32,
};

const char *process_label_name(enum process_label label)
{
    static const char *const names[PROCESS_LABEL_COUNT] = {
        LABEL_SERVICE, LABEL_PID,     LABEL_HOST,      LABEL_UNIT,     LABEL_CONTAINER,     LABEL_POD,
        LABEL_RUNTIME, LABEL_VERSION, LABEL_NAMESPACE, LABEL_POD_NAME, LABEL_CONTAINER_NAME};
    return names[label];
}

enum process_label process_label_find(const char *name)
{
    enum process_label label = 0;
    while (label < PROCESS_LABEL_COUNT && strcmp(name, process_label_name(label)) != 0)
        label++;
    return label;
}

static void set_label(struct process_labels *labels, enum process_label label, const char *value, size_t length)
{
    AUTO_TEXT struct text cut = {0};
    text_append(&cut, value, MIN(length, LABEL_MAX_BYTES));
    text_clear(&labels->values[label]);
    text_add_printable(&labels->values[label], text_string(&cut));
}

void process_labels_set(struct process_labels *labels, enum process_label label, const char *value)
{
    set_label(labels, label, value, strlen(value));
}

/* Without the white space around it, and with each %XX decoded. */
static void add_attribute_text(const char *at, struct text *out)
{
    at += strspn(at, " \t");
    const char *end = at + strlen(at);
    while (end > at && isspace((unsigned char)end[-1]))
        end--;
    for (; at < end; at++) {
        const bool is_escape = at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        text_add_char(out, (char)(is_escape ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at));
        at += is_escape ? 2 : 0;
    }
}

void process_labels_parse_attributes(struct process_labels *labels, const char *text)
{
    AUTO_FREE char *copy = strdup(text);
    char *rest = copy;
    for (char *pair; (pair = strsep(&rest, ","));) {
        AUTO_TEXT struct text key = {0};
        AUTO_TEXT struct text value = {0};
        add_attribute_text(strsep(&pair, "="), &key);
        add_attribute_text(pair ? pair : "", &value);
        if (strcmp(text_string(&key), "service.name") == 0)
            process_labels_set(labels, PROCESS_LABEL_SERVICE, text_string(&value));
        if (strcmp(text_string(&key), "service.version") == 0)
            process_labels_set(labels, PROCESS_LABEL_VERSION, text_string(&value));
    }
}

/* Such as `shop.service`, `docker-ID.scope`, `ID`, `kubepods-burstable-podUID.slice` or `podUID`. */
static void parse_cgroup_name(struct process_labels *labels, char *name)
{
    if (string_ends_with(name, ".service") || string_ends_with(name, ".scope"))
        set_label(labels, PROCESS_LABEL_UNIT, name, strlen(name));

    for (const char *at = name; *at;) {
        const size_t digits = strspn(at, HEX_DIGITS);
        if (digits == CONTAINER_ID_DIGITS)
            set_label(labels, PROCESS_LABEL_CONTAINER, at, digits);
        at += MAX(digits, 1);
    }

    for (char *pod = name; (pod = strstr(pod, "pod"));) {
        pod += strlen("pod");
        const size_t length = strspn(pod, HEX_DIGITS "-_");
        if (length != POD_UID_LENGTH && length != STATIC_POD_UID_LENGTH)
            continue;
        /* In the name of a slice, a dash would start a new level. */
        for (char *underscore = pod; (underscore = strchr(underscore, '_'));)
            *underscore = '-';
        set_label(labels, PROCESS_LABEL_POD, pod, length);
    }
}

void process_labels_parse_cgroups(struct process_labels *labels, const char *text)
{
    AUTO_FREE char *copy = strdup(text);
    char *lines = copy;
    for (char *line; (line = strsep(&lines, "\n"));) {
        /* With the old hierarchies, systemd's has the unit, and the others may stop above it. */
        const bool has_unit = string_after(line, "0::") || strstr(line, ":name=systemd:");
        char *names = has_unit || labels->values[PROCESS_LABEL_CONTAINER].length == 0 ? strchr(line, '/') : NULL;
        for (char *name; (name = strsep(&names, "/"));)
            if (has_unit || !string_ends_with(name, ".service"))
                parse_cgroup_name(labels, name);
    }
}

void process_labels_find_names(struct process_labels *labels)
{
    struct text *values = labels->values;
    if (values[PROCESS_LABEL_POD].length == 0)
        return;
    if (values[PROCESS_LABEL_POD_NAME].length == 0)
        kubernetes_name_pod(values[PROCESS_LABEL_POD].bytes, &values[PROCESS_LABEL_NAMESPACE],
                            &values[PROCESS_LABEL_POD_NAME]);
    if (values[PROCESS_LABEL_CONTAINER].length > 0 && values[PROCESS_LABEL_CONTAINER_NAME].length == 0)
        kubernetes_name_container(values[PROCESS_LABEL_CONTAINER].bytes, &values[PROCESS_LABEL_CONTAINER_NAME]);
}

void process_labels_read(struct process_labels *labels, const struct live_process *process)
{
    AUTO_TEXT struct text text = {0};
    const char *attributes = live_process_getenv(process, "OTEL_RESOURCE_ATTRIBUTES");
    const char *service = live_process_getenv(process, "OTEL_SERVICE_NAME");
    process_labels_parse_attributes(labels, attributes ? attributes : "");
    if (service)
        process_labels_set(labels, PROCESS_LABEL_SERVICE, service);
    labels->has_chosen_service = labels->values[PROCESS_LABEL_SERVICE].length > 0;
    if (!labels->has_chosen_service) {
        live_process_add_program_name(process, &text);
        process_labels_set(labels, PROCESS_LABEL_SERVICE, text_string(&text));
    }
    text_printf(&labels->values[PROCESS_LABEL_PID], "%d", process->pid);

    struct utsname system;
    const char *host = getenv("DNPROF_HOST"); /* in a pod, the kernel gives the pod's name */
    if (host && host[0])
        process_labels_set(labels, PROCESS_LABEL_HOST, host);
    else if (uname(&system) == 0)
        set_label(labels, PROCESS_LABEL_HOST, system.nodename, strlen(system.nodename));
    if (live_process_read_entry(process, "cgroup", &text) == 0)
        process_labels_parse_cgroups(labels, text_string(&text));
    process_labels_find_names(labels);
}

void process_labels_set_runtime(struct process_labels *labels, struct clr_version version)
{
    text_clear(&labels->values[PROCESS_LABEL_RUNTIME]);
    text_printf(&labels->values[PROCESS_LABEL_RUNTIME], "%u.%u", version.major, version.minor);
    if (version.patch != CLR_PATCH_UNKNOWN)
        text_printf(&labels->values[PROCESS_LABEL_RUNTIME], ".%u", version.patch);
}

void process_labels_list(const struct process_labels *labels, struct label ret_list[PROCESS_LABEL_COUNT])
{
    for (enum process_label label = 0; label < PROCESS_LABEL_COUNT; label++)
        ret_list[label] = (struct label){process_label_name(label), labels->values[label].bytes};
}

void process_labels_done(struct process_labels *labels)
{
    for (enum process_label label = 0; label < PROCESS_LABEL_COUNT; label++)
        text_done(&labels->values[label]);
}

int label_rules_add(struct label_rules *rules, enum process_label label, const char *pattern, bool is_exclusion)
{
    AUTO_FREE char *copy = strdup(pattern);
    if (!copy || ARRAY_RESERVE(&rules->rules, rules->rules.count + 1) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(&rules->rules, (struct label_rule){label, TAKE(copy), is_exclusion});
}

bool label_rules_choose(const struct label_rules *rules, const struct process_labels *labels)
{
    bool has_inclusion = false;
    bool is_included = false;
    ARRAY_FOREACH(rule, &rules->rules) {
        const bool matches = label_matches(rule->pattern, labels->values[rule->label].bytes);
        if (rule->is_exclusion && matches)
            return false;
        has_inclusion |= !rule->is_exclusion;
        is_included |= matches;
    }
    return is_included || !has_inclusion;
}

void label_rules_clear(struct label_rules *rules, bool exclusions)
{
    size_t kept = 0;
    ARRAY_FOREACH(rule, &rules->rules) {
        if (rule->is_exclusion == exclusions)
            free(rule->pattern);
        else
            rules->rules.items[kept++] = *rule;
    }
    rules->rules.count = kept;
}

void label_rules_done(struct label_rules *rules)
{
    label_rules_clear(rules, true);
    label_rules_clear(rules, false);
    ARRAY_DONE(&rules->rules);
}
