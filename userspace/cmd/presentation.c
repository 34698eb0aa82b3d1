#include "userspace/cmd/presentation.h"

#include "userspace/message.h"
#include "userspace/profile/folded.h"
#include "userspace/profile/output_file.h"
#include "userspace/profile/pprof.h"

static const struct output_format {
    const char *name;
    const char *extensions[4];
    bool has_labels;
    int (*write)(const struct profile *shown, FILE *out);
} formats[] = {
    {"folded", {".folded", ".collapsed", ".txt"}, false, folded_write},
    {"pprof", {".pb.gz", ".pprof"}, true, pprof_write},
};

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
    default:
        return -EINVAL; /* arguments_next() has reported it */
    }
}

static const struct output_format *format_of_path(const char *path)
{
    if (!path || !strchr(path_file_name(path), '.'))
        return &formats[0];
    for (const struct output_format *format = formats; format < formats + COUNT_OF(formats); format++)
        for (const char *const *extension = format->extensions; *extension; extension++)
            if (string_ends_with(path, *extension))
                return format;
    return NULL;
}

static int report_unwritable(const struct presentation *presentation, int error)
{
    return FAIL(error, "cannot write %s: %s; choose another place with -o",
                presentation->path ? presentation->path : "to standard output", strerror(-error));
}

int presentation_prepare(struct presentation *presentation)
{
    if (!presentation->format)
        presentation->format = format_of_path(presentation->path);
    if (!presentation->format)
        return FAIL(STATUS_USAGE, "the extension of %s names no format: use .folded or .pb.gz, or add --format",
                    presentation->path);
    if (presentation->format->write == pprof_write && !presentation->path && isatty(STDOUT_FILENO))
        return FAIL(STATUS_USAGE, "pprof is a binary format: send it to a file with -o");
    presentation->view.kept_labels = presentation->format->has_labels ? ~0U : 0;
    const int result = output_file_check(presentation->path);
    return result < 0 && report_unwritable(presentation, result) ? STATUS_FAILURE : STATUS_OK;
}

int presentation_write(const struct presentation *presentation, const struct profile *profile)
{
    AUTO(profile_done) struct profile shown = {0};
    AUTO(output_file_done) struct output_file file = {0};
    int result = view_apply(profile, &presentation->view, &shown);
    if (result == 0)
        result = output_file_open(&file, presentation->path);
    if (result == 0) {
        static char buffer[64 * KIB];
        (void)setvbuf(file.stream, buffer, _IOFBF, sizeof(buffer));
        result = presentation->format->write(&shown, file.stream);
    }
    if (result == 0)
        result = output_file_commit(&file);
    /* A reader such as `head` has all that it wants. */
    return result == 0 || result == -EPIPE ? 0 : report_unwritable(presentation, result);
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
