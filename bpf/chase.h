/* Follows a task to what awaits it, and on to the request. The BPF programs do so at a sample, and user space for what
 * is pending, so this is compiled into both. It knows no layout but that of strings and arrays. Any word that it reads
 * may be torn or stale, so it uses an object only once the object's type has been looked up.
 *
 * The includer defines `struct chase_memory`, and the two functions that are declared here. */
#pragma once

#include <stdbool.h>

#include "bpf/chain_records.h"

#define CHASE_STEP static inline __attribute__((always_inline))

enum {
    CHASE_ARRAY_LENGTH = 8,
    CHASE_ARRAY_ITEMS = 16,
    CHASE_STRING_LENGTH = 8,
    CHASE_STRING_CHARACTERS = 12,
    CHASE_LIST_ITEMS = 4,
    CHASE_TASK_INVOKED = 0x20000,
    CHASE_TASK_COMPLETE = 0x1600000,
    CHASE_STATE_RUNNING = -1,
    CHASE_OUTERMOST = 8, /* so many runtime-async methods are searched for a connection */
    CHASE_LOADED_WORDS = 32,
    CHASE_PAGE_BYTES = 4096,
};

struct chase {
    __u64 object;       /* the next to hop from */
    __u64 continuation; /* if set, its list comes first */
    __u64 connection;
    __u64 outermost[CHASE_OUTERMOST], continuation_count;
    __u64 searched_count, searched_bytes; /* of those, and of the one that is loaded */
    __u64 loaded, loaded_bytes, words[CHASE_LOADED_WORDS];
    struct chain_record record;
};

/* Zeroes the buffer if it fails. */
CHASE_STEP long chase_read(const struct chase_memory *memory, void *buffer, __u32 size, __u64 address);
/* NULL for a type that is of no use, or not known yet. */
CHASE_STEP const struct link_type *chase_find_type(const struct chase_memory *memory, __u64 type);

/* Zero for a null object, so that calls can be chained. */
CHASE_STEP __u64 chase_follow(const struct chase_memory *memory, __u64 object, __u64 offset)
{
    __u64 word = 0;
    if (object)
        (void)chase_read(memory, &word, sizeof(word), object + offset);
    return word;
}

CHASE_STEP __s32 chase_number(const struct chase_memory *memory, __u64 address)
{
    __s32 number;
    (void)chase_read(memory, &number, sizeof(number), address);
    return number;
}

/* The collector keeps marks in the low bits. */
CHASE_STEP __u64 chase_type_in(__u64 first_word)
{
    return first_word & ~(__u64)7;
}

CHASE_STEP __u64 chase_type_of(const struct chase_memory *memory, __u64 object)
{
    return chase_type_in(chase_follow(memory, object, 0));
}

CHASE_STEP const struct link_type *chase_find_object(const struct chase_memory *memory, __u64 object)
{
    return object ? chase_find_type(memory, chase_type_of(memory, object)) : 0;
}

CHASE_STEP bool chase_is_in_heap(const struct chased_process *process, __u64 word)
{
    return word - process->heap_start < process->heap_size && word % sizeof(word) == 0;
}

/* The collector updates pointers first, and then moves objects. In between, a pointer leads to what was at the new
 * place before. That is often another request's object of the same type, and passes every check. */
CHASE_STEP bool chase_is_heap_moving(const struct chase_memory *memory, const struct chased_process *process)
{
    return process->moving_count && chase_number(memory, process->moving_count) != 0;
}

CHASE_STEP bool chase_passes_filter(const struct chased_process *process, __u64 type)
{
    const __u32 bit = chain_filter_bit(type);
    return process->filter[bit / 64] >> bit % 64 & 1;
}

/* Reads the first words of an object at once, as a read costs about the same whatever its size. Gives its type. */
CHASE_STEP __u64 chase_load(const struct chase_memory *memory, struct chase *chase, __u64 object)
{
    chase->loaded = object;
    chase->loaded_bytes = sizeof(chase->words);
    if (chase_read(memory, chase->words, sizeof(chase->words), object) != 0) {
        chase->loaded_bytes = CHASE_PAGE_BYTES - object % CHASE_PAGE_BYTES;
        (void)chase_read(memory, chase->words, chase->loaded_bytes % sizeof(chase->words), object);
        chase->loaded_bytes %= sizeof(chase->words);
    }
    return chase->loaded_bytes ? chase_type_in(chase->words[0]) : 0;
}

/* The aligned word that has `address`, which is likely to be in the object that was loaded last. */
CHASE_STEP __u64 chase_word(const struct chase_memory *memory, const struct chase *chase, __u64 address)
{
    const __u64 offset = address - chase->loaded;
    if (offset < chase->loaded_bytes)
        return chase->words[offset / sizeof(__u64) % CHASE_LOADED_WORDS];
    return chase_follow(memory, address & ~(sizeof(__u64) - 1), 0);
}

CHASE_STEP __s32 chase_half(const struct chase_memory *memory, const struct chase *chase, __u64 address)
{
    return (__s32)(chase_word(memory, chase, address) >> (address & 4) * 8);
}

/* This and the next two are about the object that was loaded last. */
CHASE_STEP __u64 chase_machine(const struct chase_memory *memory, const struct chase *chase,
                               const struct link_type *type)
{
    const __u64 field = chase->loaded + type->box.machine;
    return type->flags & BOX_HOLDS_POINTER ? chase_word(memory, chase, field) : field;
}

CHASE_STEP __s32 chase_state(const struct chase_memory *memory, const struct chase *chase, const struct link_type *type)
{
    return chase_half(memory, chase, chase_machine(memory, chase, type) + type->box.state);
}

/* Tells a box or a runtime-async task from a dead one, and from the copy that a collection has left behind or is about
 * to move. A machine's builder points back to its box, in its second word if the method is `async void`. So does a
 * task's delegate. */
CHASE_STEP bool chase_is_unfinished(const struct chase_memory *memory, const struct chased_process *process,
                                    const struct chase *chase, const struct link_type *type)
{
    const __u64 object = chase->loaded;
    if (!(type->flags & BOX_IS_POOLED) && chase_half(memory, chase, object + process->task_flags) & CHASE_TASK_COMPLETE)
        return false;
    if (type->kind == LINK_ASYNC_TASK)
        return chase_follow(memory, chase_word(memory, chase, object + type->async_task.action),
                            process->delegate_target) == object;
    if (!(type->flags & BOX_HAS_STATE))
        return true;
    const __u64 machine = chase_machine(memory, chase, type);
    const __u64 builder = machine + type->box.builder;
    return machine &&
           (chase_word(memory, chase, builder) == object || chase_follow(memory, builder, sizeof(__u64)) == object);
}

CHASE_STEP void chase_begin(struct chase *chase)
{
    struct chain_record *record = &chase->record;
    chase->object = chase->continuation = chase->connection = chase->continuation_count = chase->searched_count = 0;
    chase->searched_bytes = sizeof(chase->words);
    record->root_word = record->stack_connection = record->rival_slot = record->unknown_type = 0;
    record->link_count = record->root = record->is_cut = record->has_ids = record->was_heap_moving = 0;
    for (unsigned source = 0; source < ROUTE_SOURCE_COUNT; source++)
        record->route_places[source] = 0;
}

CHASE_STEP void chase_add_link(struct chain_record *record, __u64 link)
{
    const __u64 count = record->link_count;
    if (count >= CHAIN_MAX_LINKS) {
        record->is_cut = true;
        return;
    }
    record->links[count] = link;
    record->link_count = (__u32)count + 1;
}

/* The library's own continuations have no address. */
CHASE_STEP void chase_hop_continuation(const struct chase_memory *memory, const struct chased_process *process,
                                       struct chase *chase)
{
    const __u64 continuation = chase->continuation;
    (void)chase_load(memory, chase, continuation);
    const __u64 address = chase_follow(memory, chase_word(memory, chase, continuation + process->continuation_info),
                                       process->info_address);
    if (address) {
        chase_add_link(&chase->record, address | CHAIN_LINK_IS_CODE);
        chase->outermost[chase->continuation_count++ % CHASE_OUTERMOST] = continuation;
    }
    chase->continuation = chase_word(memory, chase, continuation + process->continuation_next);
}

/* Of several that wait for one task, the first that awaits it is taken, or else a callback. */
CHASE_STEP __u64 chase_choose(const struct chase_memory *memory, const struct link_type *type, __u64 list)
{
    const __u64 items = chase_follow(memory, list, type->next);
    const __s32 count = chase_number(memory, list + type->list.count);
    __u64 chosen = 0;
    for (__s32 i = 0; i < CHASE_LIST_ITEMS && i < count; i++) {
        const __u64 item = chase_follow(memory, items, CHASE_ARRAY_ITEMS + sizeof(item) * (__u64)i);
        const struct link_type *found = chase_find_object(memory, item);
        if (found && found->kind != LINK_CALLBACK)
            return item;
        chosen = found ? item : chosen;
    }
    return chosen;
}

CHASE_STEP __u64 chase_leave_box(const struct chase_memory *memory, const struct chased_process *process,
                                 const struct link_type *type, struct chase *chase)
{
    const __u64 box = chase->object;
    if (type->flags & BOX_IS_REQUEST) {
        chase->connection = chase_word(memory, chase, chase_machine(memory, chase, type) + type->box.connection);
        return 0;
    }
    if (!(type->flags & (BOX_IS_POOLED | BOX_IS_ITERATOR)))
        return chase_word(memory, chase, box + process->task_next);
    const __u64 holder = type->flags & BOX_IS_ITERATOR ? chase_machine(memory, chase, type) : box;
    return chase_word(memory, chase, holder + type->next + process->source_state);
}

/* Gives whether the chain has ended. */
CHASE_STEP bool chase_hop(const struct chase_memory *memory, const struct chased_process *process, struct chase *chase)
{
    if (chase->continuation) {
        chase_hop_continuation(memory, process, chase);
        return false;
    }
    const __u64 object = chase->object;
    if (!object)
        return true;
    const __u64 address = chase_load(memory, chase, object);
    const struct link_type *type = chase_find_type(memory, address);
    const __u8 kind = type ? type->kind : LINK_NONE;
    if (!type || kind == LINK_NONE || kind > LINK_LIST) {
        chase->record.unknown_type = address;
        chase->record.is_cut |= !address;
        chase->object = 0;
    } else if ((kind == LINK_BOX || kind == LINK_ASYNC_TASK) && !chase_is_unfinished(memory, process, chase, type)) {
        chase->record.is_cut = true;
        chase->object = 0;
    } else if (kind == LINK_BOX) {
        chase_add_link(&chase->record, address);
        chase->object = chase_leave_box(memory, process, type, chase);
    } else if (kind == LINK_LIST) {
        chase->object = chase_choose(memory, type, object);
    } else {
        if (kind == LINK_ASYNC_TASK)
            chase->continuation = chase_word(memory, chase, object + type->async_task.continuations);
        chase->object = chase_word(memory, chase, object + (kind <= LINK_ASYNC_TASK ? process->task_next : type->next));
    }
    return false;
}

/* The JIT chooses where a runtime-async method keeps its `this`, so Kestrel's connection is looked for by its type,
 * from the outermost method inwards. Call it until it gives true. */
#define CHASE_SEARCH_STEPS (CHASE_OUTERMOST * CHASE_LOADED_WORDS)
CHASE_STEP bool chase_search_connection(const struct chase_memory *memory, const struct chased_process *process,
                                        struct chase *chase)
{
    if (chase->connection)
        return true;
    if (chase->searched_bytes >= chase->loaded_bytes) {
        if (chase->searched_count == CHASE_OUTERMOST || chase->searched_count == chase->continuation_count)
            return true;
        const __u64 index = (chase->continuation_count - ++chase->searched_count) % CHASE_OUTERMOST;
        /* The size of an object, with the word before it, is in the second half of its type's first word. */
        const __u64 size = chase_follow(memory, chase_load(memory, chase, chase->outermost[index]), 0) >> 32;
        if (size - sizeof(__u64) < chase->loaded_bytes)
            chase->loaded_bytes = size - sizeof(__u64);
        chase->searched_bytes = process->continuation_info;
    }
    const __u64 word = chase->words[chase->searched_bytes / sizeof(__u64) % CHASE_LOADED_WORDS];
    chase->searched_bytes += sizeof(__u64);
    if (!chase_is_in_heap(process, word))
        return false;
    const __u64 address = chase_type_of(memory, word);
    const struct link_type *type = chase_passes_filter(process, address) ? chase_find_type(memory, address) : 0;
    if (type && type->kind == LINK_CONNECTION)
        chase->connection = word;
    return false;
}

/* Gives its length, or -1 for what is no string or does not fit. */
CHASE_STEP __s32 chase_copy_string(const struct chase_memory *memory, const struct chased_process *process,
                                   __u64 string, __u16 *out, const __u32 room)
{
    struct {
        __u64 type;
        __u32 length;
    } head;
    if (!string || chase_read(memory, &head, CHASE_STRING_CHARACTERS, string) != 0 ||
        chase_type_in(head.type) != process->string_type)
        return -1;
    __u64 size = (__u64)head.length * sizeof(*out);
    __asm__ volatile("" : "+r"(size)); /* keeps the bound where the verifier can see it */
    if (size > room * sizeof(*out) || chase_read(memory, out, (__u32)size, string + CHASE_STRING_CHARACTERS) != 0)
        return -1;
    return (__s32)head.length;
}

/* A connection points to itself. The collector updates pointers before it moves objects, so in the copy that it leaves
 * behind, this one leads to the new place. The rest of such a copy looks right, but has an earlier request's route. */
CHASE_STEP __u64 chase_place_of_connection(const struct chase_memory *memory, const struct chased_process *process,
                                           __u64 connection)
{
    return chase_follow(memory, connection, process->connection_self);
}

/* A connection has an endpoint from when routing has chosen one until its next request begins. Gives whether it is a
 * connection at all, and not the copy of one. */
CHASE_STEP bool chase_read_route(const struct chase_memory *memory, const struct chased_process *process,
                                 __u64 connection, struct chain_record *record, __u64 source)
{
    struct route_record *route = &record->routes[source];
    const struct link_type *type = chase_find_object(memory, connection);
    if (!type || type->kind != LINK_CONNECTION || chase_place_of_connection(memory, process, connection) != connection)
        return false;
    route->method = (__u8)chase_number(memory, connection + type->connection.method);
    const __u64 endpoint = chase_follow(memory, connection, type->next);
    type = chase_find_object(memory, endpoint);
    if (!type || type->kind != LINK_ENDPOINT || !process->pattern_text)
        return true;
    const __u64 text = chase_follow(memory, chase_follow(memory, endpoint, type->next), process->pattern_text);
    const __s32 length = chase_copy_string(memory, process, text, route->pattern, CHAIN_ROUTE_CHARACTERS);
    record->route_places[source] = length >= 0 ? (__u8)(source + 1) : 0;
    route->pattern_length = (__u16)length;
    const __u64 name = process->wants_names ? chase_follow(memory, endpoint, type->endpoint.name) : 0;
    route->name_length = (__u16)chase_copy_string(memory, process, name, route->name, CHAIN_ROUTE_CHARACTERS);
    return true;
}

/* The Activity that ASP.NET Core has made for a connection's present request, if it is one. */
CHASE_STEP __u64 chase_request_activity(const struct chase_memory *memory, const struct chased_process *process,
                                        __u64 connection)
{
    if (!process->connection_feature || !process->feature_type)
        return 0;
    const __u64 feature = chase_follow(memory, connection, process->connection_feature);
    if (chase_type_of(memory, feature) != process->feature_type)
        return 0;
    return chase_follow(memory, feature, process->feature_activity);
}

CHASE_STEP void chase_read_ids(const struct chase_memory *memory, const struct chased_process *process, __u64 activity,
                               struct chain_record *record)
{
    const struct link_type *type = chase_find_object(memory, activity);
    record->has_ids = type && type->kind == LINK_ACTIVITY &&
                      chase_copy_string(memory, process, chase_follow(memory, activity, type->activity.trace),
                                        record->trace, CHAIN_TRACE_CHARACTERS) == CHAIN_TRACE_CHARACTERS &&
                      chase_copy_string(memory, process, chase_follow(memory, activity, type->activity.span),
                                        record->span, CHAIN_SPAN_CHARACTERS) == CHAIN_SPAN_CHARACTERS;
}
