#include "userspace/replay/replay.h"

#define RECORD_HEADER_BYTES 8U
#define MAX_SUBJECTS 100000U
#define MAX_COMMENTS 100000U
#define MAX_HZ 1000000U

struct replayed_subject {
    struct played_process process;
    struct process_model *model;
    struct label *labels;
    size_t label_count;
};

bool replay_recognises(struct cursor start)
{
    return cursor_accept(&start, CAPTURE_MAGIC, sizeof(CAPTURE_MAGIC));
}

static const char *keep_string(struct replay *replay, struct cursor *in)
{
    const char *text = cursor_string(in);
    return text ? arena_copy(&replay->answers.storage, text, strlen(text)) : NULL;
}

static int take_start(struct replay *replay, struct cursor in)
{
    replay->version = cursor_u32(&in);
    if (replay->version < 1 || replay->version > CAPTURE_VERSION)
        replay->problem = "a later version of dnprof wrote it";
    else if (cursor_u16(&in) != ARCHITECTURE_ELF_MACHINE)
        replay->problem = "it is of another kind of processor";
    if (replay->problem)
        return -ENOTSUP;
    struct aggregator_options options = {.keeps_tids = true, .keeps_times = true, .keeps_traces = true};
    options.kinds = replay->version == 1 ? EVENT_BIT(cursor_u8(&in) % 32) : cursor_u32(&in);
    replay->flags = cursor_u8(&in);
    options.hz = cursor_u32(&in);
    options.wall_offset = cursor_u64(&in);
    replay->modules.pdbs = replay->flags & CAPTURE_HAS_LINES ? &replay->pdbs : NULL;
    while (in.left > 0) {
        const char *folder = keep_string(replay, &in);
        if (!folder || ARRAY_PUSH(&replay->pdbs.folders, folder) < 0)
            return -EBADMSG;
    }
    if (in.failed || !options.kinds || options.kinds >= EVENT_BIT(SAMPLED_EVENT_KIND_COUNT) || options.hz - 1 >= MAX_HZ)
        return -EBADMSG;
    replay->aggregator.options = options;
    replay->unwinder = (struct unwinder){.name_kernel = answers_name_kernel, .kernel_context = &replay->answers};
    replay->decoded = malloc(sizeof(*replay->decoded));
    replay->has_started = replay->decoded != NULL;
    return replay->decoded ? 0 : -ENOMEM;
}

static int add_subject(struct replay *replay)
{
    if (replay->subjects.count == MAX_SUBJECTS)
        return -EFBIG;
    struct replayed_subject *subject = arena_alloc(&replay->answers.storage, sizeof(*subject));
    if (!subject || ARRAY_RESERVE(&replay->subjects, replay->subjects.count + 1) < 0)
        return -ENOMEM;
    answers_play(&replay->answers, (uint32_t)replay->subjects.count, &subject->process);
    const int result = process_model_new(&subject->process.target, &replay->modules, &subject->model);
    return result < 0 ? result : ARRAY_PUSH(&replay->subjects, subject);
}

static int take_labels(struct replay *replay, struct replayed_subject *subject, struct cursor in)
{
    struct label labels[AGGREGATOR_MAX_PROCESS_LABELS];
    size_t count = 0;
    for (; in.left > 0 && count < COUNT_OF(labels); count++) {
        labels[count].name = keep_string(replay, &in);
        labels[count].value = keep_string(replay, &in);
        if (!labels[count].name || !labels[count].value)
            return -EBADMSG;
    }
    subject->labels = arena_copy(&replay->answers.storage, labels, count * sizeof(*labels));
    subject->label_count = subject->labels ? count : 0;
    return 0;
}

static int take_mapping(struct process_model *model, struct cursor in)
{
    struct mapping mapping;
    mapping.start = cursor_u64(&in);
    mapping.end = cursor_u64(&in);
    mapping.file_offset = cursor_u64(&in);
    mapping.inode = cursor_u64(&in);
    mapping.path = cursor_string(&in);
    if (!mapping.path)
        return -EBADMSG;
    (void)process_model_add_mapping(model, &mapping);
    return 0;
}

static int take_names(struct listed_names *listed, struct cursor in)
{
    const uint8_t what = cursor_u8(&in);
    const uint8_t format = cursor_u8(&in);
    const uint64_t after = cursor_u64(&in);
    const uint64_t by = cursor_u64(&in);
    if (in.failed || format >= NAME_LOG_FORMAT_COUNT)
        return -EBADMSG;
    if (what == CAPTURE_NAMES_FED)
        name_log_feed(&listed->logs[format], in, after, by);
    else if (what == CAPTURE_NAMES_RESTARTED)
        name_log_restart(&listed->logs[format], by);
    else if (what == CAPTURE_NAMES_FINISHED)
        (void)name_log_finish(&listed->logs[format], by);
    else
        (void)listed_names_trim(listed);
    return 0;
}

/* Counts the sample that has just been decoded. */
static void count_sample(struct replay *replay, uint32_t subject, struct process_model *model)
{
    struct sample *sample = &replay->decoded->sample;
    if (replay->version == 1) {
        sample->kinds = replay->aggregator.options.kinds;
        sample->time = sample->time ? sample->time : replay->answers.latest_time;
    }
    if (sample->form != SAMPLE_REPEATED && sample->form != SAMPLE_LOST) {
        const uint64_t wall_time = sample->time + replay->aggregator.options.wall_offset;
        replay->answers.latest_time = MAX(replay->answers.latest_time, sample->time);
        replay->start = replay->start ? MIN(replay->start, wall_time) : wall_time;
        replay->end = MAX(replay->end, wall_time);
    }
    const struct stack *stack = unwinder_run(&replay->unwinder, model, sample);
    aggregator_add(&replay->aggregator, subject, sample, kept_stacks_take(&replay->kept, model, sample, stack));
}

/* `model` is NULL for a sample of no process. */
static int take_samples(struct replay *replay, uint32_t type, uint32_t subject, struct process_model *model,
                        struct cursor in)
{
    if ((type == CAPTURE_SAMPLE) == (replay->version == 1))
        return -EBADMSG;
    do {
        const int result = type == CAPTURE_SAMPLE ? sample_codec_read(in, replay->decoded)
                                                  : sample_codec_read_version_1(type, &in, replay->decoded);
        if (result < 0)
            return result;
        count_sample(replay, subject, model);
    } while (type == CAPTURE_REPEATS_1 && in.left > 0);
    return 0;
}

/* The file's build id tells whose it is. */
static void take_debug_file(struct replay *replay, uint32_t file)
{
    ARRAY_FOREACH(module, &replay->modules.modules) {
        struct blob *bytes;
        if ((*module)->native && native_image_wants_debug_file((*module)->native) &&
            answers_open_file(&replay->answers, file, &bytes) == 0 &&
            native_image_adopt_debug_file((*module)->native, bytes) == 0)
            return;
    }
}

static int take_comment(struct replay *replay, struct cursor in)
{
    const uint8_t kind = cursor_u8(&in);
    const char *comment = cursor_string(&in);
    if (!comment || kind >= SAMPLED_EVENT_KIND_COUNT || !(replay->aggregator.options.kinds & EVENT_BIT(kind)))
        return -EBADMSG;
    struct profile *profile = &replay->aggregator.named.profiles[kind];
    AUTO_TEXT struct text printable = {0};
    text_add_printable(&printable, comment);
    return profile->comments.count < MAX_COMMENTS ? profile_add_comment(profile, text_string(&printable)) : -EBADMSG;
}

static int take_subject_step(struct replay *replay, uint32_t type, struct cursor in)
{
    const uint32_t index = cursor_u32(&in);
    if ((type == CAPTURE_SAMPLE || type == CAPTURE_COPIED_1) && index == AGGREGATOR_NO_PROCESS)
        return take_samples(replay, type, index, NULL, in);
    const int result = type == CAPTURE_LABELS && index == replay->subjects.count ? add_subject(replay) : 0;
    if (result < 0 || index >= replay->subjects.count)
        return result < 0 ? result : -EBADMSG;
    struct replayed_subject *subject = replay->subjects.items[index];
    switch (type) {
    case CAPTURE_LABELS:
        return take_labels(replay, subject, in);
    case CAPTURE_MAPPING:
        return take_mapping(subject->model, in);
    case CAPTURE_PREPARE:
        process_model_prepare(subject->model);
        return 0;
    case CAPTURE_NAMES:
        return take_names(&subject->model->listed, in);
    case CAPTURE_SAMPLE:
    case CAPTURE_COPIED_1:
    case CAPTURE_ALLOCATION_1:
        return take_samples(replay, type, index, subject->model, in);
    default:
        return -EBADMSG;
    }
}

static int take_step(struct replay *replay, uint32_t type, struct cursor in)
{
    switch (type) {
    case CAPTURE_NO_STEP:
        return 0;
    case CAPTURE_REPEATS_1:
    case CAPTURE_LOST_1:
        return take_samples(replay, type, AGGREGATOR_NO_PROCESS, NULL, in);
    case CAPTURE_DEBUG_FILE:
        take_debug_file(replay, cursor_u32(&in));
        return 0;
    case CAPTURE_COMMENT:
        return take_comment(replay, in);
    case CAPTURE_END:
        replay->start = cursor_u64(&in);
        replay->end = MAX(replay->start, cursor_field(in, 0, 8));
        replay->has_ended = true;
        return 0;
    default:
        return take_subject_step(replay, type, in);
    }
}

static int take_record(struct replay *replay, struct cursor in)
{
    if (!replay->has_magic) {
        replay->has_magic = replay_recognises(in);
        return replay->has_magic ? 0 : -EBADMSG;
    }
    const uint32_t type = cursor_u32(&in);
    cursor_skip(&in, 4);
    if (!replay->has_started)
        return type == CAPTURE_START ? take_start(replay, in) : -EBADMSG;
    if (type >= CAPTURE_MEMORY && type < CAPTURE_NO_STEP)
        return answers_add(&replay->answers, type, in);
    const int result = replay->answers.storage.total_bytes > ANSWERS_MAX_BYTES ? -EFBIG : take_step(replay, type, in);
    answers_end_step(&replay->answers);
    return result;
}

/* As far as the start of the record tells. */
static size_t record_size(const struct replay *replay, struct cursor start)
{
    return replay->has_magic ? RECORD_HEADER_BYTES + cursor_field(start, 4, 4) : sizeof(CAPTURE_MAGIC);
}

int replay_feed(struct replay *replay, struct cursor bytes)
{
    struct text *pending = &replay->pending;
    int result = 0;
    while (bytes.left > 0 && result == 0) {
        const size_t size =
            record_size(replay, pending->length > 0 ? cursor_over(pending->bytes, pending->length) : bytes);
        if (size > CAPTURE_MAX_RECORD_BYTES)
            return -EBADMSG;
        if (pending->length == 0 && size <= bytes.left) {
            result = take_record(replay, cursor_split(&bytes, size));
            continue;
        }
        const struct cursor piece = cursor_split(&bytes, MIN(bytes.left, size - pending->length));
        text_append(pending, piece.at, piece.left);
        if (pending->failed)
            return -ENOMEM;
        const struct cursor record = cursor_over(pending->bytes, pending->length);
        if (record.left == record_size(replay, record)) {
            result = take_record(replay, record);
            text_clear(pending);
        }
    }
    return result;
}

static size_t list_labels(void *context, uint32_t index, struct label labels[AGGREGATOR_MAX_PROCESS_LABELS])
{
    const struct replay *replay = context;
    const struct replayed_subject *subject = replay->subjects.items[index];
    for (size_t i = 0; i < subject->label_count; i++)
        labels[i] = subject->labels[i];
    return subject->label_count;
}

int replay_collect(struct replay *replay, struct bundle *bundle)
{
    if (!replay->has_started)
        return -ENODATA;
    const int result = aggregator_name(&replay->aggregator, list_labels, replay);
    aggregator_collect(&replay->aggregator, replay->start, MAX(replay->start, replay->end), bundle);
    EVENT_FOREACH(kind, bundle->kinds) {
        struct profile *profile = &bundle->profiles[kind];
        (void)profile_add_quality_comment(profile);
        profile->prefers_lines = replay->flags & CAPTURE_HAS_LINES;
        profile->prefers_services = replay->flags & CAPTURE_IS_OF_ALL;
    }
    return result;
}

uint64_t replay_sample_count(const struct replay *replay)
{
    return aggregator_total(&replay->aggregator).taken;
}

void replay_done(struct replay *replay)
{
    aggregator_done(&replay->aggregator);
    kept_stacks_done(&replay->kept);
    unwinder_done(&replay->unwinder);
    ARRAY_FOREACH(subject, &replay->subjects)
        process_model_free((*subject)->model);
    ARRAY_DONE(&replay->subjects);
    module_cache_done(&replay->modules);
    pdb_finder_done(&replay->pdbs);
    answers_done(&replay->answers);
    text_done(&replay->pending);
    free(replay->decoded);
}
