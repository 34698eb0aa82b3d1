#include "symbolizer/jit/name_log.h"

static int next_from_perf_map(struct name_log *log, struct cursor *in, bool is_final, struct jitdump_load *ret_load)
{
    struct perf_map_entry entry;
    const int result = perf_map_next(&log->perf_map, in, is_final, &entry);
    if (result == 0)
        *ret_load = (struct jitdump_load){.start = entry.start, .size = entry.size, .name = entry.name};
    return result;
}

static int add_entry(struct name_log *log, const struct jitdump_load *load, uint64_t written_by)
{
    if (load->size == 0 || load->size > UINT32_MAX || load->name.left == 0)
        return 0;
    /* A time outside the window is of another clock, such as that of a time namespace. */
    const bool has_time = load->time > 0 && load->time >= log->pending_after && load->time <= written_by;
    const struct name_entry entry = {
        .start = load->start,
        .size = (uint32_t)load->size,
        .born_after = has_time ? load->time : log->pending_after,
        .born_by = has_time ? load->time : written_by,
        .text = (const char *)load->name.at,
    };
    log->entries_read++;
    const int result = name_table_add(&log->table, &entry, load->name.left);
    /* The entries that are not read may take over any address, so the earlier ones can no longer be trusted. */
    if (result == -ENOSPC) {
        name_table_done(&log->table);
        log->table.has_forgotten = true;
    }
    return result;
}

static void parse_pending(struct name_log *log, uint64_t written_after, uint64_t written_by, bool is_final)
{
    struct cursor in = cursor_over(text_string(&log->pending), log->pending.length);
    int result = log->pending.failed ? -ENOMEM : 0;
    while (result == 0) {
        struct jitdump_load load;
        result = log->format == NAME_LOG_JITDUMP ? jitdump_next(&log->jitdump, &in, &load)
                                                 : next_from_perf_map(log, &in, is_final, &load);
        if (result == 0) {
            result = add_entry(log, &load, written_by);
            log->pending_after = written_after;
        }
    }
    text_consume(&log->pending, log->pending.length - in.left);
    if (result == -EAGAIN && log->pending.length <= NAME_LOG_MAX_ENTRY_BYTES)
        return;
    log->error = result == -EAGAIN ? -EMSGSIZE : result;
    text_done(&log->pending);
}

void name_log_feed(struct name_log *log, struct cursor bytes, uint64_t written_after, uint64_t written_by)
{
    if (log->error)
        return;
    /* An entry may have waited in the buffer ever since the block before it was written. */
    const uint64_t earlier = log->last_written_after;
    log->last_written_after = written_after;
    if (log->is_buffered)
        written_after = earlier;
    if (log->pending.length == 0)
        log->pending_after = written_after;
    text_append(&log->pending, bytes.at, bytes.left);
    parse_pending(log, written_after, written_by, false);
    if (log->pending.length == 0) /* the first listing has made it large */
        text_done(&log->pending);
}

void name_log_restart(struct name_log *log, uint64_t now)
{
    log->table.complete_since = now;
    log->error = 0;
    log->perf_map = (struct perf_map_parser){0};
    log->jitdump = (struct jitdump_parser){0};
    text_clear(&log->pending);
}

bool name_log_finish(struct name_log *log, uint64_t now)
{
    if (log->is_buffered)
        text_clear(&log->pending);
    const bool is_torn = log->pending.length > 0 || log->jitdump.bytes_to_skip > 0;
    if (log->pending.length > 0)
        parse_pending(log, now, now, true);
    return is_torn;
}

void name_log_done(struct name_log *log)
{
    name_table_done(&log->table);
    text_done(&log->pending);
}
