/* The names that the target lists in its perf map and its jitdump, taken together. */
#pragma once

#include "symbolizer/frame.h"
#include "symbolizer/jit/name_log.h"

struct listed_names {
    struct name_log logs[NAME_LOG_FORMAT_COUNT];
    struct frame_set entry_frames, address_frames;
    size_t kept_bytes[NAME_LOG_FORMAT_COUNT]; /* after the last trim */
    bool can_spare_dynamic_methods;           /* as the runtime's memory names them too */
};

void listed_names_init(struct listed_names *names);
void listed_names_done(struct listed_names *names);

/* Grows with each entry, and never falls. */
size_t listed_names_count(const struct listed_names *names);
size_t listed_names_bytes(const struct listed_names *names);
/* Both ask the jitdump first: it has times, and it keeps non-ASCII names whole. */
struct name_owner listed_names_owner(const struct listed_names *names, uint64_t address, uint64_t time);
const struct name_entry *listed_names_newest(const struct listed_names *names, uint64_t address);
/* Changes whenever `address` is listed again; 0 if it never has been. */
uint64_t listed_names_generation(const struct listed_names *names, uint64_t address);

bool listed_names_is_dynamic_method(const struct name_entry *entry);
/* If the tables have grown much, drops the entries whose address has been listed again, and the dynamic methods if
 * they can be spared, as a process can make any number of both. Frames stay valid. Gives whether it did. */
bool listed_names_trim(struct listed_names *names);
void listed_names_forget_frames(struct listed_names *names);

/* The frame of one entry. */
struct frame *listed_names_entry_frame(struct listed_names *names, const struct name_entry *entry);
/* The frame of code that nothing else identifies. It takes the name that is listed for it in the end. */
struct frame *listed_names_address_frame(struct listed_names *names, uint64_t address, bool is_stub);
