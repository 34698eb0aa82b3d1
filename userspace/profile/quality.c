#include "userspace/profile/quality.h"

#include <inttypes.h>

void quality_describe(const struct quality *quality, struct text *out)
{
    text_printf(out, "%" PRIu64 " lost, %" PRIu64 " truncated, %" PRIu64 " inexact, %" PRIu64 " unnamed", quality->lost,
                quality->truncated, quality->inexact, quality->unnamed);
    if (quality->dropped > 0)
        text_printf(out, ", %" PRIu64 " dropped", quality->dropped);
    if (quality->missing_bytes > 0)
        text_printf(out, ", about %.1f MB missing", (double)quality->missing_bytes / MIB);
}

bool quality_read_number(const char **at, const char *words, uint64_t *ret_number)
{
    const char *digits = string_after(*at, words);
    if (!digits || !is_digit(*digits))
        return false;
    char *end;
    *ret_number = strtoull(digits, &end, 10);
    *at = end;
    return true;
}

bool quality_parse(const char *line, struct quality *ret_quality)
{
    struct quality quality = {0};
    if (!quality_read_number(&line, "", &quality.lost) || !quality_read_number(&line, " lost, ", &quality.truncated) ||
        !quality_read_number(&line, " truncated, ", &quality.inexact) ||
        !quality_read_number(&line, " inexact, ", &quality.unnamed))
        return false;
    (void)quality_read_number(&line, " unnamed, ", &quality.dropped);
    *ret_quality = quality;
    return true;
}
