#include "userspace/cmd/input_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/io.h"
#include "userspace/formats/folded_reader.h"
#include "userspace/formats/nettrace_reader.h"
#include "userspace/formats/pprof.h"
#include "userspace/replay/replay.h"
#include "userspace/support/message.h"

#define CHUNK_BYTES (256 * KIB)

/* zlib passes a file that is not compressed through as it is. */
struct input {
    const char *name;
    gzFile file;
    uint8_t *buffer;
    struct cursor chunk; /* empty at the end */
};

static void input_done(struct input *input)
{
    if (input->file)
        (void)gzclose(input->file);
    free(input->buffer);
}

static int advance(struct input *input)
{
    const int count = gzread(input->file, input->buffer, CHUNK_BYTES);
    const int read_error = errno;
    int error;
    (void)gzerror(input->file, &error);
    if (error == Z_ERRNO)
        return FAIL(-read_error, "cannot read %s: %s", input->name, strerror(read_error));
    if (count < 0 || error != Z_OK)
        return FAIL(-EBADMSG, "cannot unpack %s: it is damaged or cut short", input->name);
    input->chunk = cursor_over(input->buffer, (size_t)count);
    return 0;
}

/* Moves the profile into the bundle. */
static void put_only_profile(struct bundle *bundle, struct profile *profile)
{
    bundle->kinds = EVENT_BIT(profile->event);
    bundle->profiles[profile->event] = *profile;
    *profile = (struct profile){0};
}

static int read_folded(struct input *input, struct bundle *bundle)
{
    AUTO(profile_done) struct profile profile = {0};
    AUTO(folded_reader_done) struct folded_reader reader = {.profile = &profile};
    int result = 0;
    while (input->chunk.left > 0 && (result = folded_reader_feed(&reader, input->chunk)) == 0)
        if (advance(input) < 0)
            return -EIO;
    if (result == 0)
        result = folded_reader_finish(&reader);
    if (result == 0 && reader.doubt)
        warning("%s, line %" PRIu64 ": %s", input->name, reader.doubt_line_number, reader.doubt);
    if (result == 0) {
        put_only_profile(bundle, &profile);
        return 0;
    }
    if (reader.problem && reader.line_number > 0)
        return FAIL(result, "%s, line %" PRIu64 ": %s", input->name, reader.line_number, reader.problem);
    return FAIL(result, "%s: %s", input->name, reader.problem ? reader.problem : strerror(-result));
}

static int read_pprof(struct input *input, struct bundle *bundle)
{
    AUTO_TEXT struct text whole = {0};
    while (input->chunk.left > 0 && whole.length <= PPROF_MAX_BYTES) {
        text_append(&whole, input->chunk.at, input->chunk.left);
        if (advance(input) < 0)
            return -EIO;
    }
    if (whole.failed)
        return FAIL(-ENOMEM, "%s: out of memory", input->name);
    AUTO_TEXT struct text why = {0};
    const int result = pprof_read(cursor_over(whole.bytes, whole.length), bundle, &why);
    if (result == -EBADMSG)
        return FAIL(result, "%s is neither folded text nor a whole pprof file", input->name);
    return result < 0 ? FAIL(result, "%s: %s", input->name, text_string(&why)) : 0;
}

static int read_capture(struct input *input, struct bundle *bundle)
{
    AUTO(replay_done) struct replay replay = {0};
    int result = 0;
    while (input->chunk.left > 0 && (result = replay_feed(&replay, input->chunk)) == 0 && advance(input) == 0)
        continue;
    if (result == -ENOTSUP)
        return FAIL(result, "cannot read the capture %s: %s", input->name, replay.problem);
    if (result == -ENOMEM || replay_collect(&replay, bundle) < 0)
        return FAIL(-EBADMSG, "%s: %s", input->name,
                    replay.has_started ? "out of memory" : "the capture has no whole start");
    const char *flaw = result == -EFBIG ? "passes the limit of 2 GB of memory and files" : "is damaged";
    if (result < 0 || !replay.has_ended)
        warning("%s %s: the %" PRIu64 " samples before that are used", input->name, result < 0 ? flaw : "is cut short",
                replay_sample_count(&replay));
    return 0;
}

static int read_trace(struct input *input, struct bundle *bundle)
{
    AUTO(nettrace_reader_done) struct nettrace_reader reader = {0};
    int result = 0;
    while (input->chunk.left > 0 && (result = nettrace_reader_feed(&reader, input->chunk)) == 0)
        if (advance(input) < 0)
            return -EIO;
    if (result == 0 && !reader.parser.has_ended)
        warning("%s is cut short, so the names at its end may be missing: let dotnet-trace finish", input->name);
    if (result == 0)
        result = nettrace_reader_finish(&reader, bundle);
    if (result == -ENODATA)
        return FAIL(result, "%s has no samples, allocations or exceptions: collect with dotnet-trace's default profile",
                    input->name);
    if (result == -ENOTSUP)
        return FAIL(result,
                    "%s is a trace of another version, or of a 32-bit process: dnprof reads those of "
                    "`dotnet-trace collect`",
                    input->name);
    if (result == -EFBIG)
        return FAIL(result, "%s is too large: a trace may have 50 million samples, and 4 million methods", input->name);
    return result < 0
               ? FAIL(result, "%s: %s", input->name, result == -ENOMEM ? "out of memory" : "the trace is damaged")
               : 0;
}

/* Every pprof message has fields whose tags and lengths are the lowest control characters. Text has none of those, but
 * for UTF-16, which a mark or its zero bytes give away. */
static bool is_binary(struct cursor start)
{
    const uint64_t first = cursor_field(start, 0, 2);
    if (first == 0xfeff || first == 0xfffe || (start.left >= 4 && !start.at[1] && !start.at[3]) ||
        (start.left >= 4 && !start.at[0] && !start.at[2]))
        return false;
    for (size_t i = 0; i < MIN(start.left, 4 * KIB); i++)
        if (start.at[i] < '\t')
            return true;
    return false;
}

/* The formats that came before pprof's protobuf. Some of their lines would pass for folded text. */
static bool is_legacy_pprof(struct cursor start)
{
    static const char *const headers[] = {"heap profile:",
                                          "heap_v2/",
                                          "goroutine profile: total",
                                          "threadcreate profile: total",
                                          "--- contention",
                                          "--- mutex:",
                                          "--- threadz",
                                          "--- heapz",
                                          "--- growthz",
                                          "--- symbol\n"};
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (cursor_accept(&start, headers[i], strlen(headers[i])))
            return true;
    /* A CPU profile of gperftools starts with the words 0, 3 and 0, of either size and byte order. */
    for (size_t size = 4; size <= 8 && start.left >= 3 * size; size += 4) {
        const uint64_t second = cursor_field(start, size, size);
        if (!cursor_field(start, 0, size) && !cursor_field(start, 2 * size, size) &&
            (second == 3 || second == (uint64_t)3 << 8 * (size - 1)))
            return true;
    }
    return false;
}

const char *input_file_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

void input_file_add_kinds(unsigned kinds, struct text *out)
{
    EVENT_FOREACH(kind, kinds)
        text_printf(out, "%s%s", kinds & (EVENT_BIT(kind) - 1) ? "," : "",
                    kind == EVENT_UNKNOWN ? "counts of no known kind" : event_kinds[kind].name);
}

static int read_any(const char *path, struct bundle *bundle)
{
    AUTO(input_done) struct input input = {.name = input_file_name(path), .buffer = malloc(CHUNK_BYTES)};
    AUTO_CLOSE int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : io_open(AT_FDCWD, path, O_RDONLY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return FAIL(-ENOENT, "cannot open %s: %s", input.name, strerror(errno));
    input.file = input.buffer ? gzdopen(fd, "r") : NULL;
    if (!input.file)
        return FAIL(-ENOMEM, "out of memory");
    (void)take_fd(&fd);
    (void)gzbuffer(input.file, CHUNK_BYTES / 4);

    const int result = advance(&input);
    if (replay_recognises(input.chunk))
        return read_capture(&input, bundle);
    if (result < 0)
        return result;
    if (nettrace_reader_recognises(input.chunk))
        return read_trace(&input, bundle);
    if ((uint64_t)status.st_size > FOLDED_MAX_BYTES)
        return FAIL(-EFBIG, "%s: it is larger than 2 GB", input.name);
    if (is_legacy_pprof(input.chunk))
        return FAIL(-ENOTSUP, "%s is in a legacy pprof format: convert it with `go tool pprof -proto`", input.name);
    return is_binary(input.chunk) ? read_pprof(&input, bundle) : read_folded(&input, bundle);
}

int input_file_align(struct profile *one, struct profile *other)
{
    AUTO_TEXT struct text why = {0};
    int result = profile_raise_decimals(one, other->decimals, &why);
    if (result == 0)
        result = profile_raise_decimals(other, one->decimals, &why);
    return result < 0 ? FAIL(result, "%s", text_string(&why)) : 0;
}

void input_file_tell_decimals(struct profile *profile)
{
    if (profile->decimals == 0)
        return;
    AUTO_TEXT struct text note = {0};
    text_printf(&note, "there are counts with fractions, so all counts are multiplied by 1%0*d", (int)profile->decimals,
                0);
    message("%s", text_string(&note));
    (void)profile_add_comment(profile, text_string(&note));
}

static int choose_kinds(const char *path, unsigned kinds, struct bundle *bundle)
{
    if (kinds & ~bundle->kinds) {
        AUTO_TEXT struct text missing = {0};
        AUTO_TEXT struct text present = {0};
        input_file_add_kinds(kinds & ~bundle->kinds, &missing);
        input_file_add_kinds(bundle->kinds, &present);
        return FAIL(-ENODATA, "%s has no %s profile, only %s: change or drop --event", input_file_name(path),
                    text_string(&missing), text_string(&present));
    }
    EVENT_FOREACH(kind, ~kinds)
        profile_done(&bundle->profiles[kind]);
    bundle->kinds = kinds;
    return 0;
}

/* Folded output would not show the comments that say so. */
static void warn_of_losses(const char *path, const struct profile *profile, bool names_kind)
{
    ARRAY_FOREACH(id, &profile->comments) {
        const char *comment = profile_string(profile, *id);
        struct quality quality;
        if (quality_parse(comment, &quality) && (quality.lost > 0 || quality.dropped > 0))
            warning("%s lacks samples%s%s: %s", input_file_name(path), names_kind ? " of " : "",
                    names_kind ? event_kinds[profile->event].name : "", comment);
    }
}

int input_file_read(const char *path, unsigned kinds, struct bundle *bundle)
{
    int result = read_any(path, bundle);
    if (result == 0 && kinds)
        result = choose_kinds(path, kinds, bundle);
    if (result < 0)
        return result;
    EVENT_FOREACH(kind, bundle->kinds)
        warn_of_losses(path, &bundle->profiles[kind], bundle_has_several(bundle));
    return 0;
}
