#include "userspace/formats/pprof.h"

#include "pprof.pb-c.h"
#include "userspace/formats/pprof_kinds.h"
#include "userspace/formats/pprof_moments.h"
#include "userspace/formats/protobuf.h"
#include "userspace/formats/writers.h"
#include "userspace/support/gzip.h"

/* If memory runs out, the encoder goes on with empty values, and fails in the end. */
struct encoder {
    const struct profile *const *profiles; /* one for each kind of event */
    size_t profile_count;
    const struct profile *profile; /* whose samples are being added */
    const struct pprof_part *part;
    size_t count_column;
    struct arena storage;
    struct string_table strings;
    uint64_t *id_by_function;
    ARRAY(Pprof__Function *) functions;
    ARRAY(Pprof__Location *) locations;
    ARRAY(Pprof__Sample *) samples;
    ARRAY(int64_t) comments;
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
    ARRAY_DONE(&encoder->comments);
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
    const struct label_set *set = &encoder->profile->label_sets.sets.items[labels];
    Pprof__Label *made = allocate(encoder, set->count * sizeof(*made));
    sample->labels = allocate(encoder, set->count * sizeof(Pprof__Label *));
    for (size_t i = 0; made && sample->labels && i < set->count; i++) {
        const struct stored_label *label = &set->labels[i];
        const char *value = profile_string(encoder->profile, label->value);
        pprof__label__init(&made[i]);
        made[i].key = string_id(encoder, profile_string(encoder->profile, label->name));
        if (label->is_number) {
            made[i].number = strtoll(value, NULL, 10);
            made[i].unit = string_id(encoder, profile_string(encoder->profile, label->unit));
        } else {
            made[i].text = string_id(encoder, value);
        }
        sample->labels[sample->n_labels++] = &made[i];
    }
    encoder->failed |= hash_map_set_pointer(&encoder->sample_by_labels, labels, sample) < 0;
}

static size_t count_columns(const struct encoder *encoder)
{
    return encoder->profiles[0]->event == EVENT_UNKNOWN ? 1 : 2 * encoder->profile_count;
}

/* Takes the `count` awaiting frames out of the sample's locations, which are those of `node`, to their own field. */
static void set_awaiting_apart(struct encoder *encoder, uint32_t node, size_t count, Pprof__Sample *sample)
{
    Pprof__Awaiting *awaiting = allocate(encoder, sizeof(*awaiting));
    uint64_t *ids = allocate(encoder, count * sizeof(*ids));
    uint32_t *gaps = allocate(encoder, count * sizeof(*gaps));
    if (!awaiting || !ids || !gaps)
        return;
    pprof__awaiting__init(awaiting);
    awaiting->location_ids = ids;
    awaiting->gaps = gaps;
    awaiting->n_location_ids = awaiting->n_gaps = count;
    sample->awaiting = awaiting;
    sample->n_location_ids = 0;
    size_t index = count;
    for (size_t i = 0; node; i++, node = stack_tree_node(&encoder->profile->tree, node).parent) {
        if (profile_leaf(encoder->profile, node)->is_awaiting) {
            ids[--index] = sample->location_ids[i];
            gaps[index] = 0;
            continue;
        }
        sample->location_ids[sample->n_location_ids++] = sample->location_ids[i];
        if (index < count)
            gaps[index]++;
    }
}

static void add_sample(struct encoder *encoder, const struct profile_sample *source, Pprof__Moments *moments)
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
        uint64_t numbers[]; /* the ids of the locations, and then the values */
    } *made = allocate(encoder, sizeof(*made) + (depth + 2 * encoder->profile_count) * sizeof(uint64_t));
    if (!made || ARRAY_PUSH(&encoder->samples, &made->sample) < 0) {
        encoder->failed = true;
        return;
    }
    pprof__sample__init(&made->sample);
    made->sample.values = (int64_t *)made->numbers + depth;
    made->sample.values[encoder->count_column] = (int64_t)source->count;
    made->sample.values[encoder->count_column + 1] = (int64_t)source->amount;
    made->sample.n_values = count_columns(encoder);
    made->sample.moments = moments;
    made->sample.location_ids = made->numbers;
    size_t awaiting_count = 0;
    for (uint32_t at = node; at; at = stack_tree_node(tree, at).parent) {
        made->numbers[made->sample.n_location_ids++] = location_id(encoder, stack_tree_node(tree, at).frame);
        awaiting_count += profile_leaf(encoder->profile, at)->is_awaiting;
    }
    if (awaiting_count > 0)
        set_awaiting_apart(encoder, node, awaiting_count, &made->sample);
    if (encoder->part->has_details)
        add_labels(encoder, source->labels, &made->sample);
}

/* `moments` has an entry for each sample of the part, or is NULL. */
static void add_samples(struct encoder *encoder, size_t profile_index, const struct pprof_part *part,
                        Pprof__Moments *moments)
{
    encoder->profile = encoder->profiles[profile_index];
    encoder->part = part;
    encoder->count_column = 2 * profile_index;
    encoder->id_by_function = allocate(encoder, encoder->profile->functions.count * sizeof(*encoder->id_by_function));
    hash_map_done(&encoder->sample_by_labels);
    for (size_t i = 0; i < part->sample_count && !encoder->failed; i++)
        add_sample(encoder, &part->samples[i], moments ? &moments[i] : NULL);
    encoder->part = NULL;
}

static void add_comment(struct encoder *encoder, struct text *comment)
{
    const int64_t id = string_id(encoder, text_string(comment));
    encoder->failed |= comment->failed || ARRAY_PUSH(&encoder->comments, id) < 0;
    text_clear(comment);
}

static void add_comment_of(struct encoder *encoder, const struct profile *profile, const char *comment)
{
    AUTO_TEXT struct text text = {0};
    if (encoder->profile_count > 1)
        pprof_kinds_describe_comment(profile->event, comment, &text);
    else
        text_add(&text, comment);
    add_comment(encoder, &text);
}

/* Only those that have a function here, in the order of those. */
static void add_packages(struct encoder *encoder, const struct profile *profile)
{
    AUTO(hash_map_done) struct hash_map written = {0};
    AUTO_TEXT struct text text = {0};
    ARRAY_FOREACH(function, &profile->functions) {
        const char *package = profile_package(profile, function);
        if (!package || hash_map_number(&written, function->module))
            continue;
        encoder->failed |= hash_map_set_number(&written, function->module, 1) < 0;
        text_clear(&text);
        text_printf(&text, PROFILE_PACKAGE_COMMENT "%s %s", package, profile_string(profile, function->module));
        add_comment_of(encoder, profile, text_string(&text));
    }
}

static void add_comments(struct encoder *encoder, const struct profile *profile)
{
    AUTO_TEXT struct text text = {0};
    ARRAY_FOREACH(comment, &profile->comments)
        add_comment_of(encoder, profile, profile_string(profile, *comment));
    add_packages(encoder, profile);
    if (encoder->profile_count > 1) {
        pprof_kinds_describe_extent(profile, &text);
        add_comment(encoder, &text);
    }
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
    return protobuf_pack(&message->base, out);
}

/* Fills in the types of a kind's count and amount. */
static void name_columns(struct encoder *encoder, enum event_kind kind, Pprof__ValueType types[2])
{
    AUTO_TEXT struct text count = {0};
    if (encoder->profile_count > 1)
        pprof_kinds_add_count_type(kind, &count);
    else
        text_add(&count, event_kinds[kind].pprof_count);
    encoder->failed |= count.failed;
    types[0] = value_type(encoder, text_string(&count), "count");
    types[1] = value_type(encoder, event_kinds[kind].pprof_amount, pprof_kinds_unit(kind));
}

/* The period, the times and the default sample type are the first kind's: that is what other readers show. */
static int finish(struct encoder *encoder, struct text *out)
{
    static const char *const mapping_names[] = {PPROF_MAPPING_NAMES};
    Pprof__Mapping mappings[COUNT_OF(mapping_names)];
    Pprof__Mapping *mapping_list[COUNT_OF(mapping_names)];
    for (size_t i = 0; i < COUNT_OF(mapping_names); i++) {
        pprof__mapping__init(&mappings[i]);
        mappings[i].id = i + 1;
        mappings[i].file_name = string_id(encoder, mapping_names[i]);
        mappings[i].has_functions = true;
        mapping_list[i] = &mappings[i];
    }
    Pprof__ValueType types[2 * EVENT_KIND_COUNT];
    Pprof__ValueType *type_list[2 * EVENT_KIND_COUNT];
    for (size_t i = 0; i < COUNT_OF(types); i++)
        type_list[i] = &types[i];
    for (size_t i = 0; i < encoder->profile_count; i++) {
        name_columns(encoder, encoder->profiles[i]->event, &types[2 * i]);
        add_comments(encoder, encoder->profiles[i]);
    }

    const struct profile *first = encoder->profiles[0];
    Pprof__Profile message = PPROF__PROFILE__INIT;
    message.sample_types = type_list;
    message.n_sample_types = count_columns(encoder);
    message.default_sample_type = encoder->profile_count > 1 ? types[1].type : 0;
    message.comments = encoder->comments.items;
    message.n_comments = encoder->comments.count;
    message.samples = encoder->samples.items;
    message.n_samples = encoder->samples.count;
    message.mappings = mapping_list;
    message.n_mappings = COUNT_OF(mapping_list);
    message.locations = encoder->locations.items;
    message.functions = encoder->functions.items;
    message.n_locations = message.n_functions = encoder->functions.count;
    message.time_nanos = (int64_t)first->start;
    message.duration_nanos = (int64_t)(first->end - first->start);
    message.period_type = &types[first->event != EVENT_UNKNOWN];
    message.period = (int64_t)first->period;
    return pack(encoder, &message, out);
}

int pprof_encode(const struct profile *profile, const struct pprof_part *part, struct text *out)
{
    AUTO(encoder_done) struct encoder encoder = {.profiles = &profile, .profile_count = 1};
    Pprof__Moments *moments = NULL;
    if (part->has_details && profile->moments.count > 0 &&
        !(moments = pprof_moments_encode(profile, profile->start, &encoder.storage)))
        return -ENOMEM;
    add_samples(&encoder, 0, part, moments ? moments + (part->samples - profile->samples.items) : NULL);
    return finish(&encoder, out);
}

static int encode_whole(const struct profile *const *profiles, size_t count, struct text *out)
{
    AUTO(encoder_done) struct encoder encoder = {.profiles = profiles, .profile_count = count};
    for (size_t i = 0; i < count; i++) {
        const struct profile *profile = profiles[i];
        const struct pprof_part whole = {profile->samples.items, profile->samples.count, PROFILE_MAX_DEPTH, true};
        Pprof__Moments *moments = NULL;
        if (profile->moments.count > 0 &&
            !(moments = pprof_moments_encode(profile, profiles[0]->start, &encoder.storage)))
            return -ENOMEM;
        add_samples(&encoder, i, &whole, moments);
    }
    return finish(&encoder, out);
}

int pprof_pack(const struct profile *const *profiles, size_t count, struct text *out)
{
    if (count == 0 || count > EVENT_KIND_COUNT)
        return -EINVAL;
    AUTO_TEXT struct text message = {0};
    const int result = encode_whole(profiles, count, &message);
    return result < 0 ? result : gzip_pack(cursor_over(message.bytes, message.length), out);
}

int pprof_write(const struct exhibit *exhibits, size_t count, FILE *out)
{
    const struct profile *profiles[EVENT_KIND_COUNT];
    for (size_t i = 0; i < count; i++)
        profiles[i] = exhibits[i].stacks;
    AUTO_TEXT struct text file = {0};
    const int result = pprof_pack(profiles, count, &file);
    if (result == 0)
        (void)fwrite(file.bytes, 1, file.length, out);
    return result;
}
