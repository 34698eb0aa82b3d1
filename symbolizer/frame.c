#include "symbolizer/frame.h"

struct frame *frame_set_get(struct frame_set *set, frame_describe_fn *describe, void *owner, uint64_t key)
{
    struct frame *frame = hash_map_pointer(&set->by_key, key);
    if (frame)
        return frame;
    frame = arena_alloc(&set->storage, sizeof(*frame));
    if (!frame || hash_map_set_pointer(&set->by_key, key, frame) < 0)
        return NULL;
    *frame = (struct frame){.describe = describe, .owner = owner, .key = key};
    return frame;
}

struct frame *frame_set_get_text(struct frame_set *set, frame_describe_fn *describe, const char *text)
{
    const size_t length = strlen(text);
    const uint64_t key = hash_bytes(text, length, 0);
    struct frame *frame = hash_map_pointer(&set->by_key, key);
    char *copy = frame ? NULL : arena_copy(&set->storage, text, length);
    return copy ? frame_set_get(set, describe, copy, key) : frame;
}

size_t frame_set_bytes(const struct frame_set *set)
{
    return hash_map_bytes(&set->by_key) + set->storage.total_bytes;
}

void frame_set_done(struct frame_set *set)
{
    hash_map_done(&set->by_key);
    arena_done(&set->storage);
}

void frame_describe(const struct frame *frame, struct frame_name *name)
{
    frame_name_clear(name);
    frame->describe(frame, name);
    if (name->raw.length == 0)
        text_add(&name->raw, text_string(&name->display));
}

void frame_read_for_name(const struct frame *frame)
{
    AUTO(frame_name_done) struct frame_name name = {0};
    if (frame)
        frame_describe(frame, &name);
}

void frame_name_set_placeholder(struct frame_name *name, enum frame_kind kind, const char *where)
{
    name->kind = kind;
    name->is_placeholder = true;
    text_clear(&name->display);
    text_printf(&name->display, "[%s]", where);
}

size_t frame_name_kept_bytes(const struct frame_name *name)
{
    return name->display.length + name->raw.length + name->module.length;
}

struct kept_name frame_name_keep(const struct frame_name *name, struct arena *storage)
{
    struct kept_name kept = {name->kind, .raw = arena_copy(storage, name->raw.bytes, name->raw.length),
                             .module = arena_copy(storage, name->module.bytes, name->module.length)};
    if (name->display.length > 0 && kept.raw && kept.module)
        kept.display = arena_copy(storage, name->display.bytes, name->display.length);
    return kept;
}

void frame_name_set_kept(struct frame_name *name, const struct kept_name *kept)
{
    name->kind = kept->kind;
    text_add(&name->display, kept->display);
    text_add(&name->raw, kept->raw);
    text_add(&name->module, kept->module);
}

void frame_name_clear(struct frame_name *name)
{
    name->kind = FRAME_MANAGED;
    name->is_placeholder = false;
    name->is_awaiting = false;
    text_clear(&name->display);
    text_clear(&name->raw);
    text_clear(&name->module);
    text_clear(&name->file);
    name->line = 0;
}

void frame_name_done(struct frame_name *name)
{
    text_done(&name->display);
    text_done(&name->raw);
    text_done(&name->module);
    text_done(&name->file);
}
