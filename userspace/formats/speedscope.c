#include "userspace/formats/speedscope.h"

#include <inttypes.h>

#include "userspace/formats/json_stream.h"
#include "userspace/formats/tracks.h"

struct player {
    const struct profile *shown;
    size_t first_frame; /* of this profile, among those of the file */
    uint32_t node;      /* whose frames are open */
    uint64_t at;
    bool has_events;
    ARRAY(uint32_t) entered;
    FILE *out;
};

static void write_event(struct player *player, char type, uint32_t node)
{
    (void)fprintf(player->out, "%s{\"type\":\"%c\",\"frame\":%zu,\"at\":%" PRIu64 "}", player->has_events ? "," : "",
                  type, player->first_frame + stack_tree_node(&player->shown->tree, node).frame, player->at);
    player->has_events = true;
}

/* A node is greater than its parent, so the greater of two is never their common caller. */
static int move_to(struct player *player, uint32_t stack)
{
    const struct stack_tree *tree = &player->shown->tree;
    player->entered.count = 0;
    for (uint32_t node = stack; node != player->node;) {
        if (node < player->node) {
            write_event(player, 'C', player->node);
            player->node = stack_tree_node(tree, player->node).parent;
            continue;
        }
        if (ARRAY_PUSH(&player->entered, node) < 0)
            return -ENOMEM;
        node = stack_tree_node(tree, node).parent;
    }
    while (player->entered.count > 0)
        write_event(player, 'O', player->entered.items[--player->entered.count]);
    player->node = stack;
    return 0;
}

static const char *unit_of(const struct profile *shown)
{
    if (shown->period || event_kinds[shown->event].unit == UNIT_NANOSECONDS)
        return "nanoseconds";
    return profile_is_in_bytes(shown) ? "bytes" : "none";
}

/* Each sample is exactly as wide as its weight. Where the unit is time, it starts when it was taken, or as soon after
 * that as the one before has ended. */
static int write_thread(struct player *player, const struct track_sample *sample, const struct track_sample *end)
{
    const uint64_t period = player->shown->period;
    const bool is_in_time = strcmp(unit_of(player->shown), "nanoseconds") == 0;
    int result = 0;
    player->at = 0;
    player->has_events = false;
    (void)fprintf(player->out, ",\"type\":\"evented\",\"unit\":\"%s\",\"startValue\":0,\"events\":[",
                  unit_of(player->shown));
    for (; sample < end && result == 0; sample++) {
        if (is_in_time && sample->time > player->at + period) {
            result = move_to(player, 0);
            player->at = sample->time;
        }
        if (result == 0)
            result = move_to(player, sample->stack);
        player->at += sample->weight * (period && !profile_is_in_amounts(player->shown) ? period : 1);
    }
    if (result == 0)
        result = move_to(player, 0);
    (void)fprintf(player->out, "],\"endValue\":%" PRIu64 "}", player->at);
    return result;
}

static int write_threads(struct player *player, bool names_kind, bool *has_threads)
{
    AUTO(tracks_done) struct tracks tracks = {0};
    int result = tracks_init(&tracks, player->shown);
    for (size_t first = 0, end; first < tracks.samples.count && result == 0; first = end) {
        AUTO_TEXT struct text name = {0};
        end = tracks_end_of(&tracks, first);
        tracks_add_name(player->shown, tracks.samples.items[first].labels, names_kind, &name);
        (void)fputs(*has_threads ? ",\n{\"name\":" : "{\"name\":", player->out);
        json_stream_string(text_string(&name), player->out);
        result = write_thread(player, tracks.samples.items + first, tracks.samples.items + end);
        *has_threads = true;
    }
    return result;
}

int speedscope_write_members(const struct exhibit *exhibits, size_t count, FILE *out)
{
    (void)fputs("\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\"exporter\":\"dnprof\",\n"
                "\"shared\":{\"frames\":[",
                out);
    size_t frame_count = 0;
    for (size_t i = 0; i < count; i++) {
        ARRAY_FOREACH(function, &exhibits[i].stacks->functions) {
            (void)fputs(frame_count++ > 0 ? ",{\"name\":" : "{\"name\":", out);
            json_stream_string(profile_string(exhibits[i].stacks, function->name), out);
            (void)fputc('}', out);
        }
    }
    (void)fputs("]},\n\"profiles\":[", out);
    struct player player = {.out = out};
    bool has_threads = false;
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        player.shown = exhibits[i].stacks;
        result = write_threads(&player, count > 1, &has_threads);
        player.first_frame += player.shown->functions.count;
    }
    ARRAY_DONE(&player.entered);
    (void)fputc(']', out);
    return result;
}

int speedscope_write(const struct exhibit *exhibits, size_t count, FILE *out)
{
    (void)fputc('{', out);
    const int result = speedscope_write_members(exhibits, count, out);
    (void)fputs("}\n", out);
    return result;
}
