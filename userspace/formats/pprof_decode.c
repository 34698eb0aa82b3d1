#include "userspace/formats/pprof.h"

#include <stdio.h>

#include "userspace/formats/drop_frames.h"
#include "userspace/formats/pprof_moments.h"
#include "userspace/formats/pprof_values.h"
#include "userspace/formats/protobuf.h"
#include "userspace/profile/category.h"
#include "userspace/support/gzip.h"

/* What has become of the labels of a sample, for later samples with the same ones. */
struct merged_labels {
    const Pprof__Sample *sample;
    uint32_t id;
    bool is_wanted;
};

struct decoder {
    struct arena storage;
    const Pprof__Profile *message;
    const char **strings;
    struct hash_map functions, mappings, locations; /* by their ids in the file */
    struct hash_map merged_locations;               /* by id: the profile's function for each line */
    struct hash_map merged_awaiting;                /* the same, for where they are awaiting frames */
    struct hash_map dropped_functions;              /* by id */
    struct hash_map merged_labels;                  /* by their hash */
    struct pprof_values kinds[EVENT_KIND_COUNT];
    size_t kind_count;
    pprof_filter_fn *filter;
    void *filter_context;
    struct text *why;
    struct frame_name name;
};

static void decoder_done(struct decoder *decoder)
{
    arena_done(&decoder->storage);
    hash_map_done(&decoder->functions);
    hash_map_done(&decoder->mappings);
    hash_map_done(&decoder->locations);
    hash_map_done(&decoder->merged_locations);
    hash_map_done(&decoder->merged_awaiting);
    hash_map_done(&decoder->dropped_functions);
    hash_map_done(&decoder->merged_labels);
    frame_name_done(&decoder->name);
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
    int result = drop_frames_init(&rules, string_at(decoder, message->drop_frames),
                                  string_at(decoder, message->keep_frames), decoder->why);
    for (size_t i = 0; i < message->n_functions && result == 0; i++) {
        result = drop_frames_match(&rules, string_at(decoder, message->functions[i]->name), decoder->why);
        if (result > 0)
            result = hash_map_set_number(&decoder->dropped_functions, message->functions[i]->id, 1);
    }
    return result;
}

/* Adds the frames of some locations to `*depth`. False if one does not exist. */
static bool measure(const struct decoder *decoder, const uint64_t *ids, size_t count, size_t *depth)
{
    for (size_t i = 0; i < count; i++) {
        const Pprof__Location *location = hash_map_pointer(&decoder->locations, ids[i]);
        if (!location)
            return false;
        *depth += MAX(location->n_lines, 1);
    }
    return true;
}

static bool measure_awaiting(const struct decoder *decoder, const Pprof__Sample *sample, size_t *depth)
{
    const Pprof__Awaiting *awaiting = sample->awaiting;
    uint64_t passed = 0;
    for (size_t i = 0; i < awaiting->n_gaps; i++)
        passed += awaiting->gaps[i];
    return awaiting->n_gaps == awaiting->n_location_ids && passed <= sample->n_location_ids &&
           measure(decoder, awaiting->location_ids, awaiting->n_location_ids, depth);
}

static int check_sample(const struct decoder *decoder, const Pprof__Sample *sample, size_t *frame_count)
{
    if (sample->n_labels > LABEL_MAX_PER_SAMPLE)
        return EXPLAIN(decoder->why, -E2BIG, "a sample has more than %u labels", LABEL_MAX_PER_SAMPLE);
    size_t depth = 0;
    if (!measure(decoder, sample->location_ids, sample->n_location_ids, &depth) ||
        (sample->awaiting && !measure_awaiting(decoder, sample, &depth)))
        return -EBADMSG;
    *frame_count += depth;
    return depth > PROFILE_MAX_DEPTH || *frame_count > PROFILE_MAX_NODES ? -EFBIG : 0;
}

static int check_samples(struct decoder *decoder)
{
    const Pprof__Profile *message = decoder->message;
    const int kind_count = pprof_values_find(message, decoder->strings, decoder->kinds, decoder->why);
    int result = MIN(kind_count, 0);
    decoder->kind_count = (size_t)MAX(kind_count, 0);
    size_t frame_count = 0;
    for (size_t i = 0; i < message->n_samples && result == 0; i++)
        result = check_sample(decoder, message->samples[i], &frame_count);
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

static int descend(struct decoder *decoder, uint64_t location_id, bool is_awaiting, struct profile *profile,
                   struct descent *descent)
{
    struct hash_map *merged = is_awaiting ? &decoder->merged_awaiting : &decoder->merged_locations;
    const Pprof__Location *location = hash_map_pointer(&decoder->locations, location_id);
    const size_t count = MAX(location->n_lines, 1);
    uint32_t *functions = hash_map_pointer(merged, location_id);
    if (!functions) {
        functions = arena_alloc(&decoder->storage, count * sizeof(*functions));
        if (!functions || hash_map_set_pointer(merged, location_id, functions) < 0)
            return -ENOMEM;
        for (size_t i = 0; i < count; i++) {
            read_name(decoder, location, location->n_lines ? location->lines[i] : NULL, &decoder->name);
            decoder->name.is_awaiting = is_awaiting;
            if (profile_add_function(profile, &decoder->name, &functions[i]) < 0)
                return -ENOMEM;
        }
    }
    for (size_t i = count; i-- > 0;) {
        const bool is_dropped = !is_awaiting && location->n_lines &&
                                hash_map_number(&decoder->dropped_functions, location->lines[i]->function_id);
        descent->is_cut = is_dropped && descent->has_kept_frame;
        descent->has_kept_frame |= !is_dropped && !is_awaiting;
        if (descent->is_cut)
            break;
        if (stack_tree_descend(&profile->tree, &descent->node, functions[i]) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int merge_stack(struct decoder *decoder, const Pprof__Sample *sample, struct profile *profile,
                       uint32_t *ret_node)
{
    const Pprof__Awaiting *awaiting = sample->awaiting;
    const size_t awaiting_count = awaiting ? awaiting->n_gaps : 0;
    struct descent descent = {0};
    size_t depth = sample->n_location_ids;
    for (size_t i = 0; i <= awaiting_count; i++) {
        for (size_t gap = i < awaiting_count ? awaiting->gaps[i] : depth; gap > 0 && !descent.is_cut; gap--)
            if (descend(decoder, sample->location_ids[--depth], false, profile, &descent) < 0)
                return -ENOMEM;
        if (i < awaiting_count && !descent.is_cut &&
            descend(decoder, awaiting->location_ids[i], true, profile, &descent) < 0)
            return -ENOMEM;
    }
    *ret_node = descent.node;
    return 0;
}

static int add_labels(const struct decoder *decoder, struct profile *profile, struct merged_labels *merged)
{
    const Pprof__Sample *sample = merged->sample;
    struct label labels[LABEL_MAX_PER_SAMPLE];
    char digits[LABEL_MAX_PER_SAMPLE][sizeof("-9223372036854775808")];
    for (size_t i = 0; i < sample->n_labels; i++) {
        const Pprof__Label *label = sample->labels[i];
        labels[i] = (struct label){string_at(decoder, label->key), string_at(decoder, label->text)};
        if (!labels[i].value[0] && (label->number || string_at(decoder, label->unit)[0])) {
            (void)snprintf(digits[i], sizeof(digits[i]), "%jd", (intmax_t)label->number);
            labels[i].value = digits[i];
        }
    }
    merged->is_wanted = !decoder->filter || decoder->filter(decoder->filter_context, labels, sample->n_labels);
    if (!merged->is_wanted)
        return 0;

    struct stored_label stored[LABEL_MAX_PER_SAMPLE];
    size_t count = 0;
    for (size_t i = 0; i < sample->n_labels; i++) {
        if (!labels[i].value || !labels[i].value[0])
            continue;
        /* A pid is text in dnprof's files, and one process must not become two in a merge. */
        const bool is_number = labels[i].value == digits[i] && strcmp(labels[i].name, LABEL_PID) != 0;
        const char *unit = is_number ? string_at(decoder, sample->labels[i]->unit) : "";
        struct stored_label *label = &stored[count++];
        label->is_number = is_number;
        if (string_table_intern(&profile->strings, labels[i].name, &label->name) < 0 ||
            string_table_intern(&profile->strings, labels[i].value, &label->value) < 0 ||
            string_table_intern(&profile->strings, unit, &label->unit) < 0)
            return -ENOMEM;
    }
    return label_sets_add(&profile->label_sets, &profile->strings, stored, count, &merged->id);
}

static bool has_same_labels(const Pprof__Sample *sample, const Pprof__Sample *other)
{
    bool is_same = sample->n_labels == other->n_labels;
    for (size_t i = 0; is_same && i < sample->n_labels; i++) {
        const Pprof__Label *left = sample->labels[i];
        const Pprof__Label *right = other->labels[i];
        is_same = left->key == right->key && left->text == right->text && left->number == right->number &&
                  left->unit == right->unit;
    }
    return is_same;
}

/* NULL for lack of memory. */
static const struct merged_labels *merge_labels(struct decoder *decoder, const Pprof__Sample *sample,
                                                struct profile *profile)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < sample->n_labels; i++) {
        const Pprof__Label *label = sample->labels[i];
        hash = hash_mix(hash_mix(hash + (uint64_t)label->key) + (uint64_t)label->text + (uint64_t)label->number);
    }
    struct merged_labels *merged = hash_map_pointer(&decoder->merged_labels, hash);
    if (merged && has_same_labels(sample, merged->sample))
        return merged;
    merged = arena_alloc(&decoder->storage, sizeof(*merged));
    if (!merged || hash_map_set_pointer(&decoder->merged_labels, hash, merged) < 0)
        return NULL;
    merged->sample = sample;
    return add_labels(decoder, profile, merged) < 0 ? NULL : merged;
}

/* 1 if the sample has been added, 0 if it is of another kind or not wanted, or -ENOMEM. */
static int merge_sample(struct decoder *decoder, const struct pprof_values *kind, const Pprof__Sample *sample,
                        struct profile *profile)
{
    struct profile_sample merged = pprof_values_read(kind, sample);
    const bool is_empty = merged.count == 0 && merged.amount == 0;
    if (is_empty && decoder->kind_count > 1)
        return 0;
    const struct merged_labels *labels = merge_labels(decoder, sample, profile);
    if (!labels || !labels->is_wanted)
        return labels ? 0 : -ENOMEM;
    if (merge_stack(decoder, sample, profile, &merged.stack) < 0)
        return -ENOMEM;
    merged.labels = labels->id;
    const int result = kind->has_times && !is_empty
                           ? pprof_moments_add(sample->moments, (uint64_t)decoder->message->time_nanos,
                                               kind->has_made_counts ? kind->extent.period : 0, merged, profile)
                           : profile_add_sample(profile, merged);
    return result < 0 ? result : 1;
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
    decoder->message = protobuf_unpack(&pprof__profile__descriptor, file, &decoder->storage);
    if (!decoder->message)
        return decoder->storage.total_bytes >= PROTOBUF_MAX_UNPACKED_BYTES ? -EFBIG : -EBADMSG;
    const int result = index_tables(decoder);
    return result < 0 ? result : check_samples(decoder);
}

static int merge_kind(struct decoder *decoder, struct pprof_values *kind, struct profile *profile)
{
    const Pprof__Profile *message = decoder->message;
    if (profile->samples.count > 0 && profile->event != kind->event)
        return EXPLAIN(decoder->why, -EINVAL, "it measures something else (%s) than the files before it (%s)",
                       event_kinds[kind->event].title, event_kinds[profile->event].title);
    profile->event = kind->event;
    kind->has_times &= !profile_lacks_times(profile);
    hash_map_done(&decoder->merged_locations); /* these hold the ids of another profile */
    hash_map_done(&decoder->merged_awaiting);
    hash_map_done(&decoder->merged_labels);

    bool has_samples = false;
    for (size_t i = 0; i < message->n_samples; i++) {
        const int result = merge_sample(decoder, kind, message->samples[i], profile);
        if (result < 0)
            return result;
        has_samples |= result > 0;
    }
    if (has_samples && !kind->has_times)
        ARRAY_DONE(&profile->moments);
    for (size_t i = 0; i < message->n_comments; i++) {
        const char *comment = string_at(decoder, message->comments[i]);
        comment = decoder->kind_count > 1 ? pprof_kinds_parse_comment(comment, kind->event) : comment;
        if (comment && profile_add_comment(profile, comment) < 0)
            return -ENOMEM;
    }
    if (has_samples || decoder->kind_count > 1)
        profile_cover(profile, kind->extent.start, kind->extent.end, kind->extent.period);
    return 0;
}

/* Gives the reason for the failures that many places have in common. */
static int explain(int result, struct text *why)
{
    if (result == -EBADMSG)
        text_add(why, "it is damaged");
    else if (result == -EFBIG)
        text_add(why, "it is too large for pprof: the limits are 256 MB once unpacked, and 65,536 frames a stack");
    else if (result == -ENOMEM)
        text_add(why, "out of memory");
    return result;
}

int pprof_read(struct cursor file, struct bundle *bundle, struct text *why)
{
    AUTO(decoder_done) struct decoder decoder = {.why = why};
    int result = file.left > PPROF_MAX_BYTES ? -EFBIG : unpack(&decoder, file);
    for (size_t i = 0; i < decoder.kind_count && result == 0; i++) {
        bundle->kinds |= EVENT_BIT(decoder.kinds[i].event);
        result = merge_kind(&decoder, &decoder.kinds[i], &bundle->profiles[decoder.kinds[i].event]);
    }
    return explain(result, why);
}

int pprof_merge(struct cursor file, pprof_filter_fn *filter, void *context, struct profile *profile, struct text *why)
{
    AUTO(decoder_done) struct decoder decoder = {.filter = filter, .filter_context = context, .why = why};
    const int result = unpack(&decoder, file);
    return explain(result < 0 ? result : merge_kind(&decoder, &decoder.kinds[0], profile), why);
}
