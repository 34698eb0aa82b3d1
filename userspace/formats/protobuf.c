#include "userspace/formats/protobuf.h"

#include <errno.h>
#include <stdlib.h>

void *protobuf_new(const ProtobufCMessageDescriptor *type, struct arena *storage)
{
    void *message = arena_alloc(storage, type->sizeof_message);
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

void *protobuf_new_list(const ProtobufCMessageDescriptor *type, size_t count, struct arena *storage)
{
    void **list = arena_alloc(storage, count * sizeof(*list));
    for (size_t i = 0; list && i < count; i++)
        if (!(list[i] = protobuf_new(type, storage)))
            return NULL;
    return list;
}

int protobuf_pack(const ProtobufCMessage *message, struct text *out)
{
    AUTO_FREE uint8_t *bytes = malloc(protobuf_c_message_get_packed_size(message) + 1);
    if (bytes)
        text_append(out, bytes, protobuf_c_message_pack(message, bytes));
    return !bytes || out->failed ? -ENOMEM : 0;
}

static void *allocate(void *context, size_t size)
{
    struct arena *storage = context;
    return MAX(size, storage->total_bytes) < PROTOBUF_MAX_UNPACKED_BYTES ? arena_alloc(storage, size) : NULL;
}

static void keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void *protobuf_unpack(const ProtobufCMessageDescriptor *type, struct cursor in, struct arena *storage)
{
    ProtobufCAllocator allocator = {allocate, keep, storage};
    return in.left > 0 ? protobuf_c_message_unpack(type, &allocator, in.left, in.at) : NULL;
}
