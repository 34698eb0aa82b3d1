#include "symbolizer/clr/hijack.h"

#define ACCEPT(in, bytes) cursor_accept(in, bytes, sizeof(bytes) - 1)

enum {
    TLS_ACCESS_BYTES = 16,
    LOCK_PREFIX = 0xf0,
    LOCK_OFFSET = TLS_ACCESS_BYTES + 3,
    MAX_RESTORING_BYTES = 96,
};

static uint64_t read_displacement(struct cursor *in)
{
    return (uint64_t)(int64_t)(int32_t)cursor_u32(in);
}

/* The 16 bytes that leave the address of a thread-local variable in rax. The linker rewrites them for an executable. */
static bool read_tls_access(struct cursor in, uint64_t address, struct hijack_code *code)
{
    if (ACCEPT(&in, "\x66\x48\x8d\x3d")) { /* lea rdi, [rip + index]; then a call of __tls_get_addr */
        code->tls_index = address + 8 + read_displacement(&in);
        return true;
    }
    if (!ACCEPT(&in, "\x64\x48\x8b\x04\x25\0\0\0\0\x48\x8d\x80")) /* mov rax, fs:0; lea rax, [rax + offset] */
        return false;
    code->tls_offset = read_displacement(&in);
    return true;
}

static bool read_sequence(struct cursor in, uint64_t address, struct hijack_code *ret_code)
{
    struct hijack_code code = {0};
    /* mov rax, [rax]; lock and dword [rax + state], ~0x80 */
    if (!read_tls_access(cursor_split(&in, TLS_ACCESS_BYTES), address, &code) || !ACCEPT(&in, "\x48\x8b\x00\xf0\x81"))
        return false;
    if (ACCEPT(&in, "\x60"))
        code.state_offset = cursor_u8(&in);
    else if (!ACCEPT(&in, "\x20"))
        return false;
    if (!ACCEPT(&in, "\x7f\xff\xff\xff\x48\x8b\x88")) /* mov rcx, [rax + saved] */
        return false;
    code.saved_offset = cursor_u32(&in);
    code.slot_offset = code.saved_offset + 8;
    *ret_code = code;
    return !in.failed;
}

bool hijack_search_chunk(struct cursor chunk, uint64_t address, struct hijack_code *code)
{
    const uint8_t *end = chunk.at + chunk.left;
    for (const uint8_t *at = chunk.at + LOCK_OFFSET; at < end; at++) {
        /* Few instructions have a lock prefix, and memchr() is several times quicker than memmem(). */
        at = memchr(at, LOCK_PREFIX, (size_t)(end - at));
        if (!at)
            return false;
        const size_t offset = (size_t)(at - chunk.at) - LOCK_OFFSET;
        if (read_sequence(cursor_at(chunk, offset), address + offset, code))
            return true;
    }
    return false;
}

/* mov REGISTER, [r11 + saved]; push REGISTER, where the register is rcx or r10. The place on the stack comes before. */
static bool read_aot_sequence(struct cursor in, struct hijack_code *code)
{
    const bool uses_rcx = ACCEPT(&in, "\x49\x8b\x4b");
    if (!uses_rcx && !ACCEPT(&in, "\x4d\x8b\x53"))
        return false;
    code->saved_offset = cursor_u8(&in);
    code->slot_offset = code->saved_offset - 8;
    return code->saved_offset >= 8 && (uses_rcx ? ACCEPT(&in, "\x51") : ACCEPT(&in, "\x41\x52"));
}

/* The stub gets its Thread, keeps it in r11, restores the registers that this took, and pushes the return address. */
bool hijack_search_aot_chunk(struct cursor chunk, uint64_t address, struct hijack_code *code)
{
    static const char keep_thread[] = "\x49\x89\xc3"; /* mov r11, rax */
    struct cursor rest = cursor_at(chunk, TLS_ACCESS_BYTES);
    while (!(rest = cursor_after(rest, keep_thread, strlen(keep_thread))).failed) {
        const size_t offset = chunk.left - rest.left - strlen(keep_thread) - TLS_ACCESS_BYTES;
        struct hijack_code found = {.is_direct = true};
        const bool has_thread = read_tls_access(cursor_at(chunk, offset), address + offset, &found);
        for (size_t skipped = 0; has_thread && skipped < MAX_RESTORING_BYTES; skipped++) {
            if (read_aot_sequence(cursor_at(rest, skipped), &found)) {
                *code = found;
                return true;
            }
        }
    }
    return false;
}

int hijack_read_tls_index(const struct target *target, uint64_t address, struct hijack_place *place)
{
    uint64_t index[2];
    if (target_read(target, address, index, sizeof(index)) < 0 || !index[0])
        return -EAGAIN;
    place->tls_module = index[0];
    place->tls_offset = index[1];
    return 0;
}

void hijack_correct_rule(const struct target *target, uint64_t start, struct unwind_rule *rule)
{
    /* Compiled functions save rbp, which spares them the read. */
    if (rule->cfa.base != REGISTER_SP || rule->cfa.offset < 16 || rule->fp.kind != PLACE_UNCHANGED)
        return;
    uint8_t bytes[16];
    struct cursor prologue = target_read_up_to(target, start, bytes, sizeof(bytes));
    if (ACCEPT(&prologue, "\x50\x55\x53\x41\x57\x41\x56\x41\x55\x41\x54")) /* push rax, rbp, rbx, and r15 to r12 */
        rule->cfa.offset -= 8;
}
