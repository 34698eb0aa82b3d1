#include "userspace/cmd/presentation.h"

#include <signal.h>

#include "userspace/support/message.h"
#include "userspace/support/output_file.h"
#include "userspace/support/signals.h"

enum format_index {
    FORMAT_FOLDED,
    FORMAT_HTML,
    FORMAT_TEXT,
    FORMAT_PPROF,
};

static const struct output_format {
    const char *name;
    const char *extensions[4];
    unsigned kept_labels;
    int (*write)(const struct exhibit *exhibit, FILE *out);
} formats[] = {
    [FORMAT_FOLDED] = {"folded", {".folded", ".collapsed", ".txt"}, 0, folded_write},
    [FORMAT_HTML] = {"html", {".html", ".htm"}, ~(1U << LABEL_THREAD), page_write},
    [FORMAT_TEXT] = {"text", {NULL}, ~(1U << LABEL_THREAD), text_report_write},
    [FORMAT_PPROF] = {"pprof", {".pb.gz", ".pprof"}, ~0U, pprof_write},
};

void presentation_done(struct presentation *presentation)
{
    pattern_done(&presentation->focus);
    pattern_done(&presentation->hide);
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

static int take_roots(struct view_options *view, const char *value)
{
    const char *names[LABEL_COUNT];
    for (enum label label = 0; label < LABEL_COUNT; label++)
        names[label] = label_name(label);
    AUTO_FREE char *words = strdup(value);
    char *rest = words;
    for (const char *word; (word = strsep(&rest, ","));) {
        const int label = arguments_choice("--by", word, names, COUNT_OF(names));
        if (label < 0)
            return label;
        for (size_t i = 0; i < view->root_count; i++)
            if (view->roots[i] == (enum label)label)
                return FAIL(-EINVAL, "--by names '%s' twice: give each once", word);
        view->roots[view->root_count++] = (enum label)label;
    }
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
        return take_roots(&presentation->view, value);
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

static int report_unwritable(const struct presentation *presentation, int error)
{
    return FAIL(error, "cannot write %s: %s; choose another place with -o",
                presentation->path ? presentation->path : "to standard output", trusted_path_strerror(error));
}

int presentation_prepare(struct presentation *presentation)
{
    if (!presentation->format)
        presentation->format = format_of_path(presentation->path, presentation->prefers_text);
    if (!presentation->format)
        return FAIL(STATUS_USAGE, "the extension of %s names no format: use .folded, .html or .pb.gz, or add --format",
                    presentation->path);
    const bool is_pprof = presentation->format == &formats[FORMAT_PPROF];
    if (is_pprof && output_file_is_standard(presentation->path) && isatty(STDOUT_FILENO))
        return FAIL(STATUS_USAGE, "pprof is a binary format: send it to a file with -o");
    if (is_pprof)
        presentation->view.lines = VIEW_LINES_KEPT;
    presentation->view.kept_labels = presentation->format->kept_labels;
    const int result = output_file_check(presentation->path);
    return result < 0 && report_unwritable(presentation, result) ? STATUS_FAILURE : STATUS_OK;
}

static void restore_signals(const sigset_t *mask)
{
    (void)sigprocmask(SIG_SETMASK, mask, NULL);
}

static int write_exhibit(const struct presentation *presentation, const struct exhibit *exhibit)
{
    AUTO(restore_signals) sigset_t earlier;
    (void)sigprocmask(SIG_BLOCK, NULL, &earlier);
    AUTO(output_file_done) struct output_file file;
    int result = output_file_open(&file, presentation->path);
    if (file.temporary_name[0] || file.is_staged) /* Ctrl-C would leave half a file behind */
        (void)signals_block(false);
    if (result == 0)
        result = presentation->format->write(exhibit, file.stream);
    if (result == 0)
        result = output_file_commit(&file);
    if (presentation->view.focus && exhibit->sides[SIDE_AFTER].total + exhibit->sides[SIDE_BEFORE].total == 0)
        message("no stack has a frame that matches --focus '%s'", presentation->focus.source.bytes);
    /* A reader such as `head` has all that it wants. */
    return result == 0 || result == -EPIPE ? 0 : report_unwritable(presentation, result);
}

static int report_failed_view(int error)
{
    if (error == -ELOOP)
        return FAIL(error, "a pattern of --focus or --hide takes too many steps on a name: avoid a repeat inside a "
                           "repeat, such as (\\w+)+");
    return FAIL(error, "out of memory");
}

int presentation_write(const struct presentation *presentation, const struct profile *profile)
{
    AUTO(profile_done) struct profile shown = {0};
    AUTO(exhibit_done) struct exhibit exhibit = {0};
    int result = view_apply(profile, &presentation->view, &shown);
    if (result == 0)
        result = exhibit_init(&exhibit, &shown);
    return result < 0 ? report_failed_view(result) : write_exhibit(presentation, &exhibit);
}

int presentation_compare(const struct presentation *presentation, const struct profile *before,
                         const struct profile *after, enum exhibit_scale scale)
{
    AUTO(profile_done) struct profile shown_before = {0};
    AUTO(profile_done) struct profile shown_after = {0};
    AUTO(exhibit_done) struct exhibit exhibit = {0};
    int result = view_apply(before, &presentation->view, &shown_before);
    if (result == 0)
        result = view_apply(after, &presentation->view, &shown_after);
    if (result == 0)
        result = exhibit_init_comparison(&exhibit, &shown_before, &shown_after, scale);
    if (result == -EINVAL)
        return FAIL(result, "--scale time needs to know how long both profiles are: write them as .pb.gz");
    return result < 0 ? report_failed_view(result) : write_exhibit(presentation, &exhibit);
}

void presentation_default_to_services(struct presentation *presentation)
{
    if (presentation->view.root_count == 0)
        presentation->view.roots[presentation->view.root_count++] = LABEL_SERVICE;
}

bool presentation_uses_label(const struct presentation *presentation, enum label label)
{
    for (size_t i = 0; i < presentation->view.root_count; i++)
        if (presentation->view.roots[i] == label)
            return true;
    return presentation->view.kept_labels & 1U << label;
}
