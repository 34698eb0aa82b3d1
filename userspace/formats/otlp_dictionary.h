/* The tables that the samples of an OTLP request share. Each entry is made when it is first asked for. If memory runs
 * out, the functions go on with index 0, and the dictionary fails in the end. */
#pragma once

#include "otlp.pb-c.h"
#include "userspace/profile/profile.h"

struct otlp_table {
    ARRAY(void *) entries;
    struct hash_map index_by_key;
};

struct otlp_dictionary {
    const struct profile *shown;
    struct arena storage; /* for the whole request */
    struct string_table strings;
    struct otlp_table mappings, locations, functions, links, attributes, stacks;
    size_t bytes; /* about as many as it takes when packed */
    bool failed;
};

/* `shown` must be a view, whose names are valid text and tell its functions apart. */
void otlp_dictionary_init(struct otlp_dictionary *dictionary, const struct profile *shown);
int32_t otlp_dictionary_string(struct otlp_dictionary *dictionary, const char *string);
int32_t otlp_dictionary_attribute(struct otlp_dictionary *dictionary, const char *key, const char *value);
/* Both are hexadecimal digits. Without a whole trace id it gives 0. */
int32_t otlp_dictionary_link(struct otlp_dictionary *dictionary, const char *trace, const char *span);
int32_t otlp_dictionary_stack(struct otlp_dictionary *dictionary, uint32_t node);
/* An empty message in its storage, or NULL. */
void *otlp_dictionary_new(struct otlp_dictionary *dictionary, const ProtobufCMessageDescriptor *type);
/* NULL if it has failed. */
Otlp__Dictionary *otlp_dictionary_finish(struct otlp_dictionary *dictionary);
void otlp_dictionary_done(struct otlp_dictionary *dictionary);
