/* The .xdata record of arm64: a header, a word for each epilogue, and codes. A code stands for one instruction, and
 * says how to undo it. Those of the prologue come first, last instruction first; those of an epilogue are in its order.
 */
#include "symbolizer/unwind/unwind_info.h"

#include <errno.h>

#include "base/macros.h"

enum {
    WORD_BYTES = 8,
    STACK_ALIGNMENT = 16,
    MAX_FRAME_BYTES = 1 << 30,
    NO_REGISTER = 0,
};

struct record {
    uint32_t instruction_count;
    struct cursor epilogues; /* a word each: where it starts, and where its codes do */
    struct cursor codes;
    struct cursor closing_codes; /* in place of that list: of the one epilogue, which ends the function */
};

enum code_kind {
    CODE_STEP,
    CODE_SETS_FP,   /* to the stack pointer plus `offset` */
    CODE_INHERITED, /* those that follow were run by an earlier fragment of the function */
    CODE_END,
};

/* The instruction lowers the stack pointer by `allocated`, and then stores two registers at `offset` above it. */
struct code {
    enum code_kind kind;
    uint32_t allocated, offset;
    uint32_t saved[2];
};

struct runtime_function runtime_function_read(struct cursor *in)
{
    struct runtime_function function = {0};
    function.begin = cursor_u32(in);
    const uint32_t word = cursor_u32(in);
    /* Low bits mark the packed form, which no .NET compiler writes. It is no offset, so it must not be followed. */
    if (bit_field(word, 0, 2))
        function.end = function.begin + bit_field(word, 2, 11) * INSTRUCTION_BYTES;
    function.unwind_info = bit_field(word, 0, 2) ? UINT32_MAX : word;
    return function;
}

uint32_t unwind_info_code_size(struct cursor info)
{
    return bit_field(cursor_u32(&info), 0, 18) * INSTRUCTION_BYTES;
}

static int read_record(struct cursor *in, struct record *ret_record)
{
    const uint32_t header = cursor_u32(in);
    const bool is_extended = bit_field(header, 22, 10) == 0;
    const uint32_t extension = is_extended ? cursor_u32(in) : 0;
    const uint32_t epilogue_field = is_extended ? bit_field(extension, 0, 16) : bit_field(header, 22, 5);
    const uint32_t code_words = is_extended ? bit_field(extension, 16, 8) : bit_field(header, 27, 5);
    const bool has_closing_epilogue = bit_field(header, 21, 1);
    ret_record->instruction_count = bit_field(header, 0, 18);
    ret_record->epilogues = cursor_split(in, has_closing_epilogue ? 0 : sizeof(uint32_t) * epilogue_field);
    ret_record->codes = cursor_split(in, sizeof(uint32_t) * code_words);
    ret_record->closing_codes = has_closing_epilogue ? cursor_at(ret_record->codes, epilogue_field) : cursor_failed();
    if (in->failed)
        return -EBADMSG;
    return bit_field(header, 18, 2) == 0 ? 0 : -ENOTSUP;
}

size_t unwind_info_size(struct cursor info)
{
    const size_t available = info.left;
    struct record record;
    (void)read_record(&info, &record);
    return available - info.left;
}

bool unwind_info_is_chained(struct cursor info, struct runtime_function *ret_parent)
{
    (void)info;
    (void)ret_parent;
    return false;
}

/* Where a store lowers the stack pointer, its field is one less than the number of words. */
static struct code store(uint32_t first, uint32_t second, uint32_t field, bool allocates)
{
    return (struct code){CODE_STEP, allocates ? (field + 1) * WORD_BYTES : 0, allocates ? 0 : field * WORD_BYTES,
                         .saved = {first, second}};
}

/* The codes from 0xc0 to 0xde. Registers count from x19. */
static struct code decode_two_bytes(uint32_t word)
{
    const uint32_t first = word >> 8;
    const uint32_t number = REGISTER_BASE + bit_field(word, 6, 4);
    if (first < 0xc8)
        return (struct code){.allocated = bit_field(word, 0, 11) * STACK_ALIGNMENT};
    if (first < 0xd0)
        return store(number, number + 1, bit_field(word, 0, 6), first >= 0xcc);
    if (first < 0xd4)
        return store(number, NO_REGISTER, bit_field(word, 0, 6), false);
    if (first < 0xd6)
        return store(REGISTER_BASE + bit_field(word, 5, 4), NO_REGISTER, bit_field(word, 0, 5), true);
    if (first < 0xd8)
        return store(REGISTER_BASE + 2 * bit_field(word, 6, 3), ARCHITECTURE_LINK_REGISTER, bit_field(word, 0, 6),
                     false);
    /* Floating-point registers. */
    if (first < 0xde)
        return store(NO_REGISTER, NO_REGISTER, bit_field(word, 0, 6), first == 0xda || first == 0xdb);
    return store(NO_REGISTER, NO_REGISTER, bit_field(word, 0, 5), true);
}

static int read_code(struct cursor *in, struct code *ret_code)
{
    const uint32_t first = cursor_u8(in);
    struct code code = {0};
    if (first < 0x20) {
        code.allocated = first * STACK_ALIGNMENT;
    } else if (first < 0x40) {
        code = (struct code){.allocated = bit_field(first, 0, 5) * WORD_BYTES, .saved = {REGISTER_BASE}};
    } else if (first < 0xc0) {
        code = store(REGISTER_FP, ARCHITECTURE_LINK_REGISTER, bit_field(first, 0, 6), first >= 0x80);
    } else if (first < 0xdf) {
        code = decode_two_bytes(first << 8 | cursor_u8(in));
    } else if (first == 0xe0) {
        code.allocated = (__builtin_bswap32((uint32_t)cursor_uint(in, 3)) >> 8) * STACK_ALIGNMENT;
    } else if (first == 0xe1 || first == 0xe2) {
        code = (struct code){CODE_SETS_FP, .offset = first == 0xe2 ? cursor_u8(in) * (uint32_t)WORD_BYTES : 0};
    } else if (first == 0xe4 || first == 0xe5) {
        code.kind = first == 0xe4 ? CODE_END : CODE_INHERITED;
    } else if (first != 0xe3 && first != 0xe6 && first != 0xfc) {
        /* Those three change no rule: any other instruction, the next pair above x19, and signing. */
        return -ENOTSUP;
    }
    *ret_code = code;
    return in->failed ? -EBADMSG : 0;
}

/* Of a prologue, or of an epilogue before its return. */
static uint32_t count_instructions(struct cursor codes)
{
    uint32_t count = 0;
    for (struct code code; read_code(&codes, &code) == 0 && code.kind != CODE_END && code.kind != CODE_INHERITED;)
        count++;
    return count;
}

/* The codes that are left to undo before the instruction with that index. */
static struct cursor find_codes(const struct record *record, uint32_t index)
{
    /* Epilogues are listed by address. */
    struct cursor codes = record->closing_codes;
    uint32_t start = record->instruction_count - count_instructions(codes) - 1;
    for (struct cursor in = record->epilogues; in.left > 0;) {
        const uint32_t epilogue = cursor_u32(&in);
        if (bit_field(epilogue, 0, 18) > index)
            break;
        start = bit_field(epilogue, 0, 18);
        codes = cursor_at(record->codes, bit_field(epilogue, 22, 10));
    }
    uint32_t passed = index - start;
    if (codes.failed || passed > count_instructions(codes)) {
        codes = record->codes;
        const uint32_t prologue_count = count_instructions(codes);
        passed = prologue_count - MIN(index, prologue_count);
    }
    for (struct code code; passed > 0; passed--)
        (void)read_code(&codes, &code);
    return codes;
}

int unwind_info_rule(struct cursor info, uint32_t executed, struct unwind_rule *ret_rule)
{
    struct record record;
    int result = read_record(&info, &record);
    if (result < 0)
        return result;

    /* As the codes are undone, `cfa` is the stack pointer. */
    struct unwind_rule rule = unwind_rule_of_call(0);
    struct cursor codes = find_codes(&record, executed / INSTRUCTION_BYTES);
    struct code code;
    while ((result = read_code(&codes, &code)) == 0 && code.kind != CODE_END) {
        if (code.kind == CODE_SETS_FP)
            rule.cfa = (struct unwind_place){-(int32_t)code.offset, PLACE_VALUE, REGISTER_FP};
        for (uint32_t i = 0; i < COUNT_OF(code.saved); i++)
            unwind_rule_note_save(
                &rule, code.saved[i],
                unwind_saved_at(rule.cfa.base, rule.cfa.offset + (int32_t)(code.offset + i * WORD_BYTES)));
        rule.cfa.offset += (int32_t)code.allocated;
        if (rule.cfa.offset >= MAX_FRAME_BYTES)
            return -EBADMSG;
    }
    if (result == 0)
        *ret_rule = rule;
    return result;
}
