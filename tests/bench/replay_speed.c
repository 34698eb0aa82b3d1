/* Replays a capture, and then its samples again and again, now that every address in them is known. Prints the number
 * of samples, their mean frames, their mean bytes in the ring, and the nanoseconds that a warm one takes in the
 * quickest round. Usage: replay_speed CAPTURE LEAST-FRAMES MOST-FRAMES */
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/replay/replay.h"

#define ROUNDS 20

/* As the BPF program reserves them. */
static size_t bytes_in_ring(const struct sample_record *sample)
{
    static const size_t classes[] = {2, 4, 6, 12, 24, 56, 128};
    const size_t needed = sample->stack_start % RECORD_PAGE_BYTES + sample->signal_stack_size + sample->stack_size;
    size_t index = 0;
    while (index + 1 < COUNT_OF(classes) && classes[index] * RECORD_PAGE_BYTES < needed)
        index++;
    return sizeof(*sample) + (sample->has_user_stack ? classes[index] * RECORD_PAGE_BYTES : 0);
}

int main(int argc, char **argv)
{
    AUTO_TEXT struct text file = {0};
    AUTO(replay_done) struct replay replay = {0};
    if (argc != 4 || io_read_file(AT_FDCWD, argv[1], SIZE_MAX, &file) < 0 ||
        replay_feed(&replay, cursor_over(file.bytes, file.length)) < 0)
        return 1;

    ARRAY(struct cursor) chosen = {0};
    size_t frames = 0;
    size_t bytes = 0;
    for (struct cursor in = cursor_at(cursor_over(file.bytes, file.length), sizeof(CAPTURE_MAGIC)); in.left > 0;) {
        const struct cursor record = cursor_split(&in, 8 + cursor_field(in, 4, 4));
        if (cursor_field(record, 0, 4) != CAPTURE_SAMPLE || replay_feed(&replay, record) < 0)
            continue;
        const size_t depth = replay.unwinder.stack.user.frames.count + replay.unwinder.stack.kernel_depth;
        if (depth < strtoul(argv[2], NULL, 10) || depth > strtoul(argv[3], NULL, 10) || ARRAY_PUSH(&chosen, record) < 0)
            continue;
        frames += depth;
        bytes += bytes_in_ring(&replay.decoded->record);
    }

    uint64_t quickest = UINT64_MAX;
    for (unsigned round = 0; round < ROUNDS; round++) {
        const uint64_t started = clock_now();
        ARRAY_FOREACH(record, &chosen)
            (void)replay_feed(&replay, *record);
        const uint64_t took = clock_now() - started;
        quickest = MIN(quickest, took);
    }
    const double count = (double)MAX(chosen.count, 1);
    printf("%zu %.1f %.0f %.0f\n", chosen.count, (double)frames / count, (double)bytes / count,
           (double)quickest / count);
    ARRAY_DONE(&chosen);
    return 0;
}
