/* A growing string. A zeroed text is empty. If memory runs out it stops growing and sets `failed`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

struct text {
    char *bytes; /* NUL-ended, or NULL */
    size_t length;
    size_t capacity;
    bool failed;
};

#define AUTO_TEXT AUTO(text_done)

void text_append(struct text *text, const void *bytes, size_t length);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
void text_add_code_point(struct text *text, uint32_t code_point);
/* Appends UTF-16, and gives how many bytes it took: all but a character that is not whole yet. */
size_t text_add_utf16(struct text *text, const uint8_t *bytes, size_t size, bool is_big_endian);
/* Appends a string that came from outside: a control character becomes a space, and invalid UTF-8 becomes U+FFFD. */
void text_add_printable(struct text *text, const char *string);
void text_truncate(struct text *text, size_t length);
/* Drops the first `length` bytes. */
void text_consume(struct text *text, size_t length);
void text_done(struct text *text);

/* For a function that may not print: appends why it fails to `why`, and gives `result`, in a return statement. */
#define EXPLAIN(why, result, ...) (text_printf(why, __VA_ARGS__), (result))

static inline void text_add(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

static inline void text_add_char(struct text *text, char character)
{
    text_append(text, &character, 1);
}

/* Appends a number of up to eight bytes, little-endian. */
static inline void text_add_uint(struct text *text, uint64_t value, size_t size)
{
    text_append(text, &value, size);
}

static inline void text_clear(struct text *text)
{
    text_truncate(text, 0);
}

static inline const char *text_string(const struct text *text)
{
    return text->bytes ? text->bytes : "";
}

/* What follows `prefix` in `string`, or NULL. */
static inline const char *string_after(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0 ? string + strlen(prefix) : NULL;
}

static inline bool string_ends_with(const char *string, const char *suffix)
{
    return strlen(string) >= strlen(suffix) && strcmp(string + strlen(string) - strlen(suffix), suffix) == 0;
}

static inline const char *path_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The same for a path that a compiler has written, which may have run on Windows. */
static inline const char *source_path_file_name(const char *path)
{
    const char *backslash = strrchr(path, '\\');
    return path_file_name(backslash ? backslash + 1 : path);
}

static inline bool is_digit(int character)
{
    return character >= '0' && character <= '9';
}
