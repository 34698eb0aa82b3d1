#include "userspace/formats/otlp_dictionary.h"

#include "userspace/formats/protobuf.h"

enum {
    TRACE_BYTES = 16,
    SPAN_BYTES = 8,
    BYTES_OF_ENTRY = 16,
    BYTES_OF_FRAME = 2,
};

static void *allocate(struct otlp_dictionary *dictionary, size_t size)
{
    void *memory = arena_alloc(&dictionary->storage, size);
    dictionary->failed |= !memory;
    return memory;
}

void *otlp_dictionary_new(struct otlp_dictionary *dictionary, const ProtobufCMessageDescriptor *type)
{
    void *message = protobuf_new(type, &dictionary->storage);
    dictionary->failed |= !message;
    return message;
}

/* Gives the index of that key's entry. If it is new, it gives the message too, for the caller to fill in. */
static void *find_entry(struct otlp_dictionary *dictionary, struct otlp_table *table,
                        const ProtobufCMessageDescriptor *type, uint64_t key, int32_t *ret_index)
{
    const uint64_t known = hash_map_number(&table->index_by_key, key);
    *ret_index = (int32_t)MAX(known, 1) - 1;
    void *entry = known ? NULL : otlp_dictionary_new(dictionary, type);
    if (!entry)
        return NULL;
    *ret_index = (int32_t)table->entries.count;
    dictionary->bytes += BYTES_OF_ENTRY;
    dictionary->failed |= ARRAY_PUSH(&table->entries, entry) < 0 ||
                          hash_map_set_number(&table->index_by_key, key, table->entries.count) < 0;
    return entry;
}

int32_t otlp_dictionary_string(struct otlp_dictionary *dictionary, const char *string)
{
    const size_t count = dictionary->strings.strings.count;
    uint32_t id = 0;
    dictionary->failed |= string_table_intern(&dictionary->strings, string, &id) < 0;
    dictionary->bytes += id > count ? strlen(string) : 0;
    return (int32_t)id;
}

int32_t otlp_dictionary_attribute(struct otlp_dictionary *dictionary, const char *key, const char *value)
{
    const int32_t key_id = otlp_dictionary_string(dictionary, key);
    const uint32_t value_id = (uint32_t)otlp_dictionary_string(dictionary, value);
    int32_t index;
    Otlp__Attribute *made = find_entry(dictionary, &dictionary->attributes, &otlp__attribute__descriptor,
                                       (uint64_t)key_id << 32 | value_id, &index);
    if (made && (made->value = otlp_dictionary_new(dictionary, &otlp__value__descriptor))) {
        made->key = key_id;
        made->value->kind_case = OTLP__VALUE__KIND_TEXT;
        made->value->text = (char *)string_table_get(&dictionary->strings, value_id);
    }
    return index;
}

/* Leaves zeros unless it has exactly that many bytes. */
static bool read_hex(const char *digits, uint8_t *bytes, size_t size)
{
    if (strlen(digits) != 2 * size || strspn(digits, "0123456789abcdefABCDEF") != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return true;
}

int32_t otlp_dictionary_link(struct otlp_dictionary *dictionary, const char *trace, const char *span)
{
    uint8_t ids[TRACE_BYTES + SPAN_BYTES] = {0};
    if (read_hex(trace, ids, TRACE_BYTES))
        (void)read_hex(span, ids + TRACE_BYTES, SPAN_BYTES);
    int32_t index;
    Otlp__Link *made =
        find_entry(dictionary, &dictionary->links, &otlp__link__descriptor, hash_bytes(ids, sizeof(ids), 0), &index);
    uint8_t *copy = made ? allocate(dictionary, sizeof(ids)) : NULL;
    if (copy) {
        memcpy(copy, ids, sizeof(ids));
        made->trace = (ProtobufCBinaryData){TRACE_BYTES, copy};
        made->span = (ProtobufCBinaryData){SPAN_BYTES, copy + TRACE_BYTES};
    }
    return index;
}

static int32_t find_mapping(struct otlp_dictionary *dictionary, uint32_t module)
{
    int32_t index;
    Otlp__Mapping *made = find_entry(dictionary, &dictionary->mappings, &otlp__mapping__descriptor, module, &index);
    if (made)
        made->file_name = otlp_dictionary_string(dictionary, profile_string(dictionary->shown, module));
    return index;
}

static int32_t find_function(struct otlp_dictionary *dictionary, uint32_t name)
{
    int32_t index;
    Otlp__Function *made = find_entry(dictionary, &dictionary->functions, &otlp__function__descriptor, name, &index);
    if (made)
        made->name = otlp_dictionary_string(dictionary, profile_string(dictionary->shown, name));
    return index;
}

static int32_t find_location(struct otlp_dictionary *dictionary, uint32_t function_id)
{
    const struct profile_function *function = &dictionary->shown->functions.items[function_id];
    int32_t index;
    Otlp__Location *made =
        find_entry(dictionary, &dictionary->locations, &otlp__location__descriptor, function_id + 1, &index);
    if (!made)
        return index;
    made->lines = protobuf_new_list(&otlp__line__descriptor, 1, &dictionary->storage);
    made->attributes = allocate(dictionary, sizeof(*made->attributes));
    dictionary->failed |= !made->lines;
    if (!made->lines || !made->attributes)
        return index;
    made->n_lines = made->n_attributes = 1;
    made->mapping = find_mapping(dictionary, function->module);
    made->lines[0]->function = find_function(dictionary, function->name);
    made->attributes[0] = otlp_dictionary_attribute(dictionary, "profile.frame.type",
                                                    function->kind == FRAME_KERNEL   ? "kernel"
                                                    : function->kind == FRAME_NATIVE ? "native"
                                                                                     : "dotnet");
    return index;
}

int32_t otlp_dictionary_stack(struct otlp_dictionary *dictionary, uint32_t node)
{
    const struct stack_tree *tree = &dictionary->shown->tree;
    int32_t index;
    Otlp__Stack *made = find_entry(dictionary, &dictionary->stacks, &otlp__stack__descriptor, node, &index);
    size_t depth = 0;
    for (uint32_t at = node; made && at; at = stack_tree_node(tree, at).parent)
        depth++;
    if (!made || !(made->locations = allocate(dictionary, depth * sizeof(*made->locations))))
        return index;
    for (; node; node = stack_tree_node(tree, node).parent)
        made->locations[made->n_locations++] = find_location(dictionary, stack_tree_node(tree, node).frame);
    dictionary->bytes += depth * BYTES_OF_FRAME;
    return index;
}

void otlp_dictionary_init(struct otlp_dictionary *dictionary, const struct profile *shown)
{
    *dictionary = (struct otlp_dictionary){.shown = shown};
    int32_t zero;
    (void)find_mapping(dictionary, 0);
    (void)find_function(dictionary, 0);
    (void)find_entry(dictionary, &dictionary->locations, &otlp__location__descriptor, 0, &zero);
    (void)find_entry(dictionary, &dictionary->attributes, &otlp__attribute__descriptor, 0, &zero);
    (void)otlp_dictionary_link(dictionary, "", "");
    (void)otlp_dictionary_stack(dictionary, 0);
}

#define TAKE_TABLE(message, dictionary, name)                                                                          \
    ((message)->name = (void *)(dictionary)->name.entries.items, (message)->n_##name = (dictionary)->name.entries.count)

Otlp__Dictionary *otlp_dictionary_finish(struct otlp_dictionary *dictionary)
{
    Otlp__Dictionary *message = otlp_dictionary_new(dictionary, &otlp__dictionary__descriptor);
    char **strings = allocate(dictionary, (dictionary->strings.strings.count + 1) * sizeof(*strings));
    if (!message || !strings || dictionary->failed)
        return NULL;
    for (uint32_t id = 0; id <= dictionary->strings.strings.count; id++)
        strings[message->n_strings++] = (char *)string_table_get(&dictionary->strings, id);
    message->strings = strings;
    TAKE_TABLE(message, dictionary, mappings);
    TAKE_TABLE(message, dictionary, locations);
    TAKE_TABLE(message, dictionary, functions);
    TAKE_TABLE(message, dictionary, links);
    TAKE_TABLE(message, dictionary, attributes);
    TAKE_TABLE(message, dictionary, stacks);
    return message;
}

void otlp_dictionary_done(struct otlp_dictionary *dictionary)
{
    struct otlp_table *const tables[] = {&dictionary->mappings, &dictionary->locations,  &dictionary->functions,
                                         &dictionary->links,    &dictionary->attributes, &dictionary->stacks};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        ARRAY_DONE(&tables[i]->entries);
        hash_map_done(&tables[i]->index_by_key);
    }
    string_table_done(&dictionary->strings);
    arena_done(&dictionary->storage);
}
