#include "userspace/replay/sample_codec.h"

#include <errno.h>

#include "userspace/profile/profile.h"

#define HAS_CHAIN 0x80U /* beside the form */
#define CHAIN_IS_CUT 1
#define CHAIN_HAS_SLOTS 2

/* A copy is of these kinds only if a breakpoint has taken it for an event. */
static bool is_typed_copy(const struct sample *sample)
{
    return sample->form == SAMPLE_COPIED &&
           (sample->kinds == EVENT_BIT(EVENT_EXCEPTION) || sample->kinds == EVENT_BIT(EVENT_ALLOC));
}

static void write_string(struct text *fields, const char *string)
{
    text_append(fields, string, string ? strnlen(string, PROFILE_MAX_NAME_BYTES) : 0);
    text_add_char(fields, '\0');
}

static struct cursor write_copy(const struct sample *sample, struct text *fields)
{
    const struct sample_record *record = sample->record;
    text_add_uint(fields, record->state, 1);
    text_add_uint(fields, record->kernel_depth, 1);
    text_append(fields, record->kernel_stack, record->kernel_depth * sizeof(uint64_t));
    if (!record->has_user_stack)
        return cursor_failed();
    text_append(fields, record->registers, sizeof(record->registers));
    text_add_uint(fields, record->first_sp, 8);
    text_add_uint(fields, record->stack_start, 8);
    text_add_uint(fields, record->signal_stack_start, 8);
    text_add_uint(fields, record->signal_stack_size, 4);
    text_add_uint(fields, record->code_size, 1);
    text_append(fields, record->code, record->code_size);
    return cursor_over(sample->stack_bytes, record->signal_stack_size + record->stack_size);
}

static void write_chain(const struct sample_chain *chain, struct text *fields)
{
    text_add_uint(fields, chain->root, 1);
    text_add_uint(fields, (chain->is_cut ? CHAIN_IS_CUT : 0) | (chain->stack_connection ? CHAIN_HAS_SLOTS : 0), 1);
    text_add_uint(fields, chain->root_word, 8);
    text_add_uint(fields, chain->stack_connection, 8);
    text_add_uint(fields, chain->rival_slot, chain->stack_connection ? 8 : 0);
    text_add_uint(fields, chain->scanned_to, chain->stack_connection ? 8 : 0);
    for (size_t i = 0; i < COUNT_OF(chain->endpoints); i++)
        write_string(fields, chain->endpoints[i]);
    write_string(fields, chain->trace);
    write_string(fields, chain->span);
    text_add_uint(fields, chain->link_count, 2);
    for (const struct chain_link *link = chain->links; link < chain->links + chain->link_count; link++) {
        write_string(fields, link->machine);
        text_add_uint(fields, link->address, link->machine ? 0 : 8);
    }
}

struct cursor sample_codec_write(const struct sample *sample, struct text *fields)
{
    text_add_uint(fields, sample->form | (sample->chain ? HAS_CHAIN : 0), 1);
    text_add_uint(fields, sample->kinds, 4);
    text_add_uint(fields, sample->time, 8);
    text_add_uint(fields, (uint32_t)sample->tid, 4);
    text_add_uint(fields, sample->count, 8);
    text_add_uint(fields, sample->amount, 8);
    write_string(fields, sample->thread_name);
    if (sample->chain)
        write_chain(sample->chain, fields);
    if (sample->form == SAMPLE_COPIED && !sample->kinds)
        text_add_uint(fields, sample->kept_as, 4);
    if (sample->form == SAMPLE_JOINED) {
        text_add_uint(fields, sample->waiter, 4);
        text_add_uint(fields, sample->holder, 4);
    }
    if (is_typed_copy(sample))
        write_string(fields, sample->type);
    if (sample->form == SAMPLE_COPIED)
        return write_copy(sample, fields);
    if (sample->form == SAMPLE_PENDING)
        write_string(fields, sample->type);
    if (sample->form != SAMPLE_WALKED)
        return cursor_failed();
    text_add_uint(fields, sample->is_cut, 1);
    write_string(fields, sample->type);
    return sample->addresses;
}

static void read_into(struct cursor *in, void *buffer, size_t size, size_t room)
{
    const uint8_t *bytes = cursor_take(in, size <= room ? size : UINT64_MAX);
    if (bytes)
        memcpy(buffer, bytes, size);
}

/* All that follows the thread's activity, which is alike in both versions. */
static int read_stacks(struct cursor in, struct decoded_sample *decoded)
{
    struct sample_record *record = &decoded->record;
    record->time = decoded->sample.time;
    record->kernel_depth = cursor_u8(&in);
    read_into(&in, record->kernel_stack, record->kernel_depth * sizeof(uint64_t), sizeof(record->kernel_stack));
    record->has_user_stack = in.left > 0;
    if (record->has_user_stack) {
        read_into(&in, record->registers, sizeof(record->registers), sizeof(record->registers));
        record->first_sp = cursor_u64(&in);
        record->stack_start = cursor_u64(&in);
        record->signal_stack_start = cursor_u64(&in);
        record->signal_stack_size = cursor_u32(&in);
        record->code_size = cursor_u8(&in);
        read_into(&in, record->code, record->code_size, sizeof(record->code));
        record->stack_size = (uint32_t)in.left - record->signal_stack_size;
    }
    decoded->sample.record = record;
    decoded->sample.stack_bytes = in.at;
    return in.failed || (record->has_user_stack && record->signal_stack_size > in.left) ? -EBADMSG : 0;
}

static const char *read_optional_string(struct cursor *in)
{
    const char *string = cursor_string(in);
    return string && string[0] ? string : NULL;
}

static void read_chain(struct cursor *in, struct decoded_sample *decoded)
{
    struct sample_chain *chain = &decoded->chain;
    *chain = (struct sample_chain){.root = cursor_u8(in), .links = decoded->links};
    const uint8_t flags = cursor_u8(in);
    chain->is_cut = flags & CHAIN_IS_CUT;
    chain->root_word = cursor_u64(in);
    chain->stack_connection = cursor_u64(in);
    chain->rival_slot = flags & CHAIN_HAS_SLOTS ? cursor_u64(in) : 0;
    chain->scanned_to = flags & CHAIN_HAS_SLOTS ? cursor_u64(in) : UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(chain->endpoints); i++)
        chain->endpoints[i] = read_optional_string(in);
    chain->trace = read_optional_string(in);
    chain->span = read_optional_string(in);
    chain->link_count = cursor_u16(in);
    if (chain->link_count > COUNT_OF(decoded->links))
        *in = cursor_failed();
    for (size_t i = 0; i < chain->link_count && !in->failed; i++) {
        decoded->links[i].machine = read_optional_string(in);
        decoded->links[i].address = decoded->links[i].machine ? 0 : cursor_u64(in);
    }
    decoded->sample.chain = chain;
}

int sample_codec_read(struct cursor in, struct decoded_sample *decoded)
{
    struct sample *sample = &decoded->sample;
    const uint8_t form = cursor_u8(&in);
    *sample = (struct sample){.form = form & ~HAS_CHAIN};
    sample->kinds = cursor_u32(&in);
    sample->time = cursor_u64(&in);
    sample->tid = (pid_t)cursor_u32(&in);
    sample->count = cursor_u64(&in);
    sample->amount = cursor_u64(&in);
    sample->thread_name = cursor_string(&in);
    if (sample->form >= SAMPLE_FORM_COUNT || (sample->form != SAMPLE_LOST && sample->count > UINT32_MAX))
        return -EBADMSG;
    if (form & HAS_CHAIN)
        read_chain(&in, decoded);
    if (sample->form == SAMPLE_PENDING || is_typed_copy(sample))
        sample->type = cursor_string(&in);
    if (sample->form == SAMPLE_COPIED && !sample->kinds)
        sample->kept_as = cursor_u32(&in);
    if (sample->form == SAMPLE_JOINED) {
        sample->waiter = cursor_u32(&in);
        sample->holder = cursor_u32(&in);
    }
    if (sample->form == SAMPLE_COPIED) {
        decoded->record.state = cursor_u8(&in);
        return read_stacks(in, decoded);
    }
    if (sample->form == SAMPLE_WALKED) {
        sample->is_cut = cursor_u8(&in);
        sample->type = cursor_string(&in);
        sample->addresses = in;
    }
    return in.failed ? -EBADMSG : 0;
}

static int read_copied_of_version_1(struct cursor in, struct decoded_sample *decoded)
{
    struct sample *sample = &decoded->sample;
    *sample = (struct sample){SAMPLE_COPIED, .time = cursor_u64(&in), .thread_name = decoded->thread_name};
    sample->tid = (pid_t)cursor_u32(&in);
    sample->count = cursor_u32(&in);
    decoded->record.state = cursor_u8(&in);
    read_into(&in, decoded->thread_name, sizeof(decoded->thread_name) - 1, sizeof(decoded->thread_name));
    decoded->thread_name[sizeof(decoded->thread_name) - 1] = '\0';
    return read_stacks(in, decoded);
}

int sample_codec_read_version_1(enum capture_record type, struct cursor *in, struct decoded_sample *decoded)
{
    struct sample *sample = &decoded->sample;
    if (type == CAPTURE_COPIED_1)
        return read_copied_of_version_1(cursor_split(in, in->left), decoded);
    if (type == CAPTURE_REPEATS_1) {
        *sample = (struct sample){SAMPLE_REPEATED, .tid = (pid_t)cursor_u32(in)};
        sample->count = cursor_u32(in);
    } else if (type == CAPTURE_LOST_1) {
        *sample = (struct sample){SAMPLE_LOST, .count = cursor_u64(in)};
    } else {
        *sample = (struct sample){SAMPLE_WALKED, .time = cursor_u64(in), .count = 1};
        sample->amount = cursor_u64(in);
        sample->is_cut = cursor_u8(in);
        sample->type = cursor_string(in);
        sample->thread_name = cursor_string(in);
        sample->addresses = cursor_split(in, in->left);
    }
    return in->failed ? -EBADMSG : 0;
}
