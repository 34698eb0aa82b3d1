#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/array.h"

#define REPLACEMENT_CHARACTER 0xfffdU

static bool reserve(struct text *text, size_t extra)
{
    if (array_reserve(&text->bytes, &text->capacity, text->length + extra + 1, 1) < 0)
        text->failed = true;
    return !text->failed;
}

void text_append(struct text *text, const void *bytes, size_t length)
{
    if (!reserve(text, length))
        return;
    if (length > 0)
        memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *formatted;
    const int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    if (length < 0) {
        text->failed = true;
        return;
    }
    text_append(text, formatted, (size_t)length);
    free(formatted);
}

static bool is_scalar_value(uint32_t code_point)
{
    return code_point < 0xd800 || (code_point >= 0xe000 && code_point <= 0x10ffff);
}

void text_add_code_point(struct text *text, uint32_t code_point)
{
    static const uint8_t lead_bits[] = {0, 0xc0, 0xe0, 0xf0};
    if (!is_scalar_value(code_point))
        code_point = REPLACEMENT_CHARACTER;
    const unsigned following = (unsigned)((code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000));
    uint8_t bytes[4] = {(uint8_t)(lead_bits[following] | code_point >> 6 * following)};
    for (unsigned i = 1; i <= following; i++)
        bytes[i] = (uint8_t)(0x80 | (code_point >> 6 * (following - i) & 0x3f));
    text_append(text, bytes, following + 1);
}

size_t text_add_utf16(struct text *text, const uint8_t *bytes, size_t size, bool is_big_endian)
{
    size_t used = 0;
    for (; size - used >= 2; used += 2) {
        uint32_t unit = (uint32_t)bytes[used + !is_big_endian] << 8 | bytes[used + is_big_endian];
        if ((unit & 0xfc00) == 0xd800) {
            if (size - used < 4)
                break;
            const uint32_t low = (uint32_t)bytes[used + 2 + !is_big_endian] << 8 | bytes[used + 2 + is_big_endian];
            if ((low & 0xfc00) == 0xdc00) {
                unit = 0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff));
                used += 2;
            }
        }
        text_add_code_point(text, unit);
    }
    return used;
}

/* Passes one character of a NUL-ended string, or one byte if that starts none. */
static uint32_t next_code_point(const uint8_t **at)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (*at)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return REPLACEMENT_CHARACTER;
    const unsigned following = 1U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code_point = bytes[0] & (0x3fU >> following);
    for (unsigned i = 1; i <= following; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return REPLACEMENT_CHARACTER;
        code_point = code_point << 6 | (bytes[i] & 0x3f);
    }
    *at += following;
    return code_point < smallest[following] ? REPLACEMENT_CHARACTER : code_point;
}

/* C0 and C1 controls steer terminals; the separators break lines; the direction marks reorder what follows. */
static bool is_control(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) || (code_point >= 0x2066 && code_point <= 0x2069);
}

void text_add_printable(struct text *text, const char *string)
{
    const uint8_t *at = (const uint8_t *)string;
    while (*at) {
        const uint8_t *plain = at;
        while (*at >= 0x20 && *at < 0x7f)
            at++;
        text_append(text, plain, (size_t)(at - plain));
        if (*at) {
            const uint32_t code_point = next_code_point(&at);
            text_add_code_point(text, is_control(code_point) ? ' ' : code_point);
        }
    }
}

void text_truncate(struct text *text, size_t length)
{
    if (length < text->length) {
        text->length = length;
        text->bytes[length] = '\0';
    }
}

void text_consume(struct text *text, size_t length)
{
    length = MIN(length, text->length);
    if (length > 0)
        memmove(text->bytes, text->bytes + length, text->length - length);
    text_truncate(text, text->length - length);
}

void text_done(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}
