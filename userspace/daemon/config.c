#include "userspace/daemon/config.h"

#include <ctype.h>
#include <fcntl.h>
#include <ini.h>
#include <stddef.h>
#include <strings.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/kernel/sampler.h"
#include "userspace/store/store.h"
#include "userspace/support/http.h"
#include "userspace/support/option_value.h"
#include "userspace/support/times.h"

#define MAX_FILE_BYTES MIB
#define MAX_LINE_BYTES 4096
#define DEFAULT_HZ 19
#define DEFAULT_WINDOW SECONDS(60)
#define MAX_WINDOW SECONDS(3600)
#define DEFAULT_MAX_AGE SECONDS(7 * 86400)
#define DEFAULT_MAX_BYTES (1024 * MIB)
#define DEFAULT_MAX_MEMORY (256 * MIB)
#define MIN_MAX_MEMORY (32 * MIB)
#define LIST_SEPARATORS ", \t"
#define MIN_PROCESS_AGE SECONDS(2)

/* `where` starts a message: it is the flag, or the file, line and key. */
struct setting {
    const char *key;
    int (*set)(struct config *config, const struct setting *setting, const char *where, const char *value);
    size_t member; /* of text */
};

static int set_text(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    char **text = (char **)((char *)config + setting->member);
    free(*text);
    *text = value[0] ? strdup(value) : NULL;
    return *text || !value[0] ? 0 : FAIL(-ENOMEM, "%s: out of memory", where);
}

static int set_store(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    return value[0] ? set_text(config, setting, where, value) : FAIL(-EINVAL, "%s takes a folder", where);
}

static int set_url(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    if (value[0] && (!http_is_url(value) || strpbrk(value, "@?# ")))
        return FAIL(-EINVAL,
                    "%s takes the server's address, such as https://profiles.example:4040, with no "
                    "credentials or query in it",
                    where);
    return set_text(config, setting, where, value);
}

static int set_tenant(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    for (const char *at = value; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("!-_.*'()", *at))
            return FAIL(-EINVAL, "%s takes letters, digits and !-_.*'(), not '%s'", where, value);
    return set_text(config, setting, where, value);
}

static int set_hz(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    (void)setting;
    AUTO_TEXT struct text why = {0};
    const int result = option_value_number(value, SAMPLER_MAX_HZ, &config->hz, &why);
    return result < 0 ? FAIL(result, "%s %s", where, text_string(&why)) : 0;
}

static int set_window(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    (void)setting;
    AUTO_TEXT struct text with_unit = {0};
    text_printf(&with_unit, "%s%s", value, value[strspn(value, "0123456789.")] ? "" : "s");
    if (!times_parse_duration(text_string(&with_unit), &config->window) || config->window < SECONDS(1) ||
        config->window > MAX_WINDOW)
        return FAIL(-EINVAL, "%s takes from 1 to 3600 seconds, not '%s'", where, value);
    config->window -= config->window % MILLISECONDS(1);
    return 0;
}

static int set_max_age(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    (void)setting;
    if (!times_parse_duration(value, &config->max_age) || config->max_age == 0)
        return FAIL(-EINVAL, "%s takes a time with its unit, such as 7d or 12h, not '%s'", where, value);
    return 0;
}

static int set_max_size(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    (void)setting;
    /* `max-size = 500` would empty the store of someone who meant megabytes. */
    if (!times_parse_size(value, &config->max_bytes) || config->max_bytes < 16 * KIB)
        return FAIL(-EINVAL, "%s takes a size of at least 16K, such as 1G or 500M, not '%s'", where, value);
    return 0;
}

static int set_max_memory(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    (void)setting;
    if (!times_parse_size(value, &config->max_memory) || config->max_memory < MIN_MAX_MEMORY)
        return FAIL(-EINVAL, "%s takes a size of at least 32M, such as 256M or 1G, not '%s'", where, value);
    return 0;
}

int config_parse_perf_map_mode(const char *text, enum perf_map_mode *ret_mode, struct text *why)
{
    static const char *const modes[] = {
        [PERF_MAP_AUTO] = "auto", [PERF_MAP_FORCE] = "force", [PERF_MAP_NEVER] = "never"};
    const int mode = option_value_choice(text, modes, COUNT_OF(modes), why);
    if (mode >= 0)
        *ret_mode = (enum perf_map_mode)mode;
    return MIN(mode, 0);
}

static int set_perf_map(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    (void)setting;
    AUTO_TEXT struct text why = {0};
    const int result = config_parse_perf_map_mode(value, &config->attach.mode, &why);
    return result < 0 ? FAIL(result, "%s %s", where, text_string(&why)) : 0;
}

static int read_switch(const char *where, const char *value, bool *ret_is_on)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            *ret_is_on = i % 2;
            return 0;
        }
    }
    return FAIL(-EINVAL, "%s takes yes or no, not '%s'", where, value);
}

static int set_jitdump(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    (void)setting;
    return read_switch(where, value, &config->attach.wants_jitdump);
}

static int set_awaits(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    (void)setting;
    return read_switch(where, value, &config->follows_awaits);
}

static int add_label_rule(struct label_rules *rules, const char *where, const char *value, bool is_exclusion)
{
    const char *equals = strchr(value, '=');
    AUTO_FREE char *name = strndup(value, strcspn(value, "= \t"));
    const enum process_label label = equals && name ? process_label_find(name) : PROCESS_LABEL_SERVICE;
    const char *pattern = equals ? equals + 1 + strspn(equals + 1, " \t") : value;
    if (label == PROCESS_LABEL_COUNT || !pattern[0])
        return FAIL(-EINVAL,
                    "%s takes LABEL=PATTERN, with service, version, pid, host, unit, container, container_name, pod, "
                    "pod_name, namespace or runtime as the label, not '%s'",
                    where, value);
    return label_rules_add(rules, label, pattern, is_exclusion);
}

static int add_rule(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    return value[0] ? add_label_rule(&config->rules, where, value, strcmp(setting->key, "exclude") == 0) : 0;
}

/* 0 if no stored kind has that name. */
static unsigned find_kind(const char *word, size_t length)
{
    EVENT_FOREACH(kind, STORE_KINDS)
        if (strlen(event_kinds[kind].name) == length && strncasecmp(word, event_kinds[kind].name, length) == 0)
            return EVENT_BIT(kind);
    return 0;
}

/* KIND[,KIND...] [for LABEL=PATTERN] */
static int add_events(struct config *config, const struct setting *setting, const char *where, const char *value)
{
    (void)setting;
    if (ARRAY_PUSH(&config->events.rules, (struct event_rule){0}) < 0)
        return FAIL(-ENOMEM, "%s: out of memory", where);
    struct event_rule *rule = &config->events.rules.items[config->events.rules.count - 1];
    for (const char *at = value; *(at += strspn(at, LIST_SEPARATORS)); at += strcspn(at, LIST_SEPARATORS)) {
        const char *processes = string_after(at, "for ");
        if (processes && rule->kinds)
            return add_label_rule(&rule->processes, where, processes + strspn(processes, " \t"), false);
        const size_t length = strcspn(at, LIST_SEPARATORS);
        if (!find_kind(at, length))
            return FAIL(-EINVAL,
                        "%s takes some of wall, alloc, exception and lock, as in 'wall,lock for service=Shop*', not "
                        "'%.*s'",
                        where, (int)length, at);
        rule->kinds |= find_kind(at, length);
    }
    return 0;
}

static const struct setting settings[] = {
    {"store", set_store, offsetof(struct config, store)},
    {"hz", set_hz, 0},
    {"window", set_window, 0},
    {"max-age", set_max_age, 0},
    {"max-size", set_max_size, 0},
    {"max-memory", set_max_memory, 0},
    {"include", add_rule, 0},
    {"exclude", add_rule, 0},
    {"events", add_events, 0},
    {"perf-map", set_perf_map, 0},
    {"jitdump", set_jitdump, 0},
    {"follow-awaits", set_awaits, 0},
    {"metrics-file", set_text, offsetof(struct config, metrics_file)},
    {"pyroscope-url", set_url, offsetof(struct config, pyroscope_url)},
    {"pyroscope-tenant", set_tenant, offsetof(struct config, pyroscope_tenant)},
    {"pyroscope-credentials", set_text, offsetof(struct config, pyroscope_credentials)},
    {"pyroscope-ca-file", set_text, offsetof(struct config, pyroscope_ca_file)},
    {"otlp-url", set_url, offsetof(struct config, otlp_url)},
    {"otlp-headers", set_text, offsetof(struct config, otlp_headers)},
    {"otlp-ca-file", set_text, offsetof(struct config, otlp_ca_file)},
};

const char *config_key(size_t index)
{
    return index < COUNT_OF(settings) ? settings[index].key : NULL;
}

static int set(struct config *config, const char *key, const char *where, const char *value)
{
    for (const struct setting *setting = settings; setting < settings + COUNT_OF(settings); setting++)
        if (strcmp(setting->key, key) == 0)
            return setting->set(config, setting, where, value);
    return FAIL(-EINVAL, "%s is no setting: `dnprof daemon --help` lists them", where);
}

struct file_reader {
    struct config *config;
    const char *path;
    const char *rest;
    int line;
    bool has_failed; /* and said so */
};

static char *next_line(char *buffer, int size, void *context)
{
    struct file_reader *reader = context;
    if (!reader->rest[0] || reader->has_failed)
        return NULL;
    const size_t length = strcspn(reader->rest, "\r\n");
    reader->line++;
    if (length >= (size_t)size - 1) {
        reader->has_failed = true;
        return FAIL(NULL, "%s:%d: the line is longer than %d bytes", reader->path, reader->line, size - 2);
    }
    memcpy(buffer, reader->rest, length);
    buffer[length] = '\0';
    reader->rest += length;
    reader->rest += string_after(reader->rest, "\r\n") ? 2 : reader->rest[0] != '\0';
    return buffer;
}

static int take_line(void *context, const char *section, const char *key, const char *value)
{
    struct file_reader *reader = context;
    (void)section; /* a heading does no harm */
    const size_t length = strlen(value);
    const size_t quotes = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
    AUTO_TEXT struct text unquoted = {0};
    AUTO_TEXT struct text where = {0};
    text_append(&unquoted, value + quotes, length - 2 * quotes);
    text_printf(&where, "%s:%d: %s", reader->path, reader->line, key);
    reader->has_failed = set(reader->config, key, text_string(&where), text_string(&unquoted)) < 0;
    return !reader->has_failed;
}

static int load_file(const char *given_path, struct config *config)
{
    const char *path = given_path ? given_path : CONFIG_DEFAULT_PATH;
    AUTO_TEXT struct text content = {0};
    const int result = io_read_file(AT_FDCWD, path, MAX_FILE_BYTES, &content);
    if (result == -ENOENT && !given_path)
        return 0;
    if (result < 0)
        return FAIL(result, "cannot read the configuration %s: %s", path, strerror(-result));
    if (strlen(text_string(&content)) != content.length)
        return FAIL(-EBADMSG, "%s is not plain text: save it as UTF-8", path);

    static char comment_starts[] = "#;";
    ini_inline_comment_prefixes = comment_starts;
    ini_allow_multiline = false;
    ini_max_line = MAX_LINE_BYTES + 2;
    struct file_reader reader = {.config = config, .path = path, .rest = text_string(&content)};
    const int bad_line = ini_parse_stream(next_line, &reader, take_line, &reader);
    if (bad_line != 0 && !reader.has_failed)
        return FAIL(-EBADMSG, "%s:%d: expected `key = value`", path, bad_line);
    return reader.has_failed ? -EBADMSG : 0;
}

enum exit_status config_load(const struct config_sources *sources, struct config *config)
{
    *config = (struct config){
        .hz = DEFAULT_HZ,
        .window = DEFAULT_WINDOW,
        .max_age = DEFAULT_MAX_AGE,
        .max_bytes = DEFAULT_MAX_BYTES,
        .max_memory = DEFAULT_MAX_MEMORY,
        .follows_awaits = true,
        .store = strdup(STORE_DEFAULT_PATH),
        .attach.min_age = MIN_PROCESS_AGE,
    };
    if (!config->store || load_file(sources->path, config) < 0)
        return STATUS_FAILURE;

    ARRAY_FOREACH(flag, &sources->flags) {
        if (strcmp(flag->key, "include") == 0 || strcmp(flag->key, "exclude") == 0)
            label_rules_clear(&config->rules, strcmp(flag->key, "exclude") == 0);
        if (strcmp(flag->key, "events") == 0)
            event_rules_done(&config->events);
    }
    ARRAY_FOREACH(flag, &sources->flags) {
        AUTO_TEXT struct text where = {0};
        text_printf(&where, "--%s", flag->key);
        if (set(config, flag->key, text_string(&where), flag->value) < 0)
            return STATUS_USAGE;
    }
    return STATUS_OK;
}

void config_done(struct config *config)
{
    for (const struct setting *setting = settings; setting < settings + COUNT_OF(settings); setting++)
        if (setting->member)
            free(*(char **)((char *)config + setting->member));
    label_rules_done(&config->rules);
    event_rules_done(&config->events);
    *config = (struct config){0};
}
