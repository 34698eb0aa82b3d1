/* To stop a thread for a collection, the runtime may "hijack" it: it replaces a return address on the thread's stack by
 * that of a stub, and keeps the real one in its Thread object. No table says where. But the function that puts the real
 * address back has much the same few instructions in every release, and the offsets can be read from them. Native AOT
 * does the same with a stub of its own. */
#pragma once

#include "symbolizer/native/elf_file.h"
#include "symbolizer/target.h"
#include "symbolizer/unwind/rule.h"

/* What a runtime's file says. */
struct hijack_code {
    uint64_t tls_index;  /* in a library: the file's address of the two words by which the loader tells the variable's
                            place */
    uint64_t tls_offset; /* in an executable */
    uint32_t state_offset, saved_offset, slot_offset;
    bool is_direct, is_for_musl;
};

/* How to get from a thread to its real return address, in one process. */
struct hijack_place {
    /* The pointer to the Thread is at this offset in the thread-local variables of this module, or from the thread
     * pointer itself if the module is 0. */
    uint64_t tls_module, tls_offset;
    uint8_t vector_entry_bytes; /* for each module, in the C library's vector of those variables */
    uint32_t state_offset;      /* in the Thread, of the flags that say whether it is hijacked */
    uint32_t saved_offset;      /* of the real return address */
    uint32_t slot_offset;       /* of where on the stack that belongs */
    bool is_direct; /* the variable is the Thread itself, which has no flags, and no slot unless it is hijacked */
};

bool hijack_find_code(const struct elf_file *file, struct hijack_code *ret_code);
bool hijack_find_aot_code(const struct elf_file *file, struct hijack_code *ret_code);
/* -EAGAIN until the loader has relocated the library. */
int hijack_locate(const struct hijack_code *code, const struct target *target, uint64_t load_bias,
                  struct hijack_place *ret_place);
/* On x86-64 the stub is returned to, not called: its first instruction pushes the word that then gets the real return
 * address. Its table takes that for an ordinary push. Corrects a rule of the runtime's function at `start`, if that is
 * the stub.
 */
void hijack_correct_rule(const struct target *target, uint64_t start, struct unwind_rule *rule);

/* The parts of the above that are particular to a processor. A search is given one piece of the code after another,
 * with the same `code`, which is zeroed at first, until it returns true. */
bool hijack_search_chunk(struct cursor chunk, uint64_t address, struct hijack_code *code);
bool hijack_search_aot_chunk(struct cursor chunk, uint64_t address, struct hijack_code *code);
int hijack_read_tls_index(const struct target *target, uint64_t address, struct hijack_place *place);
