#include "symbolizer/listed_names.h"

#include "symbolizer/names/display_name.h"

#define GROWTH_BEFORE_TRIM (2 * MIB)
#define STUB_KEY_BIT ((uint64_t)1 << 63)

void listed_names_init(struct listed_names *names)
{
    *names = (struct listed_names){0};
    for (enum name_log_format format = 0; format < NAME_LOG_FORMAT_COUNT; format++)
        names->logs[format].format = format;
}

void listed_names_done(struct listed_names *names)
{
    for (enum name_log_format format = 0; format < NAME_LOG_FORMAT_COUNT; format++)
        name_log_done(&names->logs[format]);
    listed_names_forget_frames(names);
}

void listed_names_forget_frames(struct listed_names *names)
{
    frame_set_done(&names->entry_frames);
    frame_set_done(&names->address_frames);
}

size_t listed_names_count(const struct listed_names *names)
{
    return names->logs[NAME_LOG_PERF_MAP].entries_read + names->logs[NAME_LOG_JITDUMP].entries_read;
}

size_t listed_names_bytes(const struct listed_names *names)
{
    size_t bytes = frame_set_bytes(&names->entry_frames) + frame_set_bytes(&names->address_frames);
    for (const struct name_log *log = names->logs; log < names->logs + NAME_LOG_FORMAT_COUNT; log++)
        bytes += name_table_bytes(&log->table) + log->pending.capacity;
    return bytes;
}

/* The jitdump of .NET 10 can stop for good while the map goes on, so a file that has fallen behind is not asked. */
static const struct name_table *choose_table(const struct listed_names *names, uint64_t address)
{
    const struct name_table *dump = &names->logs[NAME_LOG_JITDUMP].table;
    const struct name_table *map = &names->logs[NAME_LOG_PERF_MAP].table;
    const struct name_entry *dumped = name_table_newest(dump, address);
    const struct name_entry *mapped = dumped ? name_table_newest(map, address) : NULL;
    if (!dumped || (mapped && (mapped->born_after > dumped->born_by || mapped->start != dumped->start)))
        return map;
    return dump;
}

struct name_owner listed_names_owner(const struct listed_names *names, uint64_t address, uint64_t time)
{
    return name_table_owner(choose_table(names, address), address, time);
}

const struct name_entry *listed_names_newest(const struct listed_names *names, uint64_t address)
{
    return name_table_newest(choose_table(names, address), address);
}

uint64_t listed_names_generation(const struct listed_names *names, uint64_t address)
{
    const struct name_entry *entry = listed_names_newest(names, address);
    return entry ? entry->born_by + 1 : 0;
}

bool listed_names_is_dynamic_method(const struct name_entry *entry)
{
    return entry && strstr(entry->text, "dynamicClass::") && !strstr(entry->text, "::IL_STUB_");
}

static bool is_lasting(const struct name_entry *entry)
{
    return !listed_names_is_dynamic_method(entry);
}

bool listed_names_trim(struct listed_names *names)
{
    bool has_trimmed = false;
    for (enum name_log_format format = 0; format < NAME_LOG_FORMAT_COUNT; format++) {
        struct name_table *table = &names->logs[format].table;
        if (name_table_bytes(table) > names->kept_bytes[format] * 3 / 2 + GROWTH_BEFORE_TRIM) {
            (void)name_table_forget(table, names->can_spare_dynamic_methods ? is_lasting : NULL);
            names->kept_bytes[format] = name_table_bytes(table);
            has_trimmed = true;
        }
    }
    return has_trimmed;
}

static void describe_entry(const struct frame *frame, struct frame_name *name)
{
    display_name_set_listed(name, frame->owner);
}

struct frame *listed_names_entry_frame(struct listed_names *names, const struct name_entry *entry)
{
    return frame_set_get_text(&names->entry_frames, describe_entry, entry->text);
}

static void describe_address(const struct frame *frame, struct frame_name *name)
{
    const bool is_stub = frame->key & STUB_KEY_BIT;
    const struct name_entry *entry = listed_names_newest(frame->owner, frame->key & ~STUB_KEY_BIT);
    if (entry && (!is_stub || string_after(entry->text, "stub")))
        display_name_set_listed(name, entry->text);
    else if (is_stub)
        display_name_set_stub(name, NULL);
    else
        frame_name_set_placeholder(name, FRAME_MANAGED, "jit");
}

struct frame *listed_names_address_frame(struct listed_names *names, uint64_t address, bool is_stub)
{
    return frame_set_get(&names->address_frames, describe_address, names, address | (is_stub ? STUB_KEY_BIT : 0));
}
