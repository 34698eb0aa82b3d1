#include "userspace/formats/pprof.h"

#include "pprof.pb-c.h"
#include "userspace/profile/exhibit.h"
#include "userspace/support/gzip.h"

/* If memory runs out, the encoder goes on with empty values, and fails in the end. */
struct encoder {
    const struct profile *profile;
    const struct pprof_part *part;
    struct arena storage;
    struct string_table strings;
    uint64_t *id_by_function;
    ARRAY(Pprof__Function *) functions;
    ARRAY(Pprof__Location *) locations;
    ARRAY(Pprof__Sample *) samples;
    struct hash_map sample_by_labels; /* whose labels later samples share */
    bool failed;
};

static void encoder_done(struct encoder *encoder)
{
    arena_done(&encoder->storage);
    string_table_done(&encoder->strings);
    ARRAY_DONE(&encoder->functions);
    ARRAY_DONE(&encoder->locations);
    ARRAY_DONE(&encoder->samples);
    hash_map_done(&encoder->sample_by_labels);
}

static void *allocate(struct encoder *encoder, size_t size)
{
    void *memory = arena_alloc(&encoder->storage, size);
    encoder->failed |= !memory;
    return memory;
}

static int64_t string_id(struct encoder *encoder, const char *string)
{
    AUTO_TEXT struct text printable = {0};
    uint32_t id = 0;
    text_add_printable(&printable, string); /* readers refuse invalid UTF-8 */
    encoder->failed |= string_table_intern(&encoder->strings, text_string(&printable), &id) < 0;
    return id;
}

static uint64_t location_id(struct encoder *encoder, uint32_t function_id)
{
    if (encoder->id_by_function[function_id])
        return encoder->id_by_function[function_id];
    struct {
        Pprof__Function function;
        Pprof__Location location;
        Pprof__Line line, *lines[1];
    } *made = allocate(encoder, sizeof(*made));
    if (!made || ARRAY_PUSH(&encoder->functions, &made->function) < 0 ||
        ARRAY_PUSH(&encoder->locations, &made->location) < 0) {
        encoder->failed = true;
        return 0;
    }
    const struct profile_function *function = &encoder->profile->functions.items[function_id];
    pprof__function__init(&made->function);
    pprof__location__init(&made->location);
    pprof__line__init(&made->line);
    made->function.id = made->location.id = made->line.function_id = encoder->functions.count;
    made->function.name = string_id(encoder, profile_string(encoder->profile, function->name));
    made->function.system_name = string_id(encoder, profile_string(encoder->profile, function->raw_name));
    made->function.file_name =
        string_id(encoder, profile_string(encoder->profile, function->line ? function->file : function->module));
    made->line.line = function->line;
    made->location.mapping_id = 1U + 2U * function->kind + function->is_placeholder;
    made->lines[0] = &made->line;
    made->location.lines = made->lines;
    made->location.n_lines = 1;
    encoder->id_by_function[function_id] = made->location.id;
    return made->location.id;
}

static void add_labels(struct encoder *encoder, uint32_t labels, Pprof__Sample *sample)
{
    const Pprof__Sample *alike = hash_map_pointer(&encoder->sample_by_labels, labels);
    if (alike) {
        sample->labels = alike->labels;
        sample->n_labels = alike->n_labels;
        return;
    }
    struct {
        Pprof__Label labels[LABEL_COUNT], *list[LABEL_COUNT];
    } *made = allocate(encoder, sizeof(*made));
    for (enum label label = 0; made && label < LABEL_COUNT; label++) {
        const char *value = profile_label(encoder->profile, labels, label);
        if (!value[0])
            continue;
        pprof__label__init(&made->labels[label]);
        made->labels[label].key = string_id(encoder, label_name(label));
        made->labels[label].text = string_id(encoder, value);
        made->list[sample->n_labels++] = &made->labels[label];
        sample->labels = made->list;
    }
    encoder->failed |= hash_map_set_pointer(&encoder->sample_by_labels, labels, sample) < 0;
}

static void add_sample(struct encoder *encoder, const struct profile_sample *source)
{
    const struct stack_tree *tree = &encoder->profile->tree;
    size_t depth = 0;
    for (uint32_t node = source->stack; node; node = stack_tree_node(tree, node).parent)
        depth++;
    uint32_t node = source->stack;
    for (; depth > encoder->part->max_depth; depth--)
        node = stack_tree_node(tree, node).parent;

    struct {
        Pprof__Sample sample;
        int64_t values[2];
        uint64_t location_ids[];
    } *made = allocate(encoder, sizeof(*made) + depth * sizeof(uint64_t));
    if (!made || ARRAY_PUSH(&encoder->samples, &made->sample) < 0) {
        encoder->failed = true;
        return;
    }
    pprof__sample__init(&made->sample);
    made->values[0] = (int64_t)source->count;
    made->values[1] = (int64_t)source->amount;
    made->sample.values = made->values;
    made->sample.n_values = encoder->profile->event == EVENT_UNKNOWN ? 1 : 2;
    made->sample.location_ids = made->location_ids;
    for (; node; node = stack_tree_node(tree, node).parent)
        made->location_ids[made->sample.n_location_ids++] = location_id(encoder, stack_tree_node(tree, node).frame);
    if (encoder->part->has_labels)
        add_labels(encoder, source->labels, &made->sample);
}

static Pprof__ValueType value_type(struct encoder *encoder, const char *type, const char *unit)
{
    Pprof__ValueType made = PPROF__VALUE_TYPE__INIT;
    made.type = string_id(encoder, type);
    made.unit = string_id(encoder, unit);
    return made;
}

static int pack(struct encoder *encoder, Pprof__Profile *message, struct text *out)
{
    message->n_strings = encoder->strings.strings.count + 1;
    message->strings = allocate(encoder, message->n_strings * sizeof(*message->strings));
    if (encoder->failed)
        return -ENOMEM;
    for (uint32_t id = 0; id < message->n_strings; id++) {
        const char *string = string_table_get(&encoder->strings, id);
        message->strings[id] = (ProtobufCBinaryData){strlen(string), (uint8_t *)string};
    }
    uint8_t *bytes = allocate(encoder, pprof__profile__get_packed_size(message));
    if (bytes)
        text_append(out, bytes, pprof__profile__pack(message, bytes));
    return !bytes || out->failed ? -ENOMEM : 0;
}

int pprof_encode(const struct profile *profile, const struct pprof_part *part, struct text *out)
{
    AUTO(encoder_done) struct encoder encoder = {.profile = profile, .part = part};
    encoder.id_by_function = allocate(&encoder, profile->functions.count * sizeof(*encoder.id_by_function));
    for (size_t i = 0; i < part->sample_count && !encoder.failed; i++)
        add_sample(&encoder, &part->samples[i]);

    static const char *const mapping_names[] = {PPROF_MAPPING_NAMES};
    Pprof__Mapping mappings[COUNT_OF(mapping_names)];
    Pprof__Mapping *mapping_list[COUNT_OF(mapping_names)];
    for (size_t i = 0; i < COUNT_OF(mapping_names); i++) {
        pprof__mapping__init(&mappings[i]);
        mappings[i].id = i + 1;
        mappings[i].file_name = string_id(&encoder, mapping_names[i]);
        mappings[i].has_functions = true;
        mapping_list[i] = &mappings[i];
    }
    Pprof__ValueType count = value_type(&encoder, event_kinds[profile->event].pprof_count, "count");
    Pprof__ValueType amount = value_type(&encoder, event_kinds[profile->event].pprof_amount,
                                         profile_is_in_bytes(profile) ? "bytes" : "nanoseconds");
    Pprof__ValueType *types[] = {&count, &amount};

    Pprof__Profile message = PPROF__PROFILE__INIT;
    message.sample_types = types;
    message.n_sample_types = profile->event == EVENT_UNKNOWN ? 1 : 2;
    message.comments = allocate(&encoder, profile->comments.count * sizeof(*message.comments));
    for (; message.comments && message.n_comments < profile->comments.count; message.n_comments++)
        message.comments[message.n_comments] =
            string_id(&encoder, profile_string(profile, profile->comments.items[message.n_comments]));
    message.samples = encoder.samples.items;
    message.n_samples = encoder.samples.count;
    message.mappings = mapping_list;
    message.n_mappings = COUNT_OF(mapping_list);
    message.locations = encoder.locations.items;
    message.functions = encoder.functions.items;
    message.n_locations = message.n_functions = encoder.functions.count;
    message.time_nanos = (int64_t)profile->start;
    message.duration_nanos = (int64_t)(profile->end - profile->start);
    message.period_type = types[message.n_sample_types - 1];
    message.period = (int64_t)profile->period;
    return pack(&encoder, &message, out);
}

int pprof_pack(const struct profile *profile, struct text *out)
{
    const struct pprof_part whole = {profile->samples.items, profile->samples.count, PROFILE_MAX_DEPTH, true};
    AUTO_TEXT struct text message = {0};
    const int result = pprof_encode(profile, &whole, &message);
    return result < 0 ? result : gzip_pack(cursor_over(message.bytes, message.length), out);
}

int pprof_write(const struct exhibit *exhibit, FILE *out)
{
    AUTO_TEXT struct text file = {0};
    const int result = pprof_pack(exhibit->stacks, &file);
    if (result == 0)
        (void)fwrite(file.bytes, 1, file.length, out);
    return result;
}
