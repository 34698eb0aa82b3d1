#include "ipc/protocol.h"

#include <errno.h>

static const char magic[14] = "DOTNET_IPC_V1";

enum {
    REPLY_SET = 0xff,
    REPLY_OK = 0x00,
    GUID_BYTES = 16,
    FORMAT_NETTRACE = 1,
};

void ipc_encode_request(enum ipc_command command, struct cursor payload, struct text *out)
{
    const size_t size = IPC_HEADER_BYTES + payload.left;
    const uint8_t fields[] = {(uint8_t)size, (uint8_t)(size >> 8), (uint8_t)(command >> 8), (uint8_t)command, 0, 0};
    text_append(out, magic, sizeof(magic));
    text_append(out, fields, sizeof(fields));
    text_append(out, payload.at, payload.left);
}

void ipc_encode_tracing(const struct ipc_tracing *tracing, struct text *out)
{
    static const char provider[] = IPC_RUNTIME_PROVIDER;
    text_add_uint(out, tracing->buffer_megabytes, 4);
    text_add_uint(out, FORMAT_NETTRACE, 4);
    text_add_uint(out, false, 1); /* rundown */
    text_add_uint(out, 1, 4);     /* providers */
    text_add_uint(out, tracing->keywords, 8);
    text_add_uint(out, tracing->level, 4);
    text_add_uint(out, sizeof(provider), 4);
    for (size_t i = 0; i < sizeof(provider); i++)
        text_add_uint(out, (uint8_t)provider[i], 2);
    text_add_uint(out, 0, 4); /* no arguments */
}

int ipc_decode_reply(struct cursor in, struct cursor *ret_payload)
{
    if (in.left < IPC_HEADER_BYTES)
        return -EAGAIN;
    if (!cursor_accept(&in, magic, sizeof(magic)))
        return -EBADMSG;
    const uint16_t size = cursor_u16(&in);
    const uint8_t set = cursor_u8(&in);
    const uint8_t id = cursor_u8(&in);
    cursor_skip(&in, 2);
    if (size < IPC_HEADER_BYTES || set != REPLY_SET)
        return -EBADMSG;
    *ret_payload = cursor_split(&in, size - IPC_HEADER_BYTES);
    if (in.failed)
        return -EAGAIN;
    return id == REPLY_OK ? 0 : -EREMOTEIO;
}

/* A count of UTF-16 units, the NUL included, and the units. `out` may be NULL. */
static void read_string(struct cursor *in, struct text *out)
{
    const struct cursor units = cursor_split(in, 2 * (uint64_t)cursor_u32(in));
    if (out && units.left > 0)
        (void)text_add_utf16(out, units.at, units.left - 2, false);
}

int ipc_decode_process_info(struct cursor payload, struct ipc_process_info *info)
{
    cursor_skip(&payload, sizeof(uint64_t) + GUID_BYTES); /* pid, cookie */
    read_string(&payload, NULL);                          /* command line */
    read_string(&payload, NULL);                          /* operating system */
    read_string(&payload, NULL);                          /* architecture */
    read_string(&payload, &info->entry_assembly);
    read_string(&payload, &info->version);
    return payload.failed ? -EBADMSG : 0;
}

void ipc_process_info_done(struct ipc_process_info *info)
{
    text_done(&info->entry_assembly);
    text_done(&info->version);
}
