/* A copy of what the runtime keeps in front of a JIT method: its MethodDesc and its unwind data. */
#pragma once

#include "symbolizer/clr/runtime.h"
#include "symbolizer/unwind/unwind_info.h"

struct method_body {
    uint64_t start;
    uint32_t size;
    uint32_t function_count;
    uint64_t method_desc, debug_info;
    struct runtime_function *functions; /* code offsets count from `start`; the others from `unwind_bytes` */
    uint8_t *unwind_bytes;
    size_t unwind_size;
};

int method_body_read(const struct clr_runtime *runtime, uint64_t start, struct method_body *ret_body);
bool method_body_find_function(const struct method_body *body, uint64_t address, struct managed_function *ret_function);
uint64_t method_body_hash(const struct method_body *body);
void method_body_done(struct method_body *body);
