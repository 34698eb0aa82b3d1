#include "userspace/formats/json_stream.h"

#include <string.h>

void json_stream_string(const char *text, FILE *out)
{
    (void)fputc('"', out);
    for (size_t plain; text[plain = strcspn(text, "\"\\<>&")]; text += plain + 1) {
        (void)fwrite(text, 1, plain, out);
        (void)fprintf(out, "\\u%04x", (unsigned)text[plain]);
    }
    (void)fputs(text, out);
    (void)fputc('"', out);
}

/* fprintf() is too slow. */
void json_stream_next(uint64_t value, FILE *out)
{
    char digits[20];
    size_t count = 0;
    do
        digits[count++] = (char)('0' + value % 10);
    while ((value /= 10) > 0);
    (void)putc_unlocked(',', out);
    while (count > 0)
        (void)putc_unlocked(digits[--count], out);
}
