#include "userspace/cmd/presentation.h"

#include <signal.h>
#include <sys/ioctl.h>

#include "userspace/cmd/gallery.h"
#include "userspace/cmd/label_hints.h"
#include "userspace/formats/writers.h"
#include "userspace/profile/logical_stacks.h"
#include "userspace/support/message.h"
#include "userspace/support/output_file.h"
#include "userspace/support/signals.h"

#define MAX_SUGGESTED_LABELS 20U
#define MIN_SCREEN_LINES 24U
#define MAX_TOP 1000000U

enum format_index {
    FORMAT_FOLDED,
    FORMAT_HTML,
    FORMAT_TEXT,
    FORMAT_PPROF,
    FORMAT_SPEEDSCOPE,
    FORMAT_FIREFOX,
    FORMAT_JSON, /* behind those whose extensions end as its own */
};

static bool is_any_label(const char *name)
{
    (void)name;
    return true;
}

static bool is_listed_label(const char *name)
{
    return label_is_of_process(name) || strcmp(name, LABEL_ENDPOINT) == 0 || strcmp(name, LABEL_THREAD) == 0;
}

static bool is_label_of_track(const char *name)
{
    return label_is_of_process(name) || strcmp(name, LABEL_THREAD) == 0 || strcmp(name, LABEL_TID) == 0;
}

static const struct output_format {
    const char *name;
    const char *extensions[4];
    bool (*keeps_label)(const char *name);
    int (*write)(const struct exhibit *exhibits, size_t count, FILE *out);
    enum view_marks marks;
    bool is_report; /* then its stacks are logical by default */
} formats[] = {
    [FORMAT_FOLDED] = {"folded", {".folded", ".collapsed", ".txt"}, NULL, .write = folded_write},
    [FORMAT_HTML] = {"html", {".html", ".htm"}, is_listed_label, page_write, VIEW_MARKS_KEPT, true},
    [FORMAT_TEXT] = {"text", {NULL}, is_listed_label, text_report_write, .is_report = true},
    [FORMAT_PPROF] = {"pprof", {".pb.gz", ".pprof"}, is_any_label, pprof_write, .marks = VIEW_MARKS_IN_RAW_NAMES},
    [FORMAT_SPEEDSCOPE] = {"speedscope", {".speedscope.json"}, is_label_of_track, .write = speedscope_write},
    [FORMAT_FIREFOX] = {"firefox", {".firefox.json"}, is_label_of_track, .write = firefox_write},
    [FORMAT_JSON] = {"json", {".json"}, is_listed_label, json_report_write, .is_report = true},
};

void presentation_done(struct presentation *presentation)
{
    pattern_done(&presentation->focus);
    pattern_done(&presentation->hide);
    string_table_done(&presentation->label_texts);
}

static int take_pattern(struct pattern *pattern, const char *option, const char *value,
                        const struct pattern **ret_in_use)
{
    AUTO_TEXT struct text why = {0};
    if (!value[0] || pattern_add(pattern, value, &why) < 0)
        return FAIL(-EINVAL,
                    "%s takes a regular expression, not '%s' (%s): put \\ before a bracket that is part of a name",
                    option, value, value[0] ? text_string(&why) : "it is empty");
    *ret_in_use = pattern;
    return 0;
}

static int take_format(struct presentation *presentation, const char *value)
{
    const char *names[COUNT_OF(formats)];
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        names[i] = formats[i].name;
    const int index = arguments_choice("--format", value, names, COUNT_OF(names));
    if (index >= 0)
        presentation->format = &formats[index];
    return MIN(index, 0);
}

static int take_roots(struct presentation *presentation, const char *value)
{
    struct view_options *view = &presentation->view;
    AUTO_FREE char *words = strdup(value);
    char *rest = words;
    for (const char *word; (word = strsep(&rest, ","));) {
        if ((!presentation->takes_any_label || !word[0]) &&
            arguments_choice("--by", word, label_own_names, LABEL_OWN_COUNT) < 0)
            return -EINVAL;
        if (presentation_has_root(presentation, word))
            return FAIL(-EINVAL, "--by names '%s' twice: give each once", word);
        if (view->root_count == VIEW_MAX_ROOTS)
            return FAIL(-EINVAL, "--by takes at most %u labels", VIEW_MAX_ROOTS);
        uint32_t id;
        if (string_table_intern(&presentation->label_texts, word, &id) < 0)
            return FAIL(-ENOMEM, "out of memory");
        view->roots[view->root_count++] = string_table_get(&presentation->label_texts, id);
    }
    return words ? 0 : FAIL(-ENOMEM, "out of memory");
}

static int take_stacks(struct presentation *presentation, const char *value)
{
    static const char *const names[] = {[VIEW_STACKS_PHYSICAL] = "physical", [VIEW_STACKS_LOGICAL] = "logical"};
    const int index = arguments_choice("--stacks", value, names, COUNT_OF(names));
    presentation->view.stacks = (enum view_stacks)MAX(index, 0);
    presentation->has_chosen_stacks = true;
    return MIN(index, 0);
}

int presentation_take_condition(struct presentation *presentation, const char *option, const char *value,
                                struct label_filter *filter)
{
    const char *equals = strchr(value, '=');
    if (!equals || equals == value || !equals[1])
        return FAIL(-EINVAL, "%s takes LABEL=PATTERN, such as '%s', not '%s'", option,
                    filter == &presentation->view.filter ? "endpoint=GET /orders*" : "version=1.4.0", value);
    if (filter->count == COUNT_OF(filter->conditions))
        return FAIL(-EINVAL, "%s may be given at most %u times", option, LABEL_FILTER_MAX_CONDITIONS);
    AUTO_FREE char *name = strndup(value, (size_t)(equals - value));
    uint32_t id;
    if (!name || string_table_intern(&presentation->label_texts, name, &id) < 0)
        return FAIL(-ENOMEM, "out of memory");
    filter->conditions[filter->count++] = (struct label){string_table_get(&presentation->label_texts, id), equals + 1};
    return 0;
}

int presentation_take_option(struct presentation *presentation, int option, const char *value)
{
    switch (option) {
    case 'o':
        presentation->path = value;
        return 0;
    case OPTION_FORMAT:
        return take_format(presentation, value);
    case OPTION_BY:
        return take_roots(presentation, value);
    case OPTION_RAW_NAMES:
        presentation->view.has_raw_names = true;
        return 0;
    case OPTION_LINES:
        presentation->view.lines = VIEW_LINES_IN_NAMES;
        return 0;
    case OPTION_FOCUS:
        return take_pattern(&presentation->focus, "--focus", value, &presentation->view.focus);
    case OPTION_HIDE:
        return take_pattern(&presentation->hide, "--hide", value, &presentation->view.hide);
    case OPTION_STACKS:
        return take_stacks(presentation, value);
    case OPTION_WHERE:
        return presentation_take_condition(presentation, "--where", value, &presentation->view.filter);
    case OPTION_TOP:
        return arguments_number("--top", value, MAX_TOP, &presentation->top);
    case OPTION_IDLE:
        presentation->keeps_idle = true;
        return 0;
    default:
        return -EINVAL; /* arguments_next() has reported it */
    }
}

static const struct output_format *format_of_path(const char *path, bool prefers_text)
{
    if (prefers_text && (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0))
        return &formats[FORMAT_TEXT];
    if (!path || !strchr(path_file_name(path), '.'))
        return &formats[FORMAT_FOLDED];
    for (const struct output_format *format = formats; format < formats + COUNT_OF(formats); format++)
        for (const char *const *extension = format->extensions; *extension; extension++)
            if (string_ends_with(path, *extension))
                return format;
    return NULL;
}

static int report_unwritable(const struct presentation *presentation, int error, const char *reason)
{
    return FAIL(error, "cannot write %s: %s; choose another place with -o",
                presentation->path ? presentation->path : "to standard output", reason);
}

static int settle_format(struct presentation *presentation)
{
    presentation->is_for_terminal = !presentation->format && !presentation->path && isatty(STDOUT_FILENO);
    if (!presentation->format)
        presentation->format = format_of_path(presentation->path, presentation->prefers_text || presentation->top ||
                                                                      presentation->is_for_terminal);
    const struct output_format *format = presentation->format;
    if (!format)
        return FAIL(-EINVAL,
                    "the extension of %s names no format: use .folded, .html, .json or .pb.gz, or add --format",
                    presentation->path);
    if (presentation->top && format != &formats[FORMAT_TEXT] && format != &formats[FORMAT_JSON])
        return FAIL(-EINVAL, "--top is for the tables of text and json, and %s has all stacks: add --format text",
                    format->name);
    if (presentation->compares && format->keeps_label == is_label_of_track)
        return FAIL(-EINVAL, "%s cannot hold a difference: use text, html, json, folded or pprof", format->name);
    return 0;
}

int presentation_prepare(struct presentation *presentation)
{
    if (settle_format(presentation) < 0)
        return STATUS_USAGE;
    const bool is_pprof = presentation->format == &formats[FORMAT_PPROF];
    if (is_pprof && output_file_is_standard(presentation->path) && isatty(STDOUT_FILENO))
        return FAIL(STATUS_USAGE, "pprof is a binary format: send it to a file with -o");
    if (is_pprof)
        presentation->view.lines = VIEW_LINES_KEPT;
    if (!presentation->has_chosen_stacks)
        presentation->view.stacks = presentation->format->is_report ? VIEW_STACKS_LOGICAL : VIEW_STACKS_PHYSICAL;
    if (is_pprof && presentation->view.stacks == VIEW_STACKS_PHYSICAL)
        presentation->view.stacks = VIEW_STACKS_BOTH;
    presentation->view.marks = presentation->format->marks;
    presentation->view.may_be_foreign = presentation->takes_any_label;
    presentation->view.keeps_times = presentation->format != &formats[FORMAT_FOLDED];
    presentation->view.drops_idle = presentation->format->is_report && !presentation->keeps_idle;
    presentation->view.keeps_label = presentation->format->keeps_label;
    AUTO_TEXT struct text why = {0};
    const int result = output_file_check(presentation->path, &why);
    return result < 0 && report_unwritable(presentation, result, text_string(&why)) ? STATUS_FAILURE : STATUS_OK;
}

/* Adds the names of the labels that are not dnprof's own. */
static int add_foreign_names(const struct profile *profile, struct string_table *names)
{
    uint32_t id;
    ARRAY_FOREACH(set, &profile->label_sets.sets) {
        for (size_t i = 0; i < set->count; i++) {
            const char *name = profile_string(profile, set->labels[i].name);
            if (label_rank(name) == LABEL_OWN_COUNT && string_table_intern(names, name, &id) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

static int check_root(const char *root, const struct profile *const *profiles, size_t count)
{
    AUTO(string_table_done) struct string_table names = {0};
    for (size_t i = 0; i < count; i++)
        if (add_foreign_names(profiles[i], &names) < 0)
            return FAIL(-ENOMEM, "out of memory");
    const char *choices[LABEL_OWN_COUNT + MAX_SUGGESTED_LABELS];
    size_t choice_count = LABEL_OWN_COUNT;
    memcpy(choices, label_own_names, sizeof(label_own_names));
    ARRAY_FOREACH(name, &names.strings) {
        if (strcmp(*name, root) == 0)
            return 0;
        if (choice_count < COUNT_OF(choices))
            choices[choice_count++] = *name;
    }
    return arguments_choice("--by", root, choices, choice_count);
}

int presentation_check_roots(const struct presentation *presentation, const struct profile *const *profiles,
                             size_t count)
{
    for (size_t i = 0; i < presentation->view.root_count; i++) {
        const char *root = presentation->view.roots[i];
        if (label_rank(root) == LABEL_OWN_COUNT && check_root(root, profiles, count) < 0)
            return -EINVAL;
    }
    return 0;
}

bool presentation_check_labels(const struct presentation *presentation, const struct profile *const *profiles,
                               size_t count)
{
    label_hints_tell_of_requests(&presentation->view, profiles, count);
    return label_hints_check_filter(&presentation->view.filter, "--where ", profiles, count);
}

static size_t list_profiles(const struct bundle *bundle, const struct profile *ret_profiles[EVENT_KIND_COUNT])
{
    size_t count = 0;
    EVENT_FOREACH(kind, bundle->kinds)
        ret_profiles[count++] = &bundle->profiles[kind];
    return count;
}

int presentation_check_bundle_roots(const struct presentation *presentation, const struct bundle *bundle)
{
    const struct profile *profiles[EVENT_KIND_COUNT];
    return presentation_check_roots(presentation, profiles, list_profiles(bundle, profiles));
}

bool presentation_check_bundle_labels(const struct presentation *presentation, const struct bundle *bundle)
{
    const struct profile *profiles[EVENT_KIND_COUNT];
    return presentation_check_labels(presentation, profiles, list_profiles(bundle, profiles));
}

static void restore_signals(const sigset_t *mask)
{
    (void)sigprocmask(SIG_SETMASK, mask, NULL);
}

static unsigned measure_screen(void)
{
    struct winsize size = {0};
    (void)ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return MAX(size.ws_row, MIN_SCREEN_LINES);
}

int presentation_write_exhibits(const struct presentation *presentation, struct exhibit *exhibits, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        exhibits[i].top = presentation->top;
        exhibits[i].screen_lines = presentation->is_brief ? measure_screen() / (unsigned)count : 0;
    }
    AUTO(restore_signals) sigset_t earlier;
    (void)sigprocmask(SIG_BLOCK, NULL, &earlier);
    AUTO(output_file_done) struct output_file file;
    AUTO_TEXT struct text why = {0};
    int result = output_file_open(&file, presentation->path, &why);
    if (result < 0)
        return report_unwritable(presentation, result, text_string(&why));
    if (file.temporary_name[0] || file.is_staged) /* Ctrl-C would leave half a file behind */
        (void)signals_block(false);
    result = presentation->format->write(exhibits, count, file.stream);
    if (result == 0)
        result = output_file_commit(&file);
    bool has_weight = false;
    for (size_t i = 0; i < count; i++)
        has_weight |= exhibits[i].sides[SIDE_AFTER].total > 0 || exhibits[i].sides[SIDE_BEFORE].total > 0;
    if (presentation->view.focus && !has_weight)
        message("no stack has a frame that matches --focus '%s'", presentation->focus.source.bytes);
    /* A reader such as `head` has all that it wants. */
    return result == 0 || result == -EPIPE ? 0 : report_unwritable(presentation, result, strerror(-result));
}

static int add_to_gallery(struct gallery *gallery, const struct presentation *presentation,
                          const struct profile *profile)
{
    const struct gallery_options options = {&presentation->view, presentation->source,
                                            presentation_has_both_stacks(presentation, profile),
                                            presentation->format->is_report};
    return gallery_add(gallery, options, profile);
}

int presentation_write(const struct presentation *presentation, const struct profile *profile)
{
    AUTO(gallery_done) struct gallery gallery = {0};
    const int result = add_to_gallery(&gallery, presentation, profile);
    return result < 0 ? result : presentation_write_exhibits(presentation, gallery.exhibits, gallery.count);
}

/* Folded text has no units, and a flame graph of it would add bytes to samples. */
static void tell_units(const struct bundle *bundle)
{
    AUTO_TEXT struct text roots = {0};
    EVENT_FOREACH(kind, bundle->kinds) {
        const char *amounts = profile_is_in_bytes(&bundle->profiles[kind]) ? "bytes" : "nanoseconds";
        text_printf(&roots, "%s[%s] in %s", roots.length > 0 ? ", " : "", event_kinds[kind].name,
                    profile_is_in_amounts(&bundle->profiles[kind]) ? amounts : event_kind_counted(kind));
    }
    message("each kind of event has its own root, and the units differ (%s): for one kind alone, give --event only "
            "that one; a .pb.gz file keeps all for `dnprof report --event KIND`",
            text_string(&roots));
}

int presentation_write_bundle(const struct presentation *presentation, const struct bundle *bundle)
{
    AUTO(gallery_done) struct gallery gallery = {0};
    EVENT_FOREACH(kind, bundle->kinds) {
        const int result = add_to_gallery(&gallery, presentation, &bundle->profiles[kind]);
        if (result < 0)
            return result;
    }
    const int result = presentation_write_exhibits(presentation, gallery.exhibits, gallery.count);
    if (result == 0 && gallery.count > 1 && presentation->format == &formats[FORMAT_FOLDED])
        tell_units(bundle);
    return result;
}

void presentation_default_to_services(struct presentation *presentation)
{
    if (presentation->view.root_count == 0)
        presentation->view.roots[presentation->view.root_count++] = LABEL_SERVICE;
}

bool presentation_has_root(const struct presentation *presentation, const char *name)
{
    for (size_t i = 0; i < presentation->view.root_count; i++)
        if (strcmp(presentation->view.roots[i], name) == 0)
            return true;
    return false;
}

bool presentation_uses_label(const struct presentation *presentation, const char *name)
{
    return view_needs_label(&presentation->view, name) ||
           (presentation->view.keeps_label && presentation->view.keeps_label(name));
}

bool presentation_has_both_stacks(const struct presentation *presentation, const struct profile *profile)
{
    return presentation->format == &formats[FORMAT_HTML] && logical_stacks_differ(profile);
}

bool presentation_uses_circumstances(const struct presentation *presentation)
{
    return presentation->format != &formats[FORMAT_FOLDED] || presentation_uses_label(presentation, LABEL_VERSION);
}

bool presentation_uses_awaits(const struct presentation *presentation)
{
    return presentation->view.stacks != VIEW_STACKS_PHYSICAL || presentation_uses_label(presentation, LABEL_ENDPOINT) ||
           presentation_uses_label(presentation, LABEL_TRACE) || presentation_uses_label(presentation, LABEL_SPAN);
}
