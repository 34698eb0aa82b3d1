/* When managed code faults, as on a null reference, the signal handler resumes the thread in a helper that throws.
 * Nothing has called that helper, though its table says so. It finds the faulting frame in registers, and saves it on
 * the stack. */
#include "symbolizer/aot/exception_helpers.h"

#define OPENING "\x48\x89\xe0\x48\x83\xe4\xf0" /* mov rax, rsp; and rsp, -16 */
#define LAST_PUSHES "\x55\x50\x56"             /* rbp, then the faulting rsp from rax, and the pc from rsi */

enum {
    PROLOGUE_BYTES = 40,
    FIRST_INSTRUCTION_BYTES = 3,
    DWARF_RAX = 0,
    DWARF_RSI = 4,
};

static struct unwind_place from_sp(const struct unwind_rule *rule, struct unwind_place place, int32_t further)
{
    return unwind_saved_at(REGISTER_SP, (int32_t)((int64_t)rule->cfa.offset + place.offset + further));
}

void exception_helpers_correct_rule(struct native_image *image, uint64_t address, struct unwind_rule *rule)
{
    struct eh_function function;
    if (rule->cfa.base != REGISTER_SP || !native_image_find_function(image, address, &function))
        return;
    const struct cursor prologue = elf_file_read(&image->file, function.start, PROLOGUE_BYTES);
    struct cursor in = prologue;
    if (!cursor_accept(&in, OPENING, strlen(OPENING)))
        return;
    in = cursor_after(in, LAST_PUSHES, strlen(LAST_PUSHES));
    if (in.failed)
        return;

    const uint64_t executed = address - function.start;
    struct unwind_rule corrected = {.kind = UNWIND_TABLE, .resumes_caller = true};
    if (executed < prologue.left - in.left) {
        corrected.cfa =
            (struct unwind_place){0, PLACE_VALUE, executed < FIRST_INSTRUCTION_BYTES ? REGISTER_SP : DWARF_RAX};
        corrected.return_address = (struct unwind_place){0, PLACE_VALUE, DWARF_RSI};
    } else {
        corrected.base = from_sp(rule, rule->base, 0);
        corrected.fp = from_sp(rule, rule->fp, 0);
        corrected.cfa = from_sp(rule, rule->fp, -8);
        corrected.return_address = from_sp(rule, rule->fp, -16);
    }
    *rule = corrected;
}
