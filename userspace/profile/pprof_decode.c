#include "userspace/profile/pprof.h"

#include "pprof.pb-c.h"
#include "userspace/profile/gzip.h"

/* A small message can ask for a large object. */
#define MAX_UNPACKED_BYTES (4 * PPROF_MAX_BYTES)

struct decoder {
    struct arena storage;
    const Pprof__Profile *message;
    const char **strings;
    struct hash_map functions, mappings, locations; /* by their ids in the file */
    struct hash_map merged_functions;               /* by location id; + 1 */
    struct frame_name name;
};

static void decoder_done(struct decoder *decoder)
{
    arena_done(&decoder->storage);
    hash_map_done(&decoder->functions);
    hash_map_done(&decoder->mappings);
    hash_map_done(&decoder->locations);
    hash_map_done(&decoder->merged_functions);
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
        decoder->strings[i] = arena_copy(&decoder->storage, message->strings[i].data, message->strings[i].len);
        result = decoder->strings[i] ? 0 : -ENOMEM;
    }
    for (size_t i = 0; i < message->n_functions && result == 0; i++)
        result = hash_map_set_pointer(&decoder->functions, message->functions[i]->id, message->functions[i]);
    for (size_t i = 0; i < message->n_mappings && result == 0; i++)
        result = hash_map_set_pointer(&decoder->mappings, message->mappings[i]->id, message->mappings[i]);
    for (size_t i = 0; i < message->n_locations && result == 0; i++) {
        Pprof__Location *location = message->locations[i];
        if (location->n_lines != 1 || !hash_map_pointer(&decoder->functions, location->lines[0]->function_id))
            return -EBADMSG;
        result = hash_map_set_pointer(&decoder->locations, location->id, location);
    }
    return result;
}

static int check_samples(const struct decoder *decoder)
{
    const Pprof__Profile *message = decoder->message;
    if (message->n_sample_types != 2 || strcmp(string_at(decoder, message->sample_types[1]->type), "cpu") != 0 ||
        message->period <= 0 || message->time_nanos < 0 || message->duration_nanos < 0)
        return -EBADMSG;
    for (size_t i = 0; i < message->n_samples; i++) {
        const Pprof__Sample *sample = message->samples[i];
        if (sample->n_location_ids > PPROF_MAX_DEPTH)
            return -EFBIG;
        if (sample->n_values != 2 || sample->values[0] < 0 || sample->values[1] < 0)
            return -EBADMSG;
        for (size_t depth = 0; depth < sample->n_location_ids; depth++)
            if (!hash_map_pointer(&decoder->locations, sample->location_ids[depth]))
                return -EBADMSG;
    }
    return 0;
}

static int merge_function(struct decoder *decoder, uint64_t location_id, struct profile *profile, uint32_t *ret_id)
{
    const uint64_t known = hash_map_number(&decoder->merged_functions, location_id);
    if (known) {
        *ret_id = (uint32_t)known - 1;
        return 0;
    }
    const Pprof__Location *location = hash_map_pointer(&decoder->locations, location_id);
    const Pprof__Function *function = hash_map_pointer(&decoder->functions, location->lines[0]->function_id);
    const Pprof__Mapping *mapping = hash_map_pointer(&decoder->mappings, location->mapping_id);
    struct frame_name *name = &decoder->name;
    frame_name_clear(name);
    text_add(&name->display, string_at(decoder, function->name));
    text_add(&name->raw, string_at(decoder, function->system_name));
    text_add(&name->module, string_at(decoder, function->file_name));

    static const char *const mapping_names[] = {PPROF_MAPPING_NAMES};
    for (size_t i = 0; mapping && i < COUNT_OF(mapping_names); i++) {
        if (strcmp(string_at(decoder, mapping->file_name), mapping_names[i]) == 0) {
            name->kind = (enum frame_kind)(i / 2);
            name->is_placeholder = i % 2;
        }
    }
    const int result = profile_add_function(profile, name, ret_id);
    return result < 0 ? result : hash_map_set_number(&decoder->merged_functions, location_id, *ret_id + 1);
}

static int merge_sample(struct decoder *decoder, const Pprof__Sample *sample, const char *const labels[LABEL_COUNT],
                        struct profile *profile)
{
    struct profile_sample merged = {.count = (uint64_t)sample->values[0], .nanoseconds = (uint64_t)sample->values[1]};
    for (size_t depth = sample->n_location_ids; depth-- > 0;) {
        uint32_t function;
        if (merge_function(decoder, sample->location_ids[depth], profile, &function) < 0 ||
            stack_tree_descend(&profile->tree, &merged.stack, function) < 0)
            return -ENOMEM;
    }
    return profile_add_labels(profile, labels, &merged.labels) < 0 ? -ENOMEM : profile_add_sample(profile, merged);
}

static int unpack(struct decoder *decoder, struct cursor file)
{
    AUTO_TEXT struct text bytes = {0};
    int result = gzip_unpack(file, PPROF_MAX_BYTES, &bytes);
    if (result < 0)
        return result;
    ProtobufCAllocator allocator = {allocate, keep, &decoder->storage};
    decoder->message = pprof__profile__unpack(&allocator, bytes.length, (const uint8_t *)bytes.bytes);
    result = decoder->message ? index_tables(decoder) : -EBADMSG;
    return result < 0 ? result : check_samples(decoder);
}

int pprof_merge(struct cursor file, pprof_filter_fn *filter, void *context, struct profile *profile)
{
    AUTO(decoder_done) struct decoder decoder = {0};
    int result = unpack(&decoder, file);
    if (result < 0)
        return result;
    const Pprof__Profile *message = decoder.message;
    bool has_samples = false;
    for (size_t i = 0; i < message->n_samples && result == 0; i++) {
        const Pprof__Sample *sample = message->samples[i];
        const char *labels[LABEL_COUNT + 1] = {0}; /* the last takes the unknown ones */
        for (size_t at = 0; at < sample->n_labels; at++)
            labels[label_find(string_at(&decoder, sample->labels[at]->key))] =
                string_at(&decoder, sample->labels[at]->text);
        if (filter && !filter(context, labels))
            continue;
        has_samples = true;
        result = merge_sample(&decoder, sample, labels, profile);
    }
    if (has_samples)
        profile_cover(profile, (uint64_t)message->time_nanos,
                      (uint64_t)message->time_nanos + (uint64_t)message->duration_nanos, (uint64_t)message->period);
    return result;
}
