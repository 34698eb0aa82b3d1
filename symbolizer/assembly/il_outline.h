/* A method's IL, reduced to the instructions that can become machine code, and to whom they call. */
#pragma once

#include "base/array.h"
#include "symbolizer/assembly/metadata.h"

#define IL_MAX_BYTES 262144U
#define IL_HEAVY 4U

/* From the least to the most that an instruction can lead to. */
enum il_effect {
    IL_NOTHING,      /* it only names a value; an outline has none of these */
    IL_KEEPS_RESULT, /* it puts what a call has returned in a variable */
    IL_ASSIGNS,      /* any other value */
    IL_COMPUTES,
    IL_BRANCHES,
    IL_STORES,      /* to memory, which may take a write barrier */
    IL_USES_HELPER, /* it may call the runtime: to allocate, to cast, to find a static field */
    IL_CREATES,     /* it allocates, and calls a constructor */
    IL_CALLS,
    IL_DISPATCHES, /* a call that may be virtual */
};

/* The keys of a method's name and of its type's. Either is 0 if it is not known. */
struct il_name {
    uint32_t method, type;
};

struct il_step {
    uint32_t offset;
    struct il_name callee;
    enum il_effect effect;
    bool may_divide;
    uint8_t weight; /* 1 for quick arithmetic, 0 for less, and IL_HEAVY for what may take long */
    uint32_t row;   /* of the callee, if it is defined in the same module and is not virtual */
};

struct il_outline {
    ARRAY(struct il_step) steps;
    struct il_name name; /* its own */
    bool is_virtual, may_be_inlined;
};

/* Fills a zeroed `outline` for a row of MethodDef. It must be released after a failure too. */
int il_outline_read(const struct metadata *metadata, uint32_t row, struct il_outline *outline);
/* The same for the instructions alone. */
int il_outline_parse(struct cursor code, const struct metadata *metadata, struct il_outline *outline);
/* For when it is not known which calls were inlined: gives each call between two offsets the weight of its method, and
 * sets `may_divide` unless the IL rules that out. */
void il_outline_follow_calls(const struct metadata *metadata, struct il_outline *outline, uint32_t start, uint32_t end);
void il_outline_done(struct il_outline *outline);

/* Equal for a method's own name and for the name by which it is called: type arguments, parameters and the interface of
 * an explicit implementation do not count. Never 0. */
uint32_t il_name_key(const char *method);
/* Of a frame's raw name, such as `[Shop] Shop.Cart`1[System.__Canon]::Add(int32)`. */
struct il_name il_name_of_raw(const char *raw);
/* Whether a call names that method, or one that it may override. */
bool il_step_names(const struct il_step *call, struct il_name method, bool may_be_virtual);
/* Of a call that does not tell whom it reaches: that of a delegate or a function pointer. */
uint32_t il_indirect_key(void);
