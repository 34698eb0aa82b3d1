#include "userspace/replay/replay.h"

#define RECORD_HEADER_BYTES 8U
#define MAX_SUBJECTS 100000U
#define MAX_HZ 1000000U

struct replayed_subject {
    struct played_process process;
    struct process_model *model;
    const char *labels[LABEL_COUNT + 1]; /* the last takes the unknown ones */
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
    if (cursor_u32(&in) != CAPTURE_VERSION)
        replay->problem = "a later version of dnprof wrote it";
    else if (cursor_u16(&in) != ARCHITECTURE_ELF_MACHINE)
        replay->problem = "it is of another kind of processor";
    if (replay->problem)
        return -ENOTSUP;
    replay->counter = (struct counter){
        .event = cursor_u8(&in), .name_kernel = answers_name_kernel, .kernel_context = &replay->answers};
    replay->flags = cursor_u8(&in);
    replay->counter.hz = cursor_u32(&in);
    replay->wall_offset = cursor_u64(&in);
    replay->modules.pdbs = replay->flags & CAPTURE_HAS_LINES ? &replay->pdbs : NULL;
    while (in.left > 0) {
        const char *folder = keep_string(replay, &in);
        if (!folder || ARRAY_PUSH(&replay->pdbs.folders, folder) < 0)
            return -EBADMSG;
    }
    if (in.failed || replay->counter.event > EVENT_ALLOC || replay->counter.hz - 1 >= MAX_HZ)
        return -EBADMSG;
    replay->sample = malloc(sizeof(*replay->sample));
    replay->has_started = replay->sample != NULL;
    return replay->sample ? 0 : -ENOMEM;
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
    while (in.left > 0) {
        const char *name = cursor_string(&in);
        if (name)
            subject->labels[label_find(name)] = keep_string(replay, &in);
    }
    return in.failed ? -EBADMSG : 0;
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

static void read_into(struct cursor *in, void *buffer, size_t size, size_t room)
{
    const uint8_t *bytes = cursor_take(in, size <= room ? size : UINT64_MAX);
    if (bytes)
        memcpy(buffer, bytes, size);
}

static void note_time(struct replay *replay, uint64_t time)
{
    replay->answers.latest_time = MAX(replay->answers.latest_time, time);
    replay->start = replay->start ? MIN(replay->start, time + replay->wall_offset) : time + replay->wall_offset;
    replay->end = MAX(replay->end, time + replay->wall_offset);
}

static int take_sample(struct replay *replay, uint32_t subject, struct process_model *model, struct cursor in)
{
    struct sample_record *sample = replay->sample;
    sample->time = cursor_u64(&in);
    sample->tid = cursor_u32(&in);
    sample->weight = cursor_u32(&in);
    sample->state = cursor_u8(&in);
    read_into(&in, sample->thread_name, sizeof(sample->thread_name), sizeof(sample->thread_name));
    sample->kernel_depth = cursor_u8(&in);
    read_into(&in, sample->kernel_stack, sample->kernel_depth * sizeof(uint64_t), sizeof(sample->kernel_stack));
    sample->has_user_stack = in.left > 0;
    if (sample->has_user_stack) {
        read_into(&in, sample->registers, sizeof(sample->registers), sizeof(sample->registers));
        sample->first_sp = cursor_u64(&in);
        sample->stack_start = cursor_u64(&in);
        sample->signal_stack_start = cursor_u64(&in);
        sample->signal_stack_size = cursor_u32(&in);
        sample->code_size = cursor_u8(&in);
        read_into(&in, sample->code, sample->code_size, sizeof(sample->code));
        sample->stack_size = (uint32_t)in.left - sample->signal_stack_size;
    }
    if (in.failed || (sample->has_user_stack && sample->signal_stack_size > in.left))
        return -EBADMSG;
    note_time(replay, sample->time);
    counter_add_sample(&replay->counter, subject, model, sample, in.at);
    return 0;
}

static int take_allocation(struct replay *replay, uint32_t subject, struct process_model *model, struct cursor in)
{
    struct allocation allocation = {.time = cursor_u64(&in)};
    allocation.bytes = cursor_u64(&in);
    allocation.is_cut = cursor_u8(&in);
    allocation.type = cursor_string(&in);
    allocation.thread_name = cursor_string(&in);
    allocation.addresses = in;
    if (in.failed)
        return -EBADMSG;
    note_time(replay, allocation.time);
    counter_add_allocation(&replay->counter, subject, model, &allocation);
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

static int take_subject_step(struct replay *replay, uint32_t type, struct cursor in)
{
    const uint32_t index = cursor_u32(&in);
    if (type == CAPTURE_SAMPLE && index == COUNTER_NO_SUBJECT)
        return take_sample(replay, index, NULL, in);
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
        return take_sample(replay, index, subject->model, in);
    case CAPTURE_ALLOCATION:
        return take_allocation(replay, index, subject->model, in);
    default:
        return -EBADMSG;
    }
}

static int take_step(struct replay *replay, uint32_t type, struct cursor in)
{
    switch (type) {
    case CAPTURE_NO_STEP:
        return 0;
    case CAPTURE_REPEATS:
        (void)counter_repeat_waits(&replay->counter, in);
        return 0;
    case CAPTURE_LOST:
        replay->counter.counts.lost += cursor_u64(&in);
        replay->counter.counts.missing_bytes += cursor_u64(&in); /* 0 if the record ends before */
        return 0;
    case CAPTURE_DEBUG_FILE:
        take_debug_file(replay, cursor_u32(&in));
        return 0;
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

static void find_labels(void *context, uint32_t index, const char *labels[LABEL_COUNT])
{
    const struct replay *replay = context;
    for (enum label label = 0; index != COUNTER_NO_SUBJECT && label < LABEL_COUNT; label++)
        if (label != LABEL_THREAD)
            labels[label] = replay->subjects.items[index]->labels[label];
}

int replay_collect(struct replay *replay, struct profile *profile)
{
    if (!replay->has_started)
        return -ENODATA;
    const int result = counter_name(&replay->counter, find_labels, replay);
    AUTO_TEXT struct text quality = {0};
    counter_collect(&replay->counter, profile);
    counter_add_quality(&replay->counter, profile, &quality);
    profile->start = replay->start;
    profile->end = MAX(replay->start, replay->end);
    profile->prefers_lines = replay->flags & CAPTURE_HAS_LINES;
    profile->prefers_services = replay->flags & CAPTURE_IS_OF_ALL;
    return result;
}

void replay_done(struct replay *replay)
{
    counter_done(&replay->counter);
    ARRAY_FOREACH(subject, &replay->subjects)
        process_model_free((*subject)->model);
    ARRAY_DONE(&replay->subjects);
    module_cache_done(&replay->modules);
    pdb_finder_done(&replay->pdbs);
    answers_done(&replay->answers);
    text_done(&replay->pending);
    free(replay->sample);
}
