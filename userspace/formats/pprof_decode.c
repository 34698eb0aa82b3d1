#include "userspace/formats/pprof.h"

#include <stdio.h>

#include "userspace/formats/drop_frames.h"
#include "userspace/formats/pprof_values.h"
#include "userspace/profile/category.h"
#include "userspace/support/gzip.h"

/* A small message can ask for a large object. */
#define MAX_UNPACKED_BYTES (4 * PPROF_MAX_BYTES)

struct decoder {
    struct arena storage;
    const Pprof__Profile *message;
    const char **strings;
    struct hash_map functions, mappings, locations; /* by their ids in the file */
    struct hash_map merged_locations;               /* by id: the profile's function for each line */
    struct hash_map dropped_functions;              /* by id */
    struct pprof_values values;
    struct frame_name name;
};

static void decoder_done(struct decoder *decoder)
{
    arena_done(&decoder->storage);
    hash_map_done(&decoder->functions);
    hash_map_done(&decoder->mappings);
    hash_map_done(&decoder->locations);
    hash_map_done(&decoder->merged_locations);
    hash_map_done(&decoder->dropped_functions);
    frame_name_done(&decoder->name);
}

static void *allocate(void *context, size_t size)
{
    struct arena *storage = context;
    return size < MAX_UNPACKED_BYTES && storage->total_bytes < MAX_UNPACKED_BYTES ? arena_alloc(storage, size) : NULL;
}

static void keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static const char *string_at(const struct decoder *decoder, int64_t index)
{
    return (uint64_t)index < decoder->message->n_strings ? decoder->strings[index] : "";
}

static int index_tables(struct decoder *decoder)
{
    const Pprof__Profile *message = decoder->message;
    decoder->strings = arena_alloc(&decoder->storage, message->n_strings * sizeof(*decoder->strings));
    int result = decoder->strings ? 0 : -ENOMEM;
    for (size_t i = 0; i < message->n_strings && result == 0; i++) {
        const ProtobufCBinaryData string = message->strings[i];
        decoder->strings[i] = arena_copy(&decoder->storage, string.data, MIN(string.len, PROFILE_MAX_NAME_BYTES));
        result = decoder->strings[i] ? 0 : -ENOMEM;
    }
    for (size_t i = 0; i < message->n_functions && result == 0; i++)
        result = hash_map_set_pointer(&decoder->functions, message->functions[i]->id, message->functions[i]);
    for (size_t i = 0; i < message->n_mappings && result == 0; i++)
        result = hash_map_set_pointer(&decoder->mappings, message->mappings[i]->id, message->mappings[i]);
    for (size_t i = 0; i < message->n_locations && result == 0; i++) {
        Pprof__Location *location = message->locations[i];
        for (size_t line = 0; line < location->n_lines; line++)
            if (!hash_map_pointer(&decoder->functions, location->lines[line]->function_id))
                return -EBADMSG;
        result = hash_map_set_pointer(&decoder->locations, location->id, location);
    }
    return result;
}

static int find_dropped_functions(struct decoder *decoder)
{
    const Pprof__Profile *message = decoder->message;
    AUTO(drop_frames_done) struct drop_frames rules = {0};
    int result =
        drop_frames_init(&rules, string_at(decoder, message->drop_frames), string_at(decoder, message->keep_frames));
    for (size_t i = 0; i < message->n_functions && result == 0; i++) {
        result = drop_frames_match(&rules, string_at(decoder, message->functions[i]->name));
        if (result > 0)
            result = hash_map_set_number(&decoder->dropped_functions, message->functions[i]->id, 1);
    }
    return result;
}

static int check_stack(const struct decoder *decoder, const Pprof__Sample *sample, size_t *frame_count)
{
    size_t depth = 0;
    for (size_t i = 0; i < sample->n_location_ids; i++) {
        const Pprof__Location *location = hash_map_pointer(&decoder->locations, sample->location_ids[i]);
        if (!location)
            return -EBADMSG;
        depth += MAX(location->n_lines, 1);
    }
    *frame_count += depth;
    return depth > PROFILE_MAX_DEPTH || *frame_count > PROFILE_MAX_NODES ? -EFBIG : 0;
}

static int check_samples(struct decoder *decoder)
{
    const Pprof__Profile *message = decoder->message;
    if (message->time_nanos < 0 || message->duration_nanos < 0)
        return -EBADMSG;
    int result = pprof_values_init(&decoder->values, message, decoder->strings);
    size_t frame_count = 0;
    for (size_t i = 0; i < message->n_samples && result == 0; i++)
        result = check_stack(decoder, message->samples[i], &frame_count);
    return result < 0 ? result : find_dropped_functions(decoder);
}

/* Whether the mapping is one of dnprof's own, which tell the kind. */
static bool read_kind(const char *mapping_name, struct frame_name *name)
{
    static const char *const mapping_names[] = {PPROF_MAPPING_NAMES};
    for (size_t i = 0; i < COUNT_OF(mapping_names); i++) {
        if (strcmp(mapping_name, mapping_names[i]) == 0) {
            name->kind = (enum frame_kind)(i / 2);
            name->is_placeholder = i % 2;
            return true;
        }
    }
    return false;
}

/* `line` is NULL for an address that was never named. */
static void read_name(const struct decoder *decoder, const Pprof__Location *location, const Pprof__Line *line,
                      struct frame_name *name)
{
    const Pprof__Mapping *mapping = hash_map_pointer(&decoder->mappings, location->mapping_id);
    const char *mapping_name = mapping ? string_at(decoder, mapping->file_name) : "";
    frame_name_clear(name);
    if (!line) {
        frame_name_set_placeholder(name, FRAME_NATIVE, mapping_name[0] ? path_file_name(mapping_name) : "unknown");
        text_add(&name->module, path_file_name(mapping_name));
        text_printf(&name->raw, "0x%jx", (uintmax_t)location->address);
        return;
    }
    const Pprof__Function *function = hash_map_pointer(&decoder->functions, line->function_id);
    text_add(&name->raw, string_at(decoder, function->system_name));
    text_add(&name->display, string_at(decoder, function->name ? function->name : function->system_name));
    name->line = line->line > 0 && line->line <= UINT32_MAX ? (uint32_t)line->line : 0;
    if (name->line)
        text_add(&name->file, string_at(decoder, function->file_name));
    if (!read_kind(mapping_name, name)) {
        text_add(&name->module, path_file_name(mapping_name));
        category_guess_kind(name);
    } else if (!name->line) {
        text_add(&name->module, string_at(decoder, function->file_name));
    }
}

/* A stack on its way from the root. */
struct descent {
    uint32_t node;
    bool has_kept_frame; /* until then nothing is dropped, or no stack would be left */
    bool is_cut;
};

static int descend(struct decoder *decoder, uint64_t location_id, struct profile *profile, struct descent *descent)
{
    const Pprof__Location *location = hash_map_pointer(&decoder->locations, location_id);
    const size_t count = MAX(location->n_lines, 1);
    uint32_t *functions = hash_map_pointer(&decoder->merged_locations, location_id);
    if (!functions) {
        functions = arena_alloc(&decoder->storage, count * sizeof(*functions));
        if (!functions || hash_map_set_pointer(&decoder->merged_locations, location_id, functions) < 0)
            return -ENOMEM;
        for (size_t i = 0; i < count; i++) {
            read_name(decoder, location, location->n_lines ? location->lines[i] : NULL, &decoder->name);
            if (profile_add_function(profile, &decoder->name, &functions[i]) < 0)
                return -ENOMEM;
        }
    }
    for (size_t i = count; i-- > 0;) {
        const bool is_dropped =
            location->n_lines && hash_map_number(&decoder->dropped_functions, location->lines[i]->function_id);
        descent->is_cut = is_dropped && descent->has_kept_frame;
        descent->has_kept_frame |= !is_dropped;
        if (descent->is_cut)
            break;
        if (stack_tree_descend(&profile->tree, &descent->node, functions[i]) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int merge_sample(struct decoder *decoder, const Pprof__Sample *sample, const char *const labels[LABEL_COUNT],
                        struct profile *profile)
{
    struct profile_sample merged = pprof_values_read(&decoder->values, sample);
    struct descent descent = {0};
    for (size_t depth = sample->n_location_ids; depth > 0 && !descent.is_cut; depth--)
        if (descend(decoder, sample->location_ids[depth - 1], profile, &descent) < 0)
            return -ENOMEM;
    merged.stack = descent.node;
    return profile_add_labels(profile, labels, &merged.labels) < 0 ? -ENOMEM : profile_add_sample(profile, merged);
}

static int unpack(struct decoder *decoder, struct cursor file)
{
    AUTO_TEXT struct text bytes = {0};
    if (gzip_is_packed(file)) {
        const int result = gzip_unpack(file, PPROF_MAX_BYTES, &bytes);
        if (result < 0)
            return result;
        file = cursor_over(bytes.bytes, bytes.length);
    }
    ProtobufCAllocator allocator = {allocate, keep, &decoder->storage};
    decoder->message = file.left > 0 ? pprof__profile__unpack(&allocator, file.left, file.at) : NULL;
    if (!decoder->message)
        return decoder->storage.total_bytes >= MAX_UNPACKED_BYTES ? -EFBIG : -EBADMSG;
    const int result = index_tables(decoder);
    return result < 0 ? result : check_samples(decoder);
}

/* `labels` has room for one more, which takes the unknown ones. */
static void read_labels(const struct decoder *decoder, const Pprof__Sample *sample, const char **labels, char pid[24])
{
    for (size_t i = 0; i < sample->n_labels; i++) {
        const enum label label = label_find(string_at(decoder, sample->labels[i]->key));
        labels[label] = string_at(decoder, sample->labels[i]->text);
        if (label == LABEL_PID && sample->labels[i]->number) {
            (void)snprintf(pid, 24, "%jd", (intmax_t)sample->labels[i]->number);
            labels[label] = pid;
        }
    }
}

int pprof_merge(struct cursor file, pprof_filter_fn *filter, void *context, struct profile *profile)
{
    AUTO(decoder_done) struct decoder decoder = {0};
    int result = unpack(&decoder, file);
    if (result < 0)
        return result;
    if (profile->samples.count > 0 && profile->event != decoder.values.event)
        return -EXDEV;
    profile->event = decoder.values.event;

    const Pprof__Profile *message = decoder.message;
    bool has_samples = false;
    for (size_t i = 0; i < message->n_samples && result == 0; i++) {
        const char *labels[LABEL_COUNT + 1] = {0};
        char pid[24];
        read_labels(&decoder, message->samples[i], labels, pid);
        if (filter && !filter(context, labels))
            continue;
        has_samples = true;
        result = merge_sample(&decoder, message->samples[i], labels, profile);
    }
    for (size_t i = 0; i < message->n_comments && result == 0; i++)
        result = profile_add_comment(profile, string_at(&decoder, message->comments[i]));
    if (has_samples)
        profile_cover(profile, (uint64_t)message->time_nanos,
                      (uint64_t)message->time_nanos + (uint64_t)message->duration_nanos, decoder.values.period);
    return result;
}
