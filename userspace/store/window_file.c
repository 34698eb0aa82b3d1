#include "userspace/store/window_file.h"

#include <inttypes.h>

#include "base/clock.h"
#include "userspace/formats/pprof.h"
#include "userspace/store/window_traces.h"
#include "userspace/support/gzip.h"

/* What each takes in memory when it is decoded, beside its names. */
#define FRAME_BYTES 8U
#define SAMPLE_BYTES 700U
#define FUNCTION_BYTES 300U
#define MOMENT_BYTES 48U

struct planner {
    const struct profile *window;
    uint32_t *depths;                      /* by node */
    uint32_t *node_parts, *function_parts; /* the last part that has it, from 1 */
};

/* What a sample adds to a part, which has each function once. */
static size_t weigh(struct planner *planner, uint32_t stack, uint32_t part)
{
    const struct profile *window = planner->window;
    size_t bytes = SAMPLE_BYTES + (size_t)planner->depths[stack] * FRAME_BYTES;
    for (; stack && planner->node_parts[stack] != part; stack = stack_tree_node(&window->tree, stack).parent) {
        const uint32_t id = stack_tree_node(&window->tree, stack).frame;
        const struct profile_function *function = &window->functions.items[id];
        if (planner->function_parts[id] != part)
            bytes += FUNCTION_BYTES + strlen(profile_string(window, function->name)) +
                     strlen(profile_string(window, function->raw_name)) +
                     strlen(profile_string(window, function->module));
        planner->node_parts[stack] = planner->function_parts[id] = part;
    }
    return bytes;
}

/* Finer times would only take room. */
static void round_times(struct profile *window)
{
    const uint64_t earliest = window->start - MIN(window->start, WINDOW_MARGIN);
    ARRAY_FOREACH(moment, &window->moments) {
        moment->time = MIN(MAX(moment->time, earliest), window->end + WINDOW_MARGIN - 1);
        moment->time -= moment->time % MILLISECONDS(1);
    }
    profile_sort_moments(window);
}

int window_parts_plan(struct window_parts *parts, struct profile *window)
{
    AUTO_FREE uint32_t *depths = calloc(window->tree.nodes.count + 1, sizeof(*depths));
    AUTO_FREE uint32_t *node_parts = calloc(window->tree.nodes.count + 1, sizeof(*node_parts));
    AUTO_FREE uint32_t *function_parts = calloc(window->functions.count + 1, sizeof(*function_parts));
    AUTO_FREE uint32_t *moment_counts = calloc(window->samples.count + 1, sizeof(*moment_counts));
    if (!depths || !node_parts || !function_parts || !moment_counts)
        return -ENOMEM;
    for (uint32_t node = 1; node <= window->tree.nodes.count; node++)
        depths[node] = depths[stack_tree_node(&window->tree, node).parent] + 1;
    if (window_traces_thin(window) < 0 || profile_sort_samples(window) < 0)
        return -ENOMEM;
    round_times(window);
    ARRAY_FOREACH(moment, &window->moments)
        moment_counts[moment->sample]++;

    struct planner planner = {window, depths, node_parts, function_parts};
    size_t bytes = 0;
    for (size_t i = 0; i < window->samples.count; i++) {
        if (bytes >= WINDOW_PART_BYTES) {
            if (ARRAY_PUSH(&parts->ends, i) < 0)
                return -ENOMEM;
            bytes = 0;
        }
        bytes += weigh(&planner, window->samples.items[i].stack, (uint32_t)parts->ends.count + 1) +
                 (size_t)moment_counts[i] * MOMENT_BYTES;
    }
    return ARRAY_PUSH(&parts->ends, window->samples.count);
}

void window_parts_done(struct window_parts *parts)
{
    ARRAY_DONE(&parts->ends);
}

static int add_note(struct profile *window, struct text *note)
{
    const int result = note->failed ? -ENOMEM : profile_add_comment(window, text_string(note));
    text_clear(note);
    return result;
}

/* pprof's viewers do not show a comment that starts with `#`. Most processes are there throughout, and need none. */
static int add_notes(struct profile *window)
{
    AUTO_TEXT struct text note = {0};
    int result = profile_add_quality_comment(window);
    for (size_t i = 0; i < window->processes.entries.count && result == 0; i++) {
        const struct process_entry *process = &window->processes.entries.items[i];
        const bool is_known = process->start < window->end && process->end > window->start;
        const uint64_t start = is_known ? MAX(process->start, window->start) : window->start;
        const uint64_t end = is_known ? MIN(process->end, window->end) : window->end;
        if (start == window->start && end == window->end && process->inexact == 0 && process->unwatched == 0)
            continue;
        text_printf(&note, "# pid %" PRIu32 ": from %" PRIu64 " to %" PRIu64 " ms, %" PRIu64 " inexact", process->pid,
                    (start - window->start) / MILLISECONDS(1),
                    (end - window->start + MILLISECONDS(1) - 1) / MILLISECONDS(1), process->inexact);
        if (process->unwatched > 0)
            text_printf(&note, ", %" PRIu64 " ms unwatched", process->unwatched / MILLISECONDS(1));
        result = add_note(window, &note);
    }
    return result;
}

int window_parts_pack(const struct window_parts *parts, size_t index, struct profile *window, struct text *out)
{
    window->comments.count = 0;
    int result = index == 0 ? add_notes(window) : 0;
    AUTO_TEXT struct text note = {0};
    text_printf(&note, "part %zu of %zu", index + 1, parts->ends.count);
    if (result == 0 && parts->ends.count > 1)
        result = add_note(window, &note);

    const size_t first = index > 0 ? parts->ends.items[index - 1] : 0;
    const struct pprof_part part = {first > 0 ? window->samples.items + first : window->samples.items,
                                    parts->ends.items[index] - first, PROFILE_MAX_DEPTH, true};
    AUTO_TEXT struct text message = {0};
    if (result == 0)
        result = pprof_encode(window, &part, &message);
    return result < 0 ? result : gzip_pack(cursor_over(message.bytes, message.length), out);
}

static int take_note(struct window_notes *notes, const char *at)
{
    struct quality quality;
    uint64_t number;
    struct process_entry process = {0};
    if (quality_parse_labels(at, &notes->quality))
        return 0;
    if (quality_parse(at, &quality)) {
        notes->has_quality = true;
        notes->quality.lost += quality.lost;
        notes->quality.dropped += quality.dropped;
    } else if (quality_read_number(&at, "part ", &number)) {
        (void)quality_read_number(&at, " of ", &notes->part_count);
    } else if (quality_read_number(&at, "# pid ", &number) && quality_read_number(&at, ": from ", &process.start) &&
               quality_read_number(&at, " to ", &process.end) && quality_read_number(&at, " ms, ", &process.inexact)) {
        (void)quality_read_number(&at, " inexact, ", &process.unwatched);
        return process_table_add(&notes->processes,
                                 (struct process_entry){(uint32_t)number, MILLISECONDS(process.start),
                                                        MILLISECONDS(process.end), process.inexact,
                                                        MILLISECONDS(process.unwatched)});
    }
    return 0;
}

int window_notes_take(struct window_notes *notes, struct profile *profile)
{
    ARRAY_FOREACH(comment, &profile->comments)
        if (take_note(notes, profile_string(profile, *comment)) < 0)
            return -ENOMEM;
    profile->comments.count = 0;
    return 0;
}

void window_notes_narrow(const struct window_notes *notes, uint32_t pid, uint64_t *start, uint64_t *end)
{
    const struct process_entry *process = process_table_find(&notes->processes, pid);
    if (process && process->start < process->end && process->end <= *end - *start) {
        *end = *start + process->end;
        *start += process->start;
    }
}

void window_notes_done(struct window_notes *notes)
{
    process_table_done(&notes->processes);
    *notes = (struct window_notes){0};
}
