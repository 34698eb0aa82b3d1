/* The values of a request's labels, from the characters that the chase has copied. */
#pragma once

#include "base/text.h"
#include "bpf/chain_records.h"

/* Replaces `text` by such as `GET /orders/{id}`, and gives that; or NULL if there is no endpoint. */
const char *route_text_of_endpoint(const struct route_record *route, struct text *text);
/* Whether its route serves several actions, which only their names tell apart. */
bool route_text_is_shared(const char *endpoint);
/* Writes `count` hexadecimal digits and a NUL. False if they are anything else, which must not leave the process. */
bool route_text_of_id(const uint16_t *characters, size_t count, char *out);
