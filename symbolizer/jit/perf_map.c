#include "symbolizer/jit/perf_map.h"

#include <errno.h>

#include "base/text.h"

enum head_match {
    HEAD_ABSENT,
    HEAD_FOUND,
    HEAD_UNDECIDED, /* the bytes end too soon to tell */
};

static int hex_digit(uint8_t character)
{
    const uint8_t lower = character | 0x20;
    if (is_digit(character))
        return character - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* One to sixteen digits and a space. */
static enum head_match read_number(struct cursor *in, uint64_t *ret_value, size_t *ret_digits)
{
    uint64_t value = 0;
    for (size_t digits = 0; digits <= 16; digits++) {
        const uint8_t character = cursor_u8(in);
        if (in->failed)
            return HEAD_UNDECIDED;
        if (character == ' ' && digits > 0) {
            *ret_value = value;
            *ret_digits = digits;
            return HEAD_FOUND;
        }
        if (hex_digit(character) < 0)
            break;
        value = value << 4 | (uint64_t)hex_digit(character);
    }
    return HEAD_ABSENT;
}

/* `ADDRESS SIZE `, in `*style` if that is known. On success `in` is at the name. */
static enum head_match read_head(struct cursor *in, enum perf_map_style *style, struct perf_map_entry *ret_entry)
{
    struct cursor next = *in;
    const bool has_prefix = cursor_accept(&next, "0x", 2);
    size_t digits;
    enum head_match match = read_number(&next, &ret_entry->start, &digits);
    if (match != HEAD_FOUND)
        return match;

    enum perf_map_style seen = digits == 16 ? PERF_MAP_STYLE_PADDED : PERF_MAP_STYLE_PLAIN;
    if (has_prefix)
        seen = PERF_MAP_STYLE_PREFIXED;
    if (*style != PERF_MAP_STYLE_UNKNOWN && *style != seen)
        return HEAD_ABSENT;

    (void)cursor_accept(&next, "0x", 2);
    match = read_number(&next, &ret_entry->size, &digits);
    if (match == HEAD_FOUND) {
        *style = seen;
        *in = next;
    }
    return match;
}

static enum head_match match_head(struct cursor in, enum perf_map_style style)
{
    struct perf_map_entry unused;
    return read_head(&in, &style, &unused);
}

/* Only .NET glues entries, and only its two styles are distinct enough to be found inside a line. */
static enum head_match match_glued_head(struct cursor in, enum perf_map_style style)
{
    if (cursor_field(in, 0, 1) != '0' || style == PERF_MAP_STYLE_PLAIN)
        return HEAD_ABSENT;
    return match_head(in, style == PERF_MAP_STYLE_UNKNOWN ? PERF_MAP_STYLE_PREFIXED : style);
}

/* Whether a name is a .NET method's that has not come to its `)` or `)[Tier]` yet. */
static bool is_unfinished_method(const uint8_t *name, size_t length)
{
    if (!memmem(name, length, "::", 2))
        return false;
    const uint8_t *tier = name[length - 1] == ']' ? memrchr(name, '[', length) : NULL;
    const uint8_t *end = tier ? tier : name + length;
    return end == name || end[-1] != ')';
}

/* Passes over everything up to the next head. False if the bytes end first. */
static bool skip_to_head(struct perf_map_parser *parser, struct cursor *in)
{
    for (; in->left > 0; cursor_skip(in, 1)) {
        const enum head_match match =
            parser->is_inside_line ? match_glued_head(*in, parser->style) : match_head(*in, parser->style);
        if (match != HEAD_ABSENT)
            return match == HEAD_FOUND;
        parser->is_inside_line = in->at[0] != '\n' && in->at[0] != '\0';
    }
    return false;
}

/* The length of the name at `in`, or -EAGAIN. */
static ssize_t measure_name(struct cursor in, enum perf_map_style style, bool is_final)
{
    bool may_be_cut = false;
    for (size_t length = 0; length < in.left; length++) {
        const uint8_t character = in.at[length];
        enum head_match end = HEAD_ABSENT;
        if (character == '\0')
            end = HEAD_FOUND;
        else if (character == '\n')
            end = is_unfinished_method(in.at, length) ? match_head(cursor_at(in, length + 1), style) : HEAD_FOUND;
        else if (may_be_cut)
            end = match_glued_head(cursor_at(in, length), style);
        may_be_cut |= character >= 0x80;

        if (end == HEAD_FOUND || (end == HEAD_UNDECIDED && is_final && character == '\n'))
            return (ssize_t)length;
        if (end == HEAD_UNDECIDED && !is_final)
            return -EAGAIN;
    }
    return is_final ? (ssize_t)in.left : -EAGAIN;
}

int perf_map_next(struct perf_map_parser *parser, struct cursor *in, bool is_final, struct perf_map_entry *ret_entry)
{
    if (!skip_to_head(parser, in))
        return -EAGAIN;

    struct cursor next = *in;
    struct perf_map_entry entry;
    (void)read_head(&next, &parser->style, &entry);
    const ssize_t length = measure_name(next, parser->style, is_final);
    if (length < 0)
        return (int)length;
    entry.name = cursor_split(&next, (size_t)length);
    parser->is_inside_line = true;
    *in = next;
    *ret_entry = entry;
    return 0;
}
