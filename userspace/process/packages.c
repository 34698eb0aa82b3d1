#include "userspace/process/packages.h"

#include <jansson.h>

#include "symbolizer/assembly/bundle.h"

#define MAX_NAME_BYTES 256U
#define MAX_LINES_BYTES (256 * KIB)

static void add_assemblies(const char *library, json_t *files, struct text *lines)
{
    const size_t length = strcspn(library, "/ ");
    const char *path;
    json_t *unused;
    json_object_foreach(files, path, unused) {
        const char *file = source_path_file_name(path);
        if (!string_ends_with(file, ".dll") || length > MAX_NAME_BYTES || strlen(file) > MAX_NAME_BYTES ||
            lines->length > MAX_LINES_BYTES)
            continue;
        AUTO_TEXT struct text line = {0};
        text_printf(&line, "%.*s %.*s", (int)length, library, (int)(strlen(file) - strlen(".dll")), file);
        text_add_printable(lines, text_string(&line));
        text_add_char(lines, '\n');
    }
}

void packages_parse(struct cursor deps_json, struct text *lines)
{
    (void)cursor_accept(&deps_json, "\xef\xbb\xbf", 3);
    json_t *root = deps_json.left > 0 ? json_loadb((const char *)deps_json.at, deps_json.left, 0, NULL) : NULL;
    const char *name = json_string_value(json_object_get(json_object_get(root, "runtimeTarget"), "name"));
    const char *library;
    json_t *parts;
    json_t *target = name ? json_object_get(json_object_get(root, "targets"), name) : NULL;
    json_object_foreach(target, library, parts) {
        const char *type =
            json_string_value(json_object_get(json_object_get(json_object_get(root, "libraries"), library), "type"));
        if (type && strcmp(type, "package") == 0)
            add_assemblies(library, json_object_get(parts, "runtime"), lines);
    }
    json_decref(root);
}

static void parse_range(struct blob *bytes, uint64_t offset, uint64_t size, struct text *lines)
{
    AUTO_FREE uint8_t *copy = size <= PACKAGES_MAX_FILE_BYTES ? malloc(size + 1) : NULL;
    if (copy && blob_peek(bytes, offset, copy, size) == (ssize_t)size)
        packages_parse(cursor_over(copy, size), lines);
}

void packages_list(const struct live_process *process, const struct module *runtime, struct text *lines)
{
    AUTO_TEXT struct text path = {0};
    live_process_add_program_path(process, &path);
    text_add(&path, ".deps.json");
    struct bundled_file file;
    if (runtime->runtime.bundle_offset) {
        if (bundle_find_file(runtime->bytes, runtime->runtime.bundle_offset, path_file_name(text_string(&path)), &file))
            parse_range(runtime->bytes, file.offset, file.size, lines);
        return;
    }
    const struct target target = live_process_target(process);
    struct blob *bytes;
    if (target.open_path(target.context, FILE_ROOT_TARGET, text_string(&path), &bytes) < 0)
        return;
    parse_range(bytes, 0, blob_size(bytes), lines);
    blob_free(bytes);
}
