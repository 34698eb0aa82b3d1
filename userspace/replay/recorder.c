#include "userspace/replay/recorder.h"

#include "userspace/replay/sample_codec.h"
#include "userspace/support/output_file.h"

struct recorder {
    const char *path;
    struct output_file out;
    const struct aggregator *aggregator;
    kernel_namer_fn *name_kernel;
    void *kernel_context;
    struct text fields; /* of the record that is being made */
    bool has_loose_answers;
    uint32_t file_count;
    size_t named_frames;
    struct hash_map file_by_identity, named_kernel_addresses;
    struct frame_name scratch;
};

static void put(struct recorder *recorder, uint64_t value, size_t size)
{
    text_add_uint(&recorder->fields, value, size);
}

static void put_string(struct recorder *recorder, const char *string)
{
    text_append(&recorder->fields, string, string ? strnlen(string, PROFILE_MAX_NAME_BYTES) : 0);
    put(recorder, 0, 1);
}

static void write_record(struct recorder *recorder, enum capture_record type, struct cursor tail)
{
    const uint32_t header[] = {type, (uint32_t)(recorder->fields.length + tail.left)};
    if (recorder->fields.failed)
        recorder->out.error = -ENOMEM;
    (void)fwrite(header, sizeof(header), 1, recorder->out.stream);
    (void)fwrite(text_string(&recorder->fields), 1, recorder->fields.length, recorder->out.stream);
    if (tail.left > 0)
        (void)fwrite(tail.at, tail.left, 1, recorder->out.stream);
    text_clear(&recorder->fields);
    recorder->has_loose_answers = type < CAPTURE_NO_STEP;
}

static void write_fields(struct recorder *recorder, enum capture_record type)
{
    write_record(recorder, type, cursor_failed());
}

static ssize_t read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct recording *recording = context;
    const ssize_t count = recording->process.read_memory(recording->process.context, address, buffer, size);
    struct cursor rest = cursor_over(buffer, (size_t)MAX(count, 0));
    do {
        const struct cursor piece = cursor_split(&rest, MIN(rest.left, CAPTURE_MAX_PIECE_BYTES));
        put(recording->recorder, recording->subject, 4);
        put(recording->recorder, address, 8);
        put(recording->recorder, MIN(size, CAPTURE_MAX_PIECE_BYTES), 4);
        write_record(recording->recorder, CAPTURE_MEMORY, piece);
        address += piece.left;
        size -= piece.left;
    } while (rest.left > 0);
    return count;
}

static uint64_t now(void *context)
{
    const struct recording *recording = context;
    const uint64_t time = recording->process.now(recording->process.context);
    put(recording->recorder, time, 8);
    write_fields(recording->recorder, CAPTURE_TIME);
    return time;
}

static void note_file_bytes(void *context, uint32_t file, uint64_t offset, struct cursor bytes)
{
    for (; bytes.left > 0; offset += CAPTURE_MAX_PIECE_BYTES) {
        put(context, file, 4);
        put(context, offset, 8);
        write_record(context, CAPTURE_FILE_BYTES, cursor_split(&bytes, MIN(bytes.left, CAPTURE_MAX_PIECE_BYTES)));
    }
}

/* Files count from 1. `key` is 0 for one that is never the same as another. */
static uint32_t watch_file(struct recorder *recorder, struct blob *bytes, uint64_t key)
{
    uint32_t file = key ? (uint32_t)hash_map_number(&recorder->file_by_identity, key) : 0;
    if (!file) {
        file = ++recorder->file_count;
        (void)hash_map_set_number(&recorder->file_by_identity, key, file);
        put(recorder, blob_size(bytes), 8);
        write_fields(recorder, CAPTURE_FILE);
    }
    blob_observe(bytes, note_file_bytes, recorder, file);
    return file;
}

uint32_t recorder_watch_file(struct recorder *recorder, struct blob *bytes)
{
    return recorder ? watch_file(recorder, bytes, 0) : 0;
}

static void write_opened(const struct recording *recording, unsigned how, const char *path, uint32_t file)
{
    put(recording->recorder, recording->subject, 4);
    put(recording->recorder, file, 4);
    put(recording->recorder, how, 1);
    put_string(recording->recorder, path);
    write_fields(recording->recorder, CAPTURE_OPENED);
}

static int open_mapped(void *context, const struct mapping *mapping, struct file_identity *ret_identity,
                       struct blob **ret_bytes)
{
    const struct recording *recording = context;
    const int result = recording->process.open_mapped(recording->process.context, mapping, ret_identity, ret_bytes);
    const uint32_t file =
        result < 0 ? 0
                   : watch_file(recording->recorder, *ret_bytes, hash_bytes(ret_identity, sizeof(*ret_identity), 0));
    write_opened(recording, CAPTURE_OPENED_AS_MAPPED, mapping->path, file);
    return result;
}

static int open_path(void *context, enum file_root root, const char *path, struct blob **ret_bytes)
{
    const struct recording *recording = context;
    const int result = recording->process.open_path(recording->process.context, root, path, ret_bytes);
    if (result == 0)
        write_opened(recording, root, path, watch_file(recording->recorder, *ret_bytes, 0));
    return result;
}

static void add_mapped_path(void *context, uint64_t address, struct text *out)
{
    const struct recording *recording = context;
    const size_t start = out->length;
    recording->process.add_mapped_path(recording->process.context, address, out);
    put(recording->recorder, recording->subject, 4);
    put(recording->recorder, address, 8);
    put_string(recording->recorder, text_string(out) + start);
    write_fields(recording->recorder, CAPTURE_MAPPED_PATH);
}

static void name_kernel(void *context, uint64_t address, struct text *out)
{
    struct recorder *recorder = context;
    const size_t start = out->length;
    recorder->name_kernel(recorder->kernel_context, address, out);
    if (hash_map_number(&recorder->named_kernel_addresses, address))
        return;
    (void)hash_map_set_number(&recorder->named_kernel_addresses, address, 1);
    put(recorder, address, 8);
    put_string(recorder, text_string(out) + start);
    write_fields(recorder, CAPTURE_KERNEL_NAME);
}

const char *recorder_file_path(const char *path)
{
    return strcmp(path, "-") == 0 ? "./-" : path;
}

int recorder_new(const struct recorder_options *options, struct recorder **ret_recorder, struct text *why)
{
    AUTO_FREE struct recorder *recorder = malloc(sizeof(*recorder));
    if (!recorder)
        return EXPLAIN(why, -ENOMEM, "out of memory");
    *recorder = (struct recorder){.path = options->path,
                                  .aggregator = options->aggregator,
                                  .name_kernel = options->unwinder->name_kernel,
                                  .kernel_context = options->unwinder->kernel_context};
    AUTO_TEXT struct text cause = {0};
    const int result = output_file_open_as(&recorder->out, recorder_file_path(options->path), OUTPUT_SECRET, &cause);
    if (result < 0) {
        output_file_done(&recorder->out);
        return EXPLAIN(why, result, "cannot write %s: %s; choose another place with --record", options->path,
                       text_string(&cause));
    }
    options->unwinder->name_kernel = name_kernel;
    options->unwinder->kernel_context = recorder;
    (void)fwrite(CAPTURE_MAGIC, sizeof(CAPTURE_MAGIC), 1, recorder->out.stream);

    const struct aggregator_options *sampled = &options->aggregator->options;
    put(recorder, CAPTURE_VERSION, 4);
    put(recorder, ARCHITECTURE_ELF_MACHINE, 2);
    put(recorder, sampled->kinds, 4);
    put(recorder, (options->pdbs ? CAPTURE_HAS_LINES : 0U) | (options->is_of_all ? CAPTURE_IS_OF_ALL : 0U), 1);
    put(recorder, sampled->hz, 4);
    put(recorder, sampled->wall_offset, 8);
    for (size_t i = 0; options->pdbs && i < options->pdbs->folders.count; i++)
        put_string(recorder, options->pdbs->folders.items[i]);
    write_fields(recorder, CAPTURE_START);
    *ret_recorder = TAKE(recorder);
    return 0;
}

void recorder_flush(struct recorder *recorder)
{
    if (recorder)
        (void)output_file_flush(&recorder->out);
}

int recorder_finish(struct recorder *recorder, uint64_t start, uint64_t end, struct text *why)
{
    if (!recorder)
        return 0;
    put(recorder, start, 8);
    put(recorder, end, 8);
    write_fields(recorder, CAPTURE_END);
    const int result = output_file_commit(&recorder->out);
    return result < 0 ? EXPLAIN(why, result, "%s is cut short: %s", recorder->path, strerror(-result)) : 0;
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    output_file_done(&recorder->out);
    text_done(&recorder->fields);
    hash_map_done(&recorder->file_by_identity);
    hash_map_done(&recorder->named_kernel_addresses);
    frame_name_done(&recorder->scratch);
    free(recorder);
}

void recorder_attach(struct recorder *recorder, uint32_t subject, struct target *target, struct recording *recording)
{
    if (!recorder)
        return;
    *recording = (struct recording){recorder, subject, *target};
    *target = (struct target){recording, read_memory, open_mapped, open_path, add_mapped_path, now};
    recorder_labels(recording, NULL, 0);
}

void recorder_begin_step(struct recorder *recorder)
{
    if (recorder && recorder->has_loose_answers)
        write_fields(recorder, CAPTURE_NO_STEP);
}

/* The recorder, with the subject as the first field; or NULL. */
static struct recorder *open_step(const struct recording *recording)
{
    if (recording && recording->recorder)
        put(recording->recorder, recording->subject, 4);
    return recording ? recording->recorder : NULL;
}

void recorder_labels(const struct recording *recording, const struct label *labels, size_t count)
{
    struct recorder *recorder = open_step(recording);
    if (!recorder)
        return;
    for (size_t i = 0; i < count; i++) {
        put_string(recorder, labels[i].name);
        put_string(recorder, labels[i].value);
    }
    write_fields(recorder, CAPTURE_LABELS);
}

void recorder_mapping(const struct recording *recording, const struct mapping *mapping)
{
    struct recorder *recorder = open_step(recording);
    if (!recorder)
        return;
    put(recorder, mapping->start, 8);
    put(recorder, mapping->end, 8);
    put(recorder, mapping->file_offset, 8);
    put(recorder, mapping->inode, 8);
    put_string(recorder, mapping->path);
    write_fields(recorder, CAPTURE_MAPPING);
}

void recorder_prepare(const struct recording *recording)
{
    if (open_step(recording))
        write_fields(recording->recorder, CAPTURE_PREPARE);
}

void recorder_names(const struct recording *recording, enum capture_names what, enum name_log_format format,
                    uint64_t after, uint64_t by, struct cursor bytes)
{
    struct recorder *recorder = open_step(recording);
    if (!recorder)
        return;
    put(recorder, what, 1);
    put(recorder, format, 1);
    put(recorder, after, 8);
    put(recorder, by, 8);
    write_record(recorder, CAPTURE_NAMES, bytes);
}

/* Frames are named at the end, which a capture that is cut short lacks. Naming each once now reads what that needs. */
static void name_new_frames(struct recorder *recorder)
{
    const struct aggregator *aggregator = recorder->aggregator;
    while (recorder->named_frames < aggregator->frames.count)
        frame_describe(aggregator->frames.items[recorder->named_frames++], &recorder->scratch);
}

void recorder_forget_frames(struct recorder *recorder)
{
    if (recorder)
        recorder->named_frames = 0;
}

void recorder_sample(struct recorder *recorder, uint32_t subject, const struct sample *sample)
{
    if (!recorder)
        return;
    name_new_frames(recorder);
    put(recorder, subject, 4);
    write_record(recorder, CAPTURE_SAMPLE, sample_codec_write(sample, &recorder->fields));
}

void recorder_comment(struct recorder *recorder, enum event_kind kind, const char *comment)
{
    if (!recorder)
        return;
    put(recorder, kind, 1);
    put_string(recorder, comment);
    write_fields(recorder, CAPTURE_COMMENT);
}

void recorder_debug_file(struct recorder *recorder, uint32_t file)
{
    if (!recorder)
        return;
    put(recorder, file, 4);
    write_fields(recorder, CAPTURE_DEBUG_FILE);
}
