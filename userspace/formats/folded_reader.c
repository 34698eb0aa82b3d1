#include "userspace/formats/folded_reader.h"

#include "userspace/profile/category.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static int refuse(struct folded_reader *reader, int error, const char *problem)
{
    reader->problem = problem;
    return error;
}

static void note_doubt(struct folded_reader *reader, const char *doubt)
{
    if (reader->doubt)
        return;
    reader->doubt = doubt;
    reader->doubt_line_number = reader->line_number;
}

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static int find_function(struct folded_reader *reader, const char *text, size_t length, uint32_t *ret_id)
{
    const struct profile *profile = reader->profile;
    uint64_t key = hash_bytes(text, length, 0);
    for (uint64_t found; (found = hash_map_number(&reader->function_by_hash, key)); key++) {
        const struct profile_function *function = &profile->functions.items[found - 1];
        const char *known = profile_string(profile, function->raw_name ? function->raw_name : function->name);
        if (strncmp(known, text, length) == 0 && !known[length]) {
            *ret_id = (uint32_t)found - 1;
            return 0;
        }
    }
    frame_name_clear(&reader->name);
    text_append(&reader->name.display, text, length);
    category_guess_kind(&reader->name);
    const int result = profile_add_function(reader->profile, &reader->name, ret_id);
    return result < 0 ? result : hash_map_set_number(&reader->function_by_hash, key, *ret_id + 1);
}

/* Keeps the steps of the last line whose frames this one has too, and gives where the rest of it starts. */
static size_t keep_shared_steps(struct folded_reader *reader, const char *stack, size_t length)
{
    size_t start = 0;
    size_t kept = 0;
    for (; kept < reader->last_steps.count; kept++) {
        const size_t end = reader->last_steps.items[kept].end;
        if (end > length || (end < length && stack[end] != ';') ||
            memcmp(stack + start, reader->last_stack.bytes + start, end - start) != 0)
            break;
        start = end + 1;
    }
    reader->last_steps.count = kept;
    return start;
}

static int read_stack(struct folded_reader *reader, const char *stack, size_t length, uint32_t *ret_node)
{
    size_t start = keep_shared_steps(reader, stack, length);
    uint32_t node = reader->last_steps.count > 0 ? reader->last_steps.items[reader->last_steps.count - 1].node : 0;
    while (start < length) {
        const char *semicolon = memchr(stack + start, ';', length - start);
        const size_t end = semicolon ? (size_t)(semicolon - stack) : length;
        uint32_t function;
        if (reader->last_steps.count == PROFILE_MAX_DEPTH)
            return refuse(reader, -EFBIG, "the stack has more than 65,536 frames");
        if (find_function(reader, stack + start, MIN(end - start, PROFILE_MAX_NAME_BYTES), &function) < 0 ||
            stack_tree_descend(&reader->profile->tree, &node, function) < 0 ||
            ARRAY_PUSH(&reader->last_steps, (struct folded_step){(uint32_t)end, node}) < 0)
            return -ENOMEM;
        start = end + 1;
    }
    if (reader->profile->tree.nodes.count > PROFILE_MAX_NODES)
        return refuse(reader, -EFBIG, "the stacks have more than 100 million distinct frames");
    text_clear(&reader->last_stack);
    text_append(&reader->last_stack, stack, length);
    *ret_node = node;
    return reader->last_stack.failed ? -ENOMEM : 0;
}

/* 1.5 is 15 with one decimal. A value that is too large is UINT64_MAX. */
struct count {
    uint64_t value;
    unsigned decimals;
};

static uint64_t append_digit(uint64_t value, char digit)
{
    return value <= PROFILE_MAX_TOTAL / 10 ? value * 10 + (uint64_t)(digit - '0') : UINT64_MAX;
}

static struct count read_count(const char *digits, const char *point, const char *end)
{
    struct count count = {0};
    for (; digits < point; digits++)
        count.value = append_digit(count.value, *digits);
    while (end > point && end[-1] == '0') /* some tools write 12 as 12.0 */
        end--;
    for (; ++digits < end && count.decimals < FOLDED_MAX_DECIMALS; count.decimals++)
        count.value = append_digit(count.value, *digits);
    count.value += digits < end && *digits >= '5' && count.value < UINT64_MAX;
    for (; count.decimals > 0 && count.value % 10 == 0; count.decimals--)
        count.value /= 10;
    return count;
}

static size_t skip_digits_back(const char *line, size_t end)
{
    while (end > 0 && is_digit(line[end - 1]))
        end--;
    return end;
}

/* Takes a number, and the blanks before it, off the end of a line. */
static bool take_count(const char *line, size_t *length, struct count *ret_count)
{
    const size_t last_digits = skip_digits_back(line, *length);
    const size_t point = last_digits > 0 && line[last_digits - 1] == '.' ? last_digits - 1 : *length;
    const size_t start = skip_digits_back(line, point);
    if (last_digits == *length || start == point || start == 0 || !is_blank(line[start - 1]))
        return false;
    *ret_count = read_count(line + start, line + point, line + *length);
    for (*length = start; *length > 0 && is_blank(line[*length - 1]);)
        --*length;
    return true;
}

/* Counts are whole numbers, so all of a file's are multiplied as much as its longest fraction needs. */
static int add_to_total(struct folded_reader *reader, struct count *count)
{
    struct profile *profile = reader->profile;
    for (unsigned decimals = profile->decimals; decimals < count->decimals; decimals++)
        reader->total = append_digit(reader->total, '0');
    for (; count->decimals < profile->decimals; count->decimals++)
        count->value = append_digit(count->value, '0');
    AUTO_TEXT struct text ignored = {0}; /* the counts are bare, so only their sum can be at fault */
    if (profile_raise_decimals(profile, count->decimals, &ignored) < 0 ||
        count->value > PROFILE_MAX_TOTAL - reader->total)
        return refuse(reader, -EFBIG, "the counts add up to more than 63 bits hold");
    reader->total += count->value;
    return 0;
}

static int read_line(struct folded_reader *reader, struct cursor in)
{
    if (++reader->line_number > FOLDED_MAX_LINES)
        return refuse(reader, -EFBIG, "the file has more than 20 million lines");
    (void)cursor_accept(&in, BYTE_ORDER_MARK, 3); /* on any line, as files may have been joined */
    while (in.left > 0 && is_blank((char)in.at[0]))
        cursor_skip(&in, 1);
    const char *line = (const char *)in.at;
    size_t length = in.left;
    while (length > 0 && is_blank(line[length - 1]))
        length--;
    if (length == 0 || (line[0] == '#' && (length == 1 || is_blank(line[1]))))
        return 0;

    struct count count;
    if (memchr(line, '\0', length))
        return refuse(reader, -EBADMSG, "this is neither folded text nor pprof");
    if (!take_count(line, &length, &count)) {
        if (line[0] != '#')
            return refuse(reader, -EBADMSG,
                          "it does not end in a space and a whole number, as `main;work 12` does, or one such as 1.5");
        if (memchr(line, ';', length))
            note_doubt(reader, "it starts with # and has no count, so it is read as a comment");
        return 0;
    }
    if (line[0] == '#' && !memchr(line, ';', length))
        note_doubt(reader, "it ends in a count, so it is read as a stack: put a space behind the # of a comment");
    reader->profile->event = EVENT_UNKNOWN;
    if (add_to_total(reader, &count) < 0)
        return -EFBIG;
    struct profile_sample sample = {.count = count.value};

    size_t rest = length;
    if (take_count(line, &rest, &count)) {
        reader->two_count_lines++;
        note_doubt(reader, "it ends in two numbers: the last is read as the count, and the other as part of the name");
    }
    reader->heap_lines += cursor_accept(&in, "[root] ", strlen("[root] "));
    if (reader->stack_count++ == 0 && profile_add_labels(reader->profile, NULL, 0, &reader->labels) < 0)
        return -ENOMEM;
    sample.labels = reader->labels;
    const int result = read_stack(reader, line, length, &sample.stack);
    return result < 0 || sample.count == 0 ? result : profile_add_sample(reader->profile, sample);
}

static int add_to_line(struct folded_reader *reader, struct cursor piece, bool is_end)
{
    struct text *partial = &reader->partial_line;
    if (partial->length + piece.left > FOLDED_MAX_LINE_BYTES) {
        reader->line_number++;
        return refuse(reader, -EFBIG, "the line is longer than 16 MB");
    }
    if (is_end && partial->length == 0)
        return read_line(reader, piece);
    text_append(partial, piece.at, piece.left);
    if (partial->failed || !is_end)
        return partial->failed ? -ENOMEM : 0;
    const int result = read_line(reader, cursor_over(partial->bytes, partial->length));
    text_clear(partial);
    return result;
}

/* The distance to the next such byte, or to the end. */
static size_t distance_to(struct cursor in, int byte)
{
    const uint8_t *found = memchr(in.at, byte, in.left);
    return found ? (size_t)(found - in.at) : in.left;
}

static int feed_utf8(struct folded_reader *reader, struct cursor in)
{
    int result = 0;
    for (const uint8_t *line_feed = NULL; in.left > 0 && result == 0;) {
        if (!line_feed || line_feed < in.at)
            line_feed = in.at + distance_to(in, '\n');
        const size_t length = distance_to(cursor_over(in.at, (size_t)(line_feed - in.at)), '\r');
        const bool is_end = length < in.left;
        const struct cursor piece = cursor_split(&in, length);
        const uint8_t end = is_end ? cursor_u8(&in) : 0;
        if (!reader->is_after_carriage_return || length > 0 || end != '\n')
            result = add_to_line(reader, piece, is_end);
        reader->is_after_carriage_return = end == '\r';
    }
    return result;
}

static enum folded_encoding find_encoding(const uint8_t *start)
{
    if ((start[0] == 0xff && start[1] == 0xfe) || (start[0] && !start[1]))
        return FOLDED_UTF16_LITTLE;
    return (start[0] == 0xfe && start[1] == 0xff) || (!start[0] && start[1]) ? FOLDED_UTF16_BIG : FOLDED_UTF8;
}

static int feed_undecoded(struct folded_reader *reader)
{
    struct text *undecoded = &reader->undecoded;
    const struct cursor in = cursor_over(undecoded->bytes, undecoded->length);
    if (reader->encoding == FOLDED_UTF8) {
        const int result = feed_utf8(reader, in);
        text_clear(undecoded);
        return result;
    }
    AUTO_TEXT struct text utf8 = {0};
    text_consume(undecoded, text_add_utf16(&utf8, in.at, in.left, reader->encoding == FOLDED_UTF16_BIG));
    return utf8.failed ? -ENOMEM : feed_utf8(reader, cursor_over(utf8.bytes, utf8.length));
}

int folded_reader_feed(struct folded_reader *reader, struct cursor bytes)
{
    reader->byte_count += bytes.left;
    if (reader->byte_count > FOLDED_MAX_BYTES) {
        reader->line_number = 0;
        return refuse(reader, -EFBIG, "it is larger than 2 GB once unpacked");
    }
    if (reader->encoding == FOLDED_UTF8)
        return feed_utf8(reader, bytes);
    text_append(&reader->undecoded, bytes.at, bytes.left);
    if (reader->undecoded.failed || reader->undecoded.length < 2)
        return reader->undecoded.failed ? -ENOMEM : 0;
    if (reader->encoding == FOLDED_UNDECIDED)
        reader->encoding = find_encoding((const uint8_t *)reader->undecoded.bytes);
    return feed_undecoded(reader);
}

int folded_reader_finish(struct folded_reader *reader)
{
    if (reader->encoding != FOLDED_UNDECIDED && reader->undecoded.length > 0) {
        reader->line_number++;
        return refuse(reader, -EBADMSG, "it ends in the middle of a UTF-16 character");
    }
    reader->encoding = FOLDED_UTF8;
    int result = feed_undecoded(reader);
    if (result == 0)
        result = add_to_line(reader, cursor_over("", 0), true);
    if (result < 0)
        return result;
    reader->line_number = 0;
    if (reader->stack_count > 1 && reader->two_count_lines == reader->stack_count)
        return refuse(reader, -EBADMSG, "every line has two counts, as in a difference: give the two profiles instead");

    const bool is_heap =
        reader->stack_count > 0 && reader->heap_lines == reader->stack_count && reader->profile->decimals == 0;
    reader->profile->event = is_heap ? EVENT_HEAP : EVENT_UNKNOWN;
    for (size_t i = 0; is_heap && i < reader->profile->samples.count; i++) {
        struct profile_sample *sample = &reader->profile->samples.items[i];
        *sample = (struct profile_sample){sample->labels, sample->stack, .amount = sample->count};
    }
    return 0;
}

void folded_reader_done(struct folded_reader *reader)
{
    text_done(&reader->undecoded);
    text_done(&reader->partial_line);
    text_done(&reader->last_stack);
    ARRAY_DONE(&reader->last_steps);
    hash_map_done(&reader->function_by_hash);
    frame_name_done(&reader->name);
}
