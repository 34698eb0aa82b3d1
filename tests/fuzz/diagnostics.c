/* What comes from the diagnostics socket: replies, the event stream, allocations, and a heap with its paths. */
#include "tests/fuzz/fuzz.h"

#include "ipc/gc_events.h"
#include "ipc/protocol.h"
#include "userspace/profile/retention.h"

struct harvest {
    struct heap_dump dump;
    struct gc_summary collections;
};

static int take_event(void *context, const struct nettrace_event *event)
{
    struct harvest *harvest = context;
    AUTO_TEXT struct text type = {0};
    uint64_t type_id;
    (void)gc_event_read_allocation(event, &type, &type_id);
    (void)gc_summary_add(&harvest->collections, event);
    return heap_dump_add(&harvest->dump, event);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    struct cursor payload;
    AUTO(ipc_process_info_done) struct ipc_process_info info = {0};
    if (ipc_decode_reply(in, &payload) == 0)
        (void)ipc_decode_process_info(payload, &info);

    struct harvest harvest = {0};
    AUTO(nettrace_done) struct nettrace parser = {.handle = take_event, .context = &harvest};
    while (in.left > 0 && nettrace_feed(&parser, fuzz_piece(&in)) == 0)
        continue;
    AUTO(profile_done) struct profile profile = {0};
    if (retention_add(&harvest.dump, heap_dump_is_consistent(&harvest.dump), NULL, 0, &profile) < 0)
        abort();
    size_t counted = 0;
    ARRAY_FOREACH(sample, &profile.samples)
        counted += sample->count;
    if (counted != harvest.dump.objects.count)
        abort();
    heap_dump_done(&harvest.dump);
    gc_summary_done(&harvest.collections);
    return 0;
}
