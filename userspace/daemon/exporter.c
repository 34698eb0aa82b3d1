#include "userspace/daemon/exporter.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/support/gzip.h"

#define MAX_SECRET_BYTES (16 * KIB)
#define BYTES_PER_SECOND (2048 * KIB) /* half of Pyroscope's rate, as other hosts send too */

int export_read_secret(const char *path, struct text *secret)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const int result = io_read_file(AT_FDCWD, path, MAX_SECRET_BYTES, secret);
    text_consume(secret, string_after(text_string(secret), byte_order_mark) ? strlen(byte_order_mark) : 0);
    text_consume(secret, strspn(text_string(secret), " \t\r\n"));
    while (secret->length > 0 && isspace((unsigned char)secret->bytes[secret->length - 1]))
        text_truncate(secret, secret->length - 1);
    return result;
}

enum export_outcome export_outcome_of(int status)
{
    if (http_is_success(status))
        return EXPORT_SENT;
    /* With these the request itself is at fault, not the credentials, the address or the server's load. */
    return status == 400 || status == 413 ? EXPORT_REFUSED : EXPORT_FAILED;
}

int export_batch_add(struct export_batch *batch, const ProtobufCMessage *message)
{
    AUTO_TEXT struct text bytes = {0};
    if (protobuf_pack(message, &bytes) < 0 ||
        ARRAY_PUSH(&batch->requests, (struct export_request){.pause = SECONDS(bytes.length) / BYTES_PER_SECOND}) < 0)
        return -ENOMEM;
    return gzip_pack(cursor_over(bytes.bytes, bytes.length), &batch->requests.items[batch->requests.count - 1].body);
}

void export_batch_done(struct export_batch *batch)
{
    ARRAY_FOREACH(request, &batch->requests)
        text_done(&request->body);
    ARRAY_DONE(&batch->requests);
}
