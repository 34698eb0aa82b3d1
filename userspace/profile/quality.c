#include "userspace/profile/quality.h"

#include <inttypes.h>

#define LABELS_LEFT_OUT "left out, as there were too many values: the endpoint of "

void quality_describe(const struct quality *quality, struct text *out)
{
    text_printf(out, "%" PRIu64 " lost, %" PRIu64 " truncated, %" PRIu64 " inexact, %" PRIu64 " unnamed", quality->lost,
                quality->truncated, quality->inexact, quality->unnamed);
    if (quality->dropped > 0)
        text_printf(out, ", %" PRIu64 " dropped", quality->dropped);
    if (quality->missing_bytes > 0)
        text_printf(out, ", about %.1f MB missing", (double)quality->missing_bytes / MIB);
}

void quality_describe_labels(const struct quality *quality, struct text *out)
{
    if (quality->without_endpoint > 0 || quality->without_trace > 0)
        text_printf(out, LABELS_LEFT_OUT "%" PRIu64 " samples, and the trace or span of %" PRIu64,
                    quality->without_endpoint, quality->without_trace);
}

bool quality_parse_labels(const char *line, struct quality *quality)
{
    uint64_t endpoints;
    uint64_t traces;
    if (!quality_read_number(&line, LABELS_LEFT_OUT, &endpoints) ||
        !quality_read_number(&line, " samples, and the trace or span of ", &traces))
        return false;
    quality->without_endpoint += endpoints;
    quality->without_trace += traces;
    return true;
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
