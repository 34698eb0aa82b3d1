#include "userspace/formats/otlp_request.h"

#include "userspace/formats/protobuf.h"

enum {
    MAX_SAMPLE_ATTRIBUTES = 3,
    BYTES_OF_SAMPLE = 28,
};

/* By OpenTelemetry's semantic conventions. */
static const struct label resource_keys[] = {
    {LABEL_SERVICE, "service.name"},
    {LABEL_VERSION, "service.version"},
    {LABEL_HOST, "host.name"},
    {LABEL_PID, "process.pid"},
    {LABEL_RUNTIME, "process.runtime.version"},
    {LABEL_CONTAINER, "container.id"},
    {LABEL_POD, "k8s.pod.uid"},
    {LABEL_POD_NAME, "k8s.pod.name"},
    {LABEL_NAMESPACE, "k8s.namespace.name"},
    {LABEL_CONTAINER_NAME, "k8s.container.name"},
};

void otlp_request_init(struct otlp_request *request, const struct profile *shown)
{
    *request = (struct otlp_request){.message = OTLP__REQUEST__INIT};
    otlp_dictionary_init(&request->dictionary, shown);
}

/* NULL for lack of memory. */
static struct otlp_process *find_process(struct otlp_request *request, uint32_t labels)
{
    uint64_t place = hash_map_number(&request->process_by_labels, labels);
    if (place)
        return &request->processes.items[place - 1];
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(resource_keys); i++) {
        const struct stored_label *label = profile_find_label(request->dictionary.shown, labels, resource_keys[i].name);
        hash = hash_mix(hash + 1 + (label ? label->value : 0));
    }
    place = hash_map_number(&request->process_by_hash, hash);
    if (!place && ARRAY_PUSH(&request->processes, (struct otlp_process){.labels = labels}) == 0)
        place = request->processes.count;
    if (!place || hash_map_set_number(&request->process_by_hash, hash, place) < 0 ||
        hash_map_set_number(&request->process_by_labels, labels, place) < 0)
        return NULL;
    return &request->processes.items[place - 1];
}

static void add_attributes(struct otlp_dictionary *dictionary, uint32_t labels, Otlp__Sample *sample)
{
    const char *thread = profile_label(dictionary->shown, labels, LABEL_THREAD);
    const char *endpoint = profile_label(dictionary->shown, labels, LABEL_ENDPOINT);
    const char *route = strchr(endpoint, ' ');
    AUTO_TEXT struct text method = {0};
    text_append(&method, endpoint, route ? (size_t)(route - endpoint) : 0);
    const struct label wanted[MAX_SAMPLE_ATTRIBUTES] = {{"thread.name", thread},
                                                        {"http.request.method", text_string(&method)},
                                                        {"http.route", route ? route + 1 : endpoint}};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        if (wanted[i].value[0])
            sample->attributes[sample->n_attributes++] =
                otlp_dictionary_attribute(dictionary, wanted[i].name, wanted[i].value);
}

/* Each has one value and one time, which is the only form that all receivers take. */
size_t otlp_request_add(struct otlp_request *request, const struct profile_moment *moment)
{
    struct otlp_dictionary *dictionary = &request->dictionary;
    const struct profile *shown = dictionary->shown;
    const struct profile_sample *source = &shown->samples.items[moment->sample];
    struct otlp_process *process = find_process(request, source->labels);
    struct {
        Otlp__Sample sample;
        int64_t value;
        uint64_t time;
        int32_t attributes[MAX_SAMPLE_ATTRIBUTES];
    } *made = arena_alloc(&dictionary->storage, sizeof(*made));
    if (!process || !made || ARRAY_PUSH(&process->samples, &made->sample) < 0) {
        dictionary->failed = true;
        return SIZE_MAX;
    }
    otlp__sample__init(&made->sample);
    made->value = (int64_t)moment->count;
    made->time = moment->time;
    made->sample.values = &made->value;
    made->sample.times = &made->time;
    made->sample.n_values = made->sample.n_times = 1;
    made->sample.attributes = made->attributes;
    add_attributes(dictionary, source->labels, &made->sample);
    made->sample.stack = otlp_dictionary_stack(dictionary, source->stack);
    made->sample.link = otlp_dictionary_link(dictionary, profile_label(shown, source->labels, LABEL_TRACE),
                                             profile_label(shown, source->labels, LABEL_SPAN));
    return dictionary->bytes += BYTES_OF_SAMPLE;
}

static Otlp__Resource *make_resource(struct otlp_dictionary *dictionary, uint32_t labels)
{
    Otlp__Resource *resource = otlp_dictionary_new(dictionary, &otlp__resource__descriptor);
    Otlp__Value **values = protobuf_new_list(&otlp__value__descriptor, COUNT_OF(resource_keys), &dictionary->storage);
    Otlp__Pair **pairs = protobuf_new_list(&otlp__pair__descriptor, COUNT_OF(resource_keys), &dictionary->storage);
    if (!resource || !values || !pairs)
        return NULL;
    resource->attributes = pairs;
    for (size_t i = 0; i < COUNT_OF(resource_keys); i++) {
        const char *value = profile_label(dictionary->shown, labels, resource_keys[i].name);
        if (!value[0])
            continue;
        Otlp__Pair *pair = pairs[resource->n_attributes++];
        const bool is_pid = strcmp(resource_keys[i].name, LABEL_PID) == 0;
        pair->key = (char *)resource_keys[i].value;
        pair->value = values[i];
        pair->value->kind_case = is_pid ? OTLP__VALUE__KIND_NUMBER : OTLP__VALUE__KIND_TEXT;
        if (is_pid)
            pair->value->number = label_pid(value);
        else
            pair->value->text = (char *)value;
    }
    return resource;
}

static Otlp__ValueType *make_type(struct otlp_dictionary *dictionary, const char *type, const char *unit)
{
    Otlp__ValueType *made = otlp_dictionary_new(dictionary, &otlp__value_type__descriptor);
    if (made) {
        made->type = otlp_dictionary_string(dictionary, type);
        made->unit = otlp_dictionary_string(dictionary, unit);
    }
    return made;
}

static bool fill_process(struct otlp_dictionary *dictionary, const struct otlp_process *process,
                         struct otlp_extent extent, Otlp__Process *made)
{
    Otlp__Profile **profiles = protobuf_new_list(&otlp__profile__descriptor, 1, &dictionary->storage);
    Otlp__Scope *scope = otlp_dictionary_new(dictionary, &otlp__scope__descriptor);
    const uint64_t id[] = {extent.seed, hash_mix(extent.seed + process->labels + 1)};
    uint8_t *id_copy = arena_copy(&dictionary->storage, id, sizeof(id));
    made->resource = make_resource(dictionary, process->labels);
    made->scopes = protobuf_new_list(&otlp__scoped_profiles__descriptor, 1, &dictionary->storage);
    if (!profiles || !scope || !id_copy || !made->resource || !made->scopes)
        return false;
    scope->name = (char *)"dnprof";
    made->scopes[0]->scope = scope;
    made->scopes[0]->profiles = profiles;
    made->n_scopes = made->scopes[0]->n_profiles = 1;
    Otlp__Profile *profile = profiles[0];
    profile->sample_type = make_type(dictionary, "samples", "count");
    profile->period_type = make_type(dictionary, "cpu", "nanoseconds");
    profile->period = (int64_t)dictionary->shown->period;
    profile->samples = process->samples.items;
    profile->n_samples = process->samples.count;
    profile->start = extent.start;
    profile->duration = extent.end - extent.start;
    profile->id = (ProtobufCBinaryData){sizeof(id), id_copy};
    return true;
}

const ProtobufCMessage *otlp_request_finish(struct otlp_request *request, struct otlp_extent extent)
{
    struct otlp_dictionary *dictionary = &request->dictionary;
    Otlp__Request *message = &request->message;
    message->n_processes = request->processes.count;
    message->processes = protobuf_new_list(&otlp__process__descriptor, message->n_processes, &dictionary->storage);
    for (size_t i = 0; i < message->n_processes; i++)
        if (!message->processes ||
            !fill_process(dictionary, &request->processes.items[i], extent, message->processes[i]))
            return NULL;
    message->dictionary = otlp_dictionary_finish(dictionary);
    return message->dictionary ? &message->base : NULL;
}

void otlp_request_done(struct otlp_request *request)
{
    ARRAY_FOREACH(process, &request->processes)
        ARRAY_DONE(&process->samples);
    ARRAY_DONE(&request->processes);
    hash_map_done(&request->process_by_hash);
    hash_map_done(&request->process_by_labels);
    otlp_dictionary_done(&request->dictionary);
}
