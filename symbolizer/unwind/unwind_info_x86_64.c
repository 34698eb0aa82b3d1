#include "symbolizer/unwind/unwind_info.h"

#include <errno.h>

enum {
    HEADER_BYTES = 4,
    FLAG_CHAINED = 4 << 3,
    X86_RBP = 5,
    MAX_FRAME_BYTES = 1 << 30,
};

enum operation {
    PUSH_REGISTER = 0,
    ALLOCATE_LARGE = 1,
    ALLOCATE_SMALL = 2,
    SET_FRAME_REGISTER = 3,
    SAVE_REGISTER = 4,
    SAVE_REGISTER_FAR = 5,
    SAVE_XMM = 8,
    SAVE_XMM_FAR = 9,
    SET_FRAME_REGISTER_LARGE = 11,
};

struct code {
    uint8_t done_at; /* the offset of the instruction after it */
    enum operation operation;
    uint8_t register_number;
    uint64_t bytes; /* the size or offset that it gives */
};

struct runtime_function runtime_function_read(struct cursor *in)
{
    struct runtime_function function;
    function.begin = cursor_u32(in);
    function.end = cursor_u32(in);
    function.unwind_info = cursor_u32(in);
    return function;
}

uint32_t unwind_info_code_size(struct cursor info)
{
    (void)info;
    return 0;
}

size_t unwind_info_size(struct cursor info)
{
    return HEADER_BYTES + 2 * cursor_field(info, 2, 1);
}

bool unwind_info_is_chained(struct cursor info, struct runtime_function *ret_parent)
{
    if (!(cursor_field(info, 0, 1) & FLAG_CHAINED) || unwind_info_size(info) != HEADER_BYTES)
        return false;
    cursor_skip(&info, HEADER_BYTES);
    *ret_parent = runtime_function_read(&info);
    return !info.failed;
}

static int read_code(struct cursor *slots, uint8_t frame_byte, struct code *ret_code)
{
    struct code code = {.done_at = cursor_u8(slots)};
    const uint8_t packed = cursor_u8(slots);
    const uint8_t detail = packed >> 4;
    code.operation = packed & 15;
    code.register_number = detail;

    switch (code.operation) {
    case PUSH_REGISTER:
        code.bytes = 8;
        break;
    case ALLOCATE_LARGE:
        code.bytes = detail ? cursor_u32(slots) : 8 * (uint64_t)cursor_u16(slots);
        break;
    case ALLOCATE_SMALL:
        code.bytes = 8 * (uint64_t)detail + 8;
        break;
    case SET_FRAME_REGISTER:
    case SET_FRAME_REGISTER_LARGE:
        if ((frame_byte & 15) != X86_RBP)
            return -ENOTSUP;
        code.bytes = 16 * (uint64_t)(code.operation == SET_FRAME_REGISTER ? frame_byte >> 4 : cursor_u32(slots));
        break;
    case SAVE_REGISTER:
    case SAVE_XMM:
        code.bytes = 8 * (uint64_t)cursor_u16(slots);
        break;
    case SAVE_REGISTER_FAR:
    case SAVE_XMM_FAR:
        code.bytes = cursor_u32(slots);
        break;
    default:
        return -ENOTSUP;
    }
    *ret_code = code;
    return slots->failed || code.bytes >= MAX_FRAME_BYTES ? -EBADMSG : 0;
}

int unwind_info_rule(struct cursor info, uint32_t executed, struct unwind_rule *ret_rule)
{
    const uint8_t version_and_flags = cursor_u8(&info);
    cursor_skip(&info, 1);
    const uint8_t slot_count = cursor_u8(&info);
    const uint8_t frame_byte = cursor_u8(&info);
    struct cursor slots = cursor_split(&info, 2 * (uint64_t)slot_count);
    if (slots.failed)
        return -EBADMSG;
    if ((version_and_flags & 7) != 1 || version_and_flags & FLAG_CHAINED)
        return -ENOTSUP;

    /* The codes list the prologue backwards, so following them undoes it. base + offset is the stack pointer. */
    struct unwind_rule rule = {0};
    uint8_t base = REGISTER_SP;
    int32_t offset = 0;
    int32_t bottom = 0; /* of the whole frame: saves by `mov` count from there */
    while (slots.left > 0) {
        struct code code;
        const int result = read_code(&slots, frame_byte, &code);
        if (result < 0)
            return result;
        if (code.done_at > executed)
            continue;

        switch (code.operation) {
        case PUSH_REGISTER:
            unwind_rule_note_save(&rule, code.register_number, unwind_saved_at(base, offset));
            /* fall through */
        case ALLOCATE_LARGE:
        case ALLOCATE_SMALL:
            offset += (int32_t)code.bytes;
            break;
        case SET_FRAME_REGISTER:
        case SET_FRAME_REGISTER_LARGE:
            base = REGISTER_FP;
            bottom = offset = -(int32_t)code.bytes;
            break;
        case SAVE_REGISTER:
        case SAVE_REGISTER_FAR:
            unwind_rule_note_save(&rule, code.register_number, unwind_saved_at(base, bottom + (int32_t)code.bytes));
            break;
        default:
            break;
        }
        if (offset >= MAX_FRAME_BYTES)
            return -EBADMSG;
    }
    unwind_rule_return_from(&rule, base, offset);
    *ret_rule = rule;
    return 0;
}
