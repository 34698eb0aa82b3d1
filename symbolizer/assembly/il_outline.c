#include "symbolizer/assembly/il_outline.h"

#include "base/hash_map.h"
#include "base/macros.h"

#define MAX_FOLLOWED_CALLS 200U
#define MAX_FOLLOWED_DEPTH 8U

enum {
    OPCODE_SWITCH = 0x45,
    OPCODE_ADD = 0x58,
    OPCODE_DIVIDE = 0x5b,
    OPCODE_UNSIGNED_REMAINDER = 0x5e,
    OPCODE_FIRST_CONVERSION = 0x67,
    OPCODE_LAST_CONVERSION = 0x6e,
    OPCODE_ESCAPE = 0xfe,
    ESCAPED = 0x100,
    OPCODE_CONSTRAINED = ESCAPED + 0x16,

    HEADER_FORM_MASK = 3,
    HEADER_TINY = 2,
    HEADER_FAT = 3,
    FAT_HEADER_BYTES = 12,

    METHOD_DEF_FLAGS_COLUMN = 2,
    METHOD_IS_VIRTUAL = 0x40,
    METHOD_NO_INLINING = 8,
    PARENT_IS_TYPE_SPEC = 4,
    ELEMENT_GENERIC_INSTANCE = 0x15,
};

/* Each row holds up to the next one's opcode. */
static const struct opcode_run {
    uint16_t first;
    uint8_t operand_bytes;
    uint8_t effect;
} opcode_runs[] = {
    {0x00, 0, IL_NOTHING},               /* nop, ldarg.0, ldloc.0 */
    {0x0a, 0, IL_ASSIGNS},               /* stloc.0 */
    {0x0e, 1, IL_NOTHING},               /* ldarg.s */
    {0x10, 1, IL_ASSIGNS},               /* starg.s */
    {0x11, 1, IL_NOTHING},               /* ldloc.s */
    {0x13, 1, IL_ASSIGNS},               /* stloc.s */
    {0x14, 0, IL_NOTHING},               /* ldnull, ldc.i4.0 */
    {0x1f, 1, IL_NOTHING},               /* ldc.i4.s */
    {0x20, 4, IL_NOTHING},               /* ldc.i4 */
    {0x21, 8, IL_NOTHING},               /* ldc.i8 */
    {0x22, 4, IL_NOTHING},               /* ldc.r4 */
    {0x23, 8, IL_NOTHING},               /* ldc.r8 */
    {0x24, 0, IL_NOTHING},               /* dup, pop */
    {0x27, 4, IL_CALLS},                 /* jmp, call, calli */
    {0x2a, 0, IL_NOTHING},               /* ret */
    {0x2b, 1, IL_NOTHING},               /* br.s */
    {0x2c, 1, IL_BRANCHES},              /* brfalse.s */
    {0x38, 4, IL_NOTHING},               /* br */
    {0x39, 4, IL_BRANCHES},              /* brfalse, switch */
    {0x46, 0, IL_COMPUTES},              /* ldind */
    {0x51, 0, IL_STORES},                /* stind */
    {0x58, 0, IL_COMPUTES},              /* add, conv */
    {0x6f, 4, IL_DISPATCHES},            /* callvirt */
    {0x70, 4, IL_STORES},                /* cpobj */
    {0x71, 4, IL_COMPUTES},              /* ldobj */
    {0x72, 4, IL_NOTHING},               /* ldstr */
    {0x73, 4, IL_CREATES},               /* newobj */
    {0x74, 4, IL_USES_HELPER},           /* castclass, isinst */
    {0x76, 0, IL_COMPUTES},              /* conv.r.un */
    {0x79, 4, IL_USES_HELPER},           /* unbox */
    {0x7a, 0, IL_USES_HELPER},           /* throw */
    {0x7b, 4, IL_COMPUTES},              /* ldfld */
    {0x7d, 4, IL_STORES},                /* stfld */
    {0x7e, 4, IL_USES_HELPER},           /* ldsfld, stsfld */
    {0x81, 4, IL_STORES},                /* stobj */
    {0x82, 0, IL_COMPUTES},              /* conv.ovf */
    {0x8c, 4, IL_USES_HELPER},           /* box, newarr */
    {0x8e, 0, IL_COMPUTES},              /* ldlen */
    {0x8f, 4, IL_COMPUTES},              /* ldelema */
    {0x90, 0, IL_COMPUTES},              /* ldelem.i1 */
    {0x9b, 0, IL_STORES},                /* stelem.i */
    {0xa2, 0, IL_USES_HELPER},           /* stelem.ref */
    {0xa3, 4, IL_COMPUTES},              /* ldelem */
    {0xa4, 4, IL_USES_HELPER},           /* stelem, unbox.any */
    {0xa6, 0, IL_COMPUTES},              /* conv.ovf */
    {0xc2, 4, IL_USES_HELPER},           /* refanyval */
    {0xc3, 0, IL_COMPUTES},              /* ckfinite */
    {0xc6, 4, IL_COMPUTES},              /* mkrefany, ldtoken */
    {0xd1, 0, IL_COMPUTES},              /* conv.u2, add.ovf, endfinally */
    {0xdd, 4, IL_BRANCHES},              /* leave */
    {0xde, 1, IL_BRANCHES},              /* leave.s */
    {0xdf, 0, IL_STORES},                /* stind.i */
    {0xe0, 0, IL_COMPUTES},              /* conv.u, ceq */
    {ESCAPED + 0x06, 4, IL_COMPUTES},    /* ldftn */
    {ESCAPED + 0x07, 4, IL_USES_HELPER}, /* ldvirtftn */
    {ESCAPED + 0x09, 2, IL_NOTHING},     /* ldarg */
    {ESCAPED + 0x0b, 2, IL_ASSIGNS},     /* starg */
    {ESCAPED + 0x0c, 2, IL_NOTHING},     /* ldloc */
    {ESCAPED + 0x0e, 2, IL_ASSIGNS},     /* stloc */
    {ESCAPED + 0x0f, 0, IL_COMPUTES},    /* localloc, endfilter */
    {ESCAPED + 0x12, 1, IL_NOTHING},     /* unaligned. */
    {ESCAPED + 0x13, 0, IL_NOTHING},     /* volatile., tail. */
    {ESCAPED + 0x15, 4, IL_STORES},      /* initobj */
    {ESCAPED + 0x16, 4, IL_NOTHING},     /* constrained. */
    {ESCAPED + 0x17, 0, IL_USES_HELPER}, /* cpblk, initblk */
    {ESCAPED + 0x19, 1, IL_NOTHING},     /* no. */
    {ESCAPED + 0x1a, 0, IL_USES_HELPER}, /* rethrow */
    {ESCAPED + 0x1c, 4, IL_NOTHING},     /* sizeof */
    {ESCAPED + 0x1d, 0, IL_NOTHING},     /* refanytype, readonly. */
};

static const struct opcode_run *find_run(unsigned opcode)
{
    const struct opcode_run *run = opcode_runs;
    while (run + 1 < opcode_runs + COUNT_OF(opcode_runs) && run[1].first <= opcode)
        run++;
    return run;
}

uint32_t il_name_key(const char *method)
{
    const char *end = method + strcspn(method, "([");
    const char *dot = memrchr(method, '.', (size_t)(end - method));
    const char *start = dot ? dot + 1 : method;
    const char *arguments = start < end ? memchr(start + 1, '<', (size_t)(end - start) - 1) : NULL;
    return (uint32_t)hash_bytes(start, (size_t)((arguments ? arguments : end) - start), 0) | 1;
}

uint32_t il_indirect_key(void)
{
    return il_name_key("Invoke");
}

static uint32_t type_key(const char *start, const char *end)
{
    const char *name = end;
    while (name > start && !strchr(" .+/", name[-1]))
        name--;
    return (uint32_t)hash_bytes(name, (size_t)(end - name), 0) | 1;
}

struct il_name il_name_of_raw(const char *raw)
{
    const char *separator = strstr(raw, "::");
    if (!separator)
        return (struct il_name){0};
    const char *end = separator;
    for (unsigned depth = 0; end > raw && (depth > 0 || end[-1] == ']'); end--)
        depth += (unsigned)((end[-1] == ']') - (end[-1] == '['));
    return (struct il_name){il_name_key(separator + strlen("::")), type_key(raw, end)};
}

bool il_step_names(const struct il_step *call, struct il_name method, bool may_be_virtual)
{
    return method.method && call->callee.method == method.method &&
           (call->callee.type == method.type || !call->callee.type || !method.type ||
            (may_be_virtual && call->effect == IL_DISPATCHES));
}

/* `tag` is 0 for a TypeDef and 1 for a TypeRef. */
static uint32_t key_of_type(const struct metadata *metadata, uint32_t tag, uint32_t row)
{
    const char *name =
        tag <= 1 ? metadata_string(metadata, tag ? TABLE_TYPE_REF : TABLE_TYPE_DEF, row, TYPE_NAME) : NULL;
    return name ? type_key(name, name + strlen(name)) : 0;
}

static struct il_name name_definition(const struct metadata *metadata, uint32_t row)
{
    const char *name = metadata_string(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_NAME);
    const uint32_t type = metadata_search(metadata, TABLE_TYPE_DEF, TYPE_DEF_FIRST_METHOD, row);
    return (struct il_name){name ? il_name_key(name) : il_indirect_key(), key_of_type(metadata, 0, type)};
}

static struct il_name name_reference(const struct metadata *metadata, uint32_t row)
{
    const char *name = metadata_string(metadata, TABLE_MEMBER_REF, row, MEMBER_REF_NAME);
    const uint32_t parent = metadata_cell(metadata, TABLE_MEMBER_REF, row, MEMBER_REF_PARENT);
    struct il_name found = {name ? il_name_key(name) : il_indirect_key(),
                            key_of_type(metadata, parent & 7, parent >> 3)};
    if ((parent & 7) != PARENT_IS_TYPE_SPEC)
        return found;
    struct cursor signature = metadata_blob(metadata, TABLE_TYPE_SPEC, parent >> 3, TYPE_SPEC_SIGNATURE);
    if (cursor_u8(&signature) == ELEMENT_GENERIC_INSTANCE && cursor_u8(&signature)) {
        const uint32_t type = metadata_read_compressed(&signature);
        found.type = key_of_type(metadata, type & 3, type >> 2);
    }
    return found;
}

static bool is_virtual(const struct metadata *metadata, uint32_t row)
{
    return metadata_cell(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_FLAGS_COLUMN) & METHOD_IS_VIRTUAL;
}

static void set_callee(const struct metadata *metadata, uint32_t token, struct il_step *step)
{
    uint32_t table = token >> 24;
    uint32_t row = token & 0xffffff;
    if (table == TABLE_METHOD_SPEC) {
        const uint32_t method = metadata_cell(metadata, TABLE_METHOD_SPEC, row, METHOD_SPEC_METHOD);
        table = method & 1 ? TABLE_MEMBER_REF : TABLE_METHOD_DEF;
        row = method >> 1;
    }
    if (table == TABLE_METHOD_DEF)
        step->callee = name_definition(metadata, row);
    else if (table == TABLE_MEMBER_REF)
        step->callee = name_reference(metadata, row);
    else /* the signature of a function pointer */
        step->callee.method = il_indirect_key();
    if (table != TABLE_METHOD_DEF || is_virtual(metadata, row))
        return;
    step->row = row;
    step->effect = MIN(step->effect, IL_CALLS);
}

int il_outline_parse(struct cursor code, const struct metadata *metadata, struct il_outline *outline)
{
    const size_t size = code.left;
    bool follows_call = false;
    bool is_constrained = false;
    while (code.left > 0) {
        struct il_step step = {.offset = (uint32_t)(size - code.left)};
        unsigned opcode = cursor_u8(&code);
        if (opcode == OPCODE_ESCAPE)
            opcode = ESCAPED + cursor_u8(&code);
        const struct opcode_run *run = find_run(opcode);
        const uint64_t operand = cursor_uint(&code, run->operand_bytes);
        if (opcode == OPCODE_SWITCH)
            cursor_skip(&code, 4 * operand);

        step.effect = run->effect == IL_ASSIGNS && follows_call ? IL_KEEPS_RESULT : run->effect;
        step.may_divide = opcode >= OPCODE_DIVIDE && opcode <= OPCODE_UNSIGNED_REMAINDER;
        if (opcode >= OPCODE_ADD && opcode <= OPCODE_LAST_CONVERSION && !step.may_divide)
            step.weight = opcode < OPCODE_FIRST_CONVERSION;
        else if (step.effect > IL_ASSIGNS)
            step.weight = IL_HEAVY;
        follows_call = step.effect >= IL_CREATES;
        if (follows_call)
            set_callee(metadata, (uint32_t)operand, &step);
        if (is_constrained) /* the call reaches a type argument's own method */
            step.callee.type = 0;
        is_constrained = opcode == OPCODE_CONSTRAINED;
        if (step.effect != IL_NOTHING && ARRAY_PUSH(&outline->steps, step) < 0)
            return -ENOMEM;
    }
    return code.failed ? -EBADMSG : 0;
}

int il_outline_read(const struct metadata *metadata, uint32_t row, struct il_outline *outline)
{
    const uint64_t rva = metadata_cell(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_RVA);
    const struct cursor header = rva ? pe_image_read(metadata->image, rva, FAT_HEADER_BYTES) : cursor_failed();
    const uint64_t first = cursor_field(header, 0, 1);
    const bool is_fat = (first & HEADER_FORM_MASK) == HEADER_FAT;
    const uint64_t size = is_fat ? cursor_field(header, 4, 4) : first >> 2;
    if ((!is_fat && (first & HEADER_FORM_MASK) != HEADER_TINY) || size == 0 || size > IL_MAX_BYTES)
        return -ENOENT;
    outline->name = name_definition(metadata, row);
    outline->is_virtual = is_virtual(metadata, row);
    outline->may_be_inlined =
        !(metadata_cell(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_IMPLEMENTATION) & METHOD_NO_INLINING);
    const struct cursor code = pe_image_read(metadata->image, rva + (is_fat ? FAT_HEADER_BYTES : 1), size);
    return code.left == size ? il_outline_parse(code, metadata, outline) : -EBADMSG;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void follow(const struct metadata *metadata, struct il_step *step, unsigned depth, unsigned *followed)
{
    if (!step->callee.method)
        return;
    AUTO(il_outline_done) struct il_outline callee = {0};
    step->may_divide = !step->row || depth >= MAX_FOLLOWED_DEPTH || ++*followed > MAX_FOLLOWED_CALLS ||
                       il_outline_read(metadata, step->row, &callee) < 0;
    if (step->may_divide)
        return;
    unsigned weight = step->effect == IL_CREATES || !callee.may_be_inlined ? IL_HEAVY : 0;
    ARRAY_FOREACH(inner, &callee.steps) {
        follow(metadata, inner, depth + 1, followed);
        step->may_divide |= inner->may_divide;
        weight += inner->weight;
    }
    step->weight = (uint8_t)MIN(weight, UINT8_MAX);
}

void il_outline_follow_calls(const struct metadata *metadata, struct il_outline *outline, uint32_t start, uint32_t end)
{
    unsigned followed = 0;
    ARRAY_FOREACH(step, &outline->steps)
        if (step->offset >= start && step->offset < end)
            follow(metadata, step, 0, &followed);
}

void il_outline_done(struct il_outline *outline)
{
    ARRAY_DONE(&outline->steps);
}
