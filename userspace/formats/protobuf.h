/* protobuf-c's messages, to and from bytes. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/cursor.h"
#include "base/text.h"

/* A small message can ask for a large object. */
#define PROTOBUF_MAX_UNPACKED_BYTES (1024 * MIB)

/* An empty message of that type, or an array of pointers to that many. NULL for lack of memory. */
void *protobuf_new(const ProtobufCMessageDescriptor *type, struct arena *storage);
void *protobuf_new_list(const ProtobufCMessageDescriptor *type, size_t count, struct arena *storage);
/* Appends the message. */
int protobuf_pack(const ProtobufCMessage *message, struct text *out);
/* The message lives in `storage`. NULL if it is damaged, or once that has reached the limit. */
void *protobuf_unpack(const ProtobufCMessageDescriptor *type, struct cursor in, struct arena *storage);
