#include "ipc/nettrace.h"

#include <time.h>

#include "base/clock.h"
#include "ipc/protocol.h"

enum {
    TAG_END_OF_STREAM = 1,
    TRACE_BYTES = 48,
    MAX_TYPE_NAME_BYTES = 64,
    MAX_STRING_BYTES = 8192,
    NEWEST_READER = 5,
    BLOCK_IS_COMPRESSED = 1,

    HAS_METADATA_ID = 1,
    HAS_CAPTURE_THREAD = 2,
    HAS_THREAD = 4,
    HAS_STACK_ID = 8,
    HAS_ACTIVITY = 16,
    HAS_RELATED_ACTIVITY = 32,
    HAS_PAYLOAD_SIZE = 128,
    GUID_BYTES = 16,
};

/* A kind has an event's id, above that its provider, and this bit. */
#define KIND_IS_KNOWN ((uint64_t)1 << 63)

/* A field that an event leaves out is as in the event before it. */
struct header {
    uint32_t metadata_id, sequence, stack_id, payload_size;
    uint64_t capture_thread, thread, time;
};

static uint64_t read_varint(struct cursor *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        const uint8_t byte = cursor_u8(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    *in = cursor_failed();
    return 0;
}

void nettrace_read_string(struct cursor *in, struct text *out)
{
    const uint8_t *start = in->at;
    size_t size = 0;
    while (cursor_u16(in))
        size += 2;
    if (out && !in->failed)
        (void)text_add_utf16(out, start, MIN(size, MAX_STRING_BYTES), false);
}

static struct cursor read_header(struct cursor *in, struct header *header)
{
    const uint8_t flags = cursor_u8(in);
    if (flags & HAS_METADATA_ID)
        header->metadata_id = (uint32_t)read_varint(in);
    if (flags & HAS_CAPTURE_THREAD) {
        header->sequence += (uint32_t)read_varint(in) + 1;
        header->capture_thread = read_varint(in);
        (void)read_varint(in); /* CPU */
    } else if (header->metadata_id) {
        header->sequence++;
    }
    if (flags & HAS_THREAD)
        header->thread = read_varint(in);
    if (flags & HAS_STACK_ID)
        header->stack_id = (uint32_t)read_varint(in);
    header->time += read_varint(in);
    cursor_skip(in, (flags & HAS_ACTIVITY ? GUID_BYTES : 0U) + (flags & HAS_RELATED_ACTIVITY ? GUID_BYTES : 0U));
    if (flags & HAS_PAYLOAD_SIZE)
        header->payload_size = (uint32_t)read_varint(in);
    return cursor_split(in, header->payload_size);
}

static int set_bounded(struct hash_map *map, uint64_t key, uint64_t value)
{
    return map->count >= NETTRACE_MAX_IDS ? -EFBIG : hash_map_set_number(map, key, value);
}

static int read_kind(struct nettrace *parser, struct cursor in)
{
    AUTO_TEXT struct text provider = {0};
    const uint32_t metadata_id = cursor_u32(&in);
    nettrace_read_string(&in, &provider);
    const uint32_t id = cursor_u32(&in);
    nettrace_read_string(&in, NULL); /* name */
    cursor_skip(&in, 12);            /* keywords, version */
    if (in.failed)
        return -EBADMSG;
    static const char *const names[] = {[NETTRACE_RUNTIME] = IPC_RUNTIME_PROVIDER,
                                        [NETTRACE_RUNDOWN] = IPC_RUNTIME_PROVIDER "Rundown",
                                        [NETTRACE_SAMPLER] = "Microsoft-DotNETCore-SampleProfiler"};
    uint64_t known = COUNT_OF(names) - 1;
    while (known > NETTRACE_FOREIGN && strcmp(text_string(&provider), names[known]) != 0)
        known--;
    return set_bounded(&parser->kinds, metadata_id, KIND_IS_KNOWN | known << 32 | id);
}

/* Each thread numbers its events from 1, those that it drops too. A lower number is a new thread with the same id. */
static int note_sequence(struct nettrace *parser, uint64_t thread, uint32_t number, bool is_event)
{
    const uint64_t known = hash_map_number(&parser->sequences, thread);
    const uint64_t expected = (known ? known - 1 : 0) + is_event;
    parser->lost_events += number > expected ? number - expected : 0;
    if (number > expected && parser->note_loss)
        parser->note_loss(parser->context, number - expected);
    return set_bounded(&parser->sequences, thread, (uint64_t)number + 1);
}

/* Only a trace from Windows has other ticks. */
static uint64_t in_nanoseconds(const struct nettrace *parser, uint64_t ticks)
{
    const uint64_t rate = parser->session.ticks_per_second;
    return rate == SECONDS(1) || rate == 0 ? ticks : SECONDS(ticks / rate) + SECONDS(ticks % rate) / rate;
}

static int deliver(struct nettrace *parser, const struct header *header, struct cursor payload)
{
    const uint64_t kind = hash_map_number(&parser->kinds, header->metadata_id);
    const int result = kind ? note_sequence(parser, header->capture_thread, header->sequence, true) : -EBADMSG;
    const enum nettrace_provider provider = (uint8_t)(kind >> 32);
    nettrace_handler_fn *handle = provider == NETTRACE_RUNTIME ? parser->handle : parser->handle_others;
    if (result < 0 || provider == NETTRACE_FOREIGN || !handle)
        return result;
    struct nettrace_event event = {(uint32_t)kind, header->thread, in_nanoseconds(parser, header->time),
                                   .payload = payload, .provider = provider};
    const uint64_t place = hash_map_number(&parser->stacks, header->stack_id);
    if (place) {
        struct cursor in = cursor_at(cursor_over(parser->stack_bytes.bytes, parser->stack_bytes.length), place - 1);
        event.stack = cursor_split(&in, cursor_u32(&in));
    }
    return handle(parser->context, &event);
}

static int read_events(struct nettrace *parser, struct cursor in, bool is_metadata)
{
    if (!(cursor_field(in, 2, 2) & BLOCK_IS_COMPRESSED))
        return -ENOTSUP;
    cursor_skip(&in, cursor_field(in, 0, 2));
    int result = 0;
    for (struct header header = {0}; in.left > 0 && result == 0;) {
        const struct cursor payload = read_header(&in, &header);
        if (!in.failed)
            result = is_metadata ? read_kind(parser, payload) : deliver(parser, &header, payload);
    }
    return in.failed ? -EBADMSG : result;
}

static int read_stacks(struct nettrace *parser, struct cursor in)
{
    const uint32_t first_id = cursor_u32(&in);
    const uint32_t count = cursor_u32(&in);
    const size_t end = parser->stack_bytes.length + in.left;
    if (end > NETTRACE_MAX_STACK_BYTES)
        return -EFBIG;
    text_append(&parser->stack_bytes, in.at, in.left);
    int result = parser->stack_bytes.failed ? -ENOMEM : 0;
    for (uint32_t i = 0; i < count && result == 0 && !in.failed; i++) {
        result = set_bounded(&parser->stacks, first_id + i, end - in.left + 1);
        cursor_skip(&in, cursor_u32(&in));
    }
    return in.failed ? -EBADMSG : result;
}

/* It tells how far each thread has counted, and ends the life of every stack id. */
static int read_sequence_point(struct nettrace *parser, struct cursor in)
{
    hash_map_done(&parser->stacks);
    text_clear(&parser->stack_bytes);
    cursor_skip(&in, 8); /* time */
    int result = 0;
    for (uint32_t count = cursor_u32(&in); count > 0 && result == 0; count--) {
        const uint64_t thread = cursor_u64(&in);
        const uint32_t number = cursor_u32(&in);
        if (in.failed)
            return -EBADMSG;
        if (number + (uint64_t)1 > hash_map_number(&parser->sequences, thread))
            result = note_sequence(parser, thread, number, false);
    }
    return result;
}

static bool is_named(struct cursor name, const char *text)
{
    return cursor_accept(&name, text, strlen(text)) && name.left == 0;
}

static int read_session(struct nettrace *parser, struct cursor in)
{
    struct nettrace_session *session = &parser->session;
    struct tm parts = {.tm_year = cursor_u16(&in) - 1900};
    parts.tm_mon = cursor_u16(&in) - 1;
    cursor_skip(&in, 2); /* the day of the week */
    parts.tm_mday = cursor_u16(&in);
    parts.tm_hour = cursor_u16(&in);
    parts.tm_min = cursor_u16(&in);
    parts.tm_sec = cursor_u16(&in);
    const time_t seconds = timegm(&parts);
    session->start =
        SECONDS(seconds > 0 && seconds < UINT32_MAX ? (uint64_t)seconds : 0) + MILLISECONDS(cursor_u16(&in));
    const uint64_t ticks = cursor_u64(&in);
    session->ticks_per_second = cursor_u64(&in);
    session->first_time = in_nanoseconds(parser, ticks);
    const uint32_t address_bytes = cursor_u32(&in);
    session->pid = cursor_u32(&in);
    cursor_skip(&in, 4); /* the number of CPUs */
    session->sample_period = cursor_u32(&in);
    return address_bytes == 8 && session->ticks_per_second > 0 && session->ticks_per_second <= SECONDS(10) ? 0
                                                                                                           : -ENOTSUP;
}

static int read_body(struct nettrace *parser, struct cursor name, struct cursor body)
{
    if (is_named(name, "Trace"))
        return read_session(parser, body);
    if (is_named(name, "EventBlock") || is_named(name, "MetadataBlock"))
        return read_events(parser, body, is_named(name, "MetadataBlock"));
    if (is_named(name, "StackBlock"))
        return read_stacks(parser, body);
    return is_named(name, "SPBlock") ? read_sequence_point(parser, body) : 0;
}

/* Reads the object that starts `offset` bytes into the stream. -EAGAIN if it is not whole yet. */
static int read_object(struct nettrace *parser, struct cursor *in, uint64_t offset)
{
    const size_t left_at_start = in->left;
    parser->has_ended = cursor_accept(in, (const uint8_t[]){TAG_END_OF_STREAM}, 1);
    if (parser->has_ended)
        return 0;
    const uint64_t opening = cursor_uint(in, 3);
    cursor_skip(in, 4); /* version */
    const uint32_t least_reader = cursor_u32(in);
    const uint32_t name_size = cursor_u32(in);
    if (!in->failed && (opening != 0x010505 || name_size > MAX_TYPE_NAME_BYTES))
        return -EBADMSG;
    if (least_reader > NEWEST_READER)
        return -ENOTSUP;
    const struct cursor name = cursor_split(in, name_size);
    cursor_skip(in, 1);

    uint32_t size = TRACE_BYTES;
    if (!is_named(name, "Trace")) {
        size = cursor_u32(in);
        cursor_skip(in, -(offset + left_at_start - in->left) % 4);
    }
    if (size > NETTRACE_MAX_BLOCK_BYTES)
        return -EFBIG;
    const struct cursor body = cursor_split(in, size);
    const uint8_t closing = cursor_u8(in);
    if (in->failed)
        return -EAGAIN;
    return closing == 6 ? read_body(parser, name, body) : -EBADMSG;
}

static int read_stream_header(struct nettrace *parser, struct cursor *in)
{
    static const char magic[] = "Nettrace\x14\0\0\0!FastSerialization.1";
    if (in->left < sizeof(magic) - 1)
        return -EAGAIN;
    parser->has_header = cursor_accept(in, magic, sizeof(magic) - 1);
    if (parser->has_header)
        return 0;
    return cursor_accept(in, "Nettrace\0\0\0", sizeof("Nettrace\0\0\0")) ? -ENOTSUP : -EBADMSG; /* from version 6 on */
}

int nettrace_feed(struct nettrace *parser, struct cursor bytes)
{
    if (!parser->has_ended)
        text_append(&parser->pending, bytes.at, bytes.left);
    int result = parser->pending.failed ? -ENOMEM : 0;
    size_t used = 0;
    while (result == 0 && !parser->has_ended) {
        struct cursor in = cursor_at(cursor_over(parser->pending.bytes, parser->pending.length), used);
        result = parser->has_header ? read_object(parser, &in, parser->offset + used) : read_stream_header(parser, &in);
        if (result == 0)
            used = parser->pending.length - in.left;
    }
    text_consume(&parser->pending, used);
    parser->offset += used;
    return result == -EAGAIN ? 0 : result;
}

void nettrace_done(struct nettrace *parser)
{
    text_done(&parser->pending);
    text_done(&parser->stack_bytes);
    hash_map_done(&parser->kinds);
    hash_map_done(&parser->sequences);
    hash_map_done(&parser->stacks);
}
