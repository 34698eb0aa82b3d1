/* The helpers that call a handler load its method's x29, while the table still counts from their own. And nothing has
 * called the one that throws after a fault: it gets the faulting instruction in x1. */
#include "symbolizer/aot/exception_helpers.h"

/* mov x3, sp; sub sp, sp, #80; stp x3, x1, [sp] */
#define OPENING_OF_THROWER "\xe3\x03\x00\x91\xff\x43\x01\xd1\xe3\x07\x00\xa9"
#define OPENING_OF_CALLER "\xfd\x7b\xba\xa9" /* stp x29, x30, [sp, #-96]! */
#define LOAD_FP_OF_METHOD 0xf940019dU        /* ldr x29, [x12] */

enum {
    MAX_HELPER_BYTES = 512,
    FAULT_ADDRESS_REGISTER = 1,
    FAULT_ADDRESS_OFFSET = -72,
};

/* Such a helper moves the stack pointer only after it has set the frame pointer to it. */
static void correct_caller(struct cursor executed, struct unwind_rule *rule)
{
    int32_t below_fp = 0;
    bool is_replaced = false;
    while (executed.left >= sizeof(uint32_t)) {
        const uint32_t word = cursor_u32(&executed);
        if ((word & 0xbfc003ff) == 0x910003ff) /* add or sub sp, sp, #n */
            below_fp += (int32_t)(word >> 10 & 0xfff) * (word >> 30 & 1 ? 1 : -1);
        is_replaced |= word == LOAD_FP_OF_METHOD;
    }
    if (is_replaced && rule->cfa.base == REGISTER_FP && !__builtin_add_overflow(rule->cfa.offset, below_fp, &below_fp))
        rule->cfa = (struct unwind_place){below_fp, PLACE_VALUE, REGISTER_SP};
}

void exception_helpers_correct_rule(struct native_image *image, uint64_t address, struct unwind_rule *rule)
{
    struct eh_function function;
    if (!native_image_find_function(image, address, &function) || function.end - function.start > MAX_HELPER_BYTES)
        return;
    struct cursor code = elf_file_read(&image->file, function.start, MAX_HELPER_BYTES);
    struct cursor rest = code;
    struct cursor executed = cursor_split(&rest, address - function.start);
    if (cursor_accept(&code, OPENING_OF_THROWER, sizeof(OPENING_OF_THROWER) - 1)) {
        rule->resumes_caller = true;
        rule->return_address = executed.left < sizeof(OPENING_OF_THROWER) - 1
                                   ? (struct unwind_place){0, PLACE_VALUE, FAULT_ADDRESS_REGISTER}
                                   : unwind_saved_at(REGISTER_CFA, FAULT_ADDRESS_OFFSET);
    } else if (cursor_accept(&executed, OPENING_OF_CALLER, sizeof(OPENING_OF_CALLER) - 1)) {
        correct_caller(executed, rule);
    }
}
