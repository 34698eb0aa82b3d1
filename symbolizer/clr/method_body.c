#include "symbolizer/clr/method_body.h"

#include "base/hash_map.h"
#include "base/macros.h"

#define MAX_FUNCTIONS 16384U
#define MAX_CODE_BYTES (16 * MIB)
#define MAX_UNWIND_BYTES MIB

/* Makes the offsets relative, and gives the range of the UNWIND_INFO starts. */
static int rebase_functions(struct method_body *body, uint64_t *ret_unwind_address, size_t *ret_last_offset)
{
    const uint32_t first_begin = body->functions[0].begin;
    uint32_t lowest = UINT32_MAX;
    uint32_t highest = 0;
    for (struct runtime_function *at = body->functions; at < body->functions + body->function_count; at++) {
        at->begin -= first_begin;
        at->end -= first_begin;
        if (at->begin < body->size || at->end <= at->begin || at->end > MAX_CODE_BYTES)
            return -EBADMSG;
        body->size = at->end;
        lowest = MIN(lowest, at->unwind_info);
        highest = MAX(highest, at->unwind_info);
    }
    for (uint32_t i = 0; i < body->function_count; i++)
        body->functions[i].unwind_info -= lowest;
    *ret_unwind_address = body->start - first_begin + lowest;
    *ret_last_offset = highest - lowest;
    return highest - lowest <= MAX_UNWIND_BYTES ? 0 : -EBADMSG;
}

static int read_unwind_bytes(const struct target *target, uint64_t address, size_t last_offset,
                             struct method_body *body)
{
    AUTO_FREE uint8_t *bytes = malloc(last_offset + UNWIND_INFO_MAX_BYTES);
    if (!bytes)
        return -ENOMEM;
    const struct cursor in = target_read_up_to(target, address, bytes, last_offset + UNWIND_INFO_MAX_BYTES);
    body->unwind_size = last_offset + unwind_info_size(cursor_at(in, last_offset));
    if (body->unwind_size <= last_offset || body->unwind_size > in.left)
        return -EFAULT;
    body->unwind_bytes = malloc(body->unwind_size);
    if (!body->unwind_bytes)
        return -ENOMEM;
    memcpy(body->unwind_bytes, bytes, body->unwind_size);
    return 0;
}

static int read_functions(const struct clr_runtime *runtime, struct method_body *body)
{
    const struct clr_layout *layout = &runtime->layout;
    const uint64_t header_address = target_follow(runtime->target, body->start - 8, 0);
    uint8_t bytes[128];
    const struct cursor header = target_read_up_to(runtime->target, header_address, bytes, sizeof(bytes));
    if (header.failed)
        return -EFAULT;
    body->debug_info = cursor_field(header, layout->header_debug_info, 8);
    body->method_desc = cursor_field(header, layout->header_method_desc, 8);
    body->function_count = (uint32_t)cursor_field(header, layout->header_function_count, 4);
    if (body->function_count == 0 || body->function_count > MAX_FUNCTIONS)
        return -EBADMSG;

    const size_t size = (size_t)body->function_count * RUNTIME_FUNCTION_BYTES;
    struct cursor in = cursor_at(header, layout->header_functions);
    AUTO_FREE uint8_t *table = size > in.left ? malloc(size) : NULL;
    if (table)
        in = target_read_up_to(runtime->target, header_address + layout->header_functions, table, size);
    body->functions = calloc(body->function_count, sizeof(*body->functions));
    for (uint32_t i = 0; body->functions && i < body->function_count && !in.failed; i++) {
        struct runtime_function *function = &body->functions[i];
        *function = runtime_function_read(&in);
        const uint64_t info = body->start - body->functions[0].begin + function->unwind_info;
        uint8_t word[4];
        if (!function->end)
            function->end =
                function->begin + unwind_info_code_size(target_read_up_to(runtime->target, info, word, sizeof(word)));
    }
    return body->functions && !in.failed ? 0 : -EFAULT;
}

int method_body_read(const struct clr_runtime *runtime, uint64_t start, struct method_body *ret_body)
{
    struct method_body body = {.start = start};
    uint64_t unwind_address;
    size_t last_offset;
    int result = read_functions(runtime, &body);
    if (result == 0)
        result = rebase_functions(&body, &unwind_address, &last_offset);
    if (result == 0)
        result = read_unwind_bytes(runtime->target, unwind_address, last_offset, &body);
    if (result < 0)
        method_body_done(&body);
    else
        *ret_body = body;
    return result;
}

bool method_body_find_function(const struct method_body *body, uint64_t address, struct managed_function *ret_function)
{
    const uint64_t offset = address - body->start;
    for (uint32_t i = 0; i < body->function_count; i++) {
        const struct runtime_function *function = &body->functions[i];
        if (offset >= function->begin && offset < function->end) {
            *ret_function = (struct managed_function){
                .start = body->start + function->begin,
                .end = body->start + function->end,
                .executed = (uint32_t)offset - function->begin,
                .unwind_info = cursor_at(cursor_over(body->unwind_bytes, body->unwind_size), function->unwind_info),
                .is_funclet = i > 0,
            };
            return true;
        }
    }
    return false;
}

uint64_t method_body_hash(const struct method_body *body)
{
    const uint64_t hash =
        hash_bytes(body->functions, body->function_count * sizeof(*body->functions), body->method_desc);
    return hash_bytes(body->unwind_bytes, body->unwind_size, hash);
}

void method_body_done(struct method_body *body)
{
    free(body->functions);
    free(body->unwind_bytes);
    *body = (struct method_body){0};
}
