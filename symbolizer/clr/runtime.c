#include "symbolizer/clr/runtime.h"

#include "symbolizer/assembly/bundle.h"
#include "symbolizer/native/symbols.h"

#define MAX_DESCRIPTOR_BYTES MIB

static unsigned read_decimal(struct cursor *in)
{
    unsigned value = 0;
    for (unsigned digits = 0; digits < 8 && in->left > 0 && is_digit(in->at[0]); digits++)
        value = value * 10 + (cursor_u8(in) - '0');
    (void)cursor_accept(in, ".", 1);
    return value;
}

struct clr_version clr_version_find(struct cursor bytes, const char *prefix)
{
    struct cursor in = cursor_after(bytes, prefix, strlen(prefix));
    struct clr_version version = {0};
    version.major = read_decimal(&in);
    version.minor = read_decimal(&in);
    version.patch = read_decimal(&in);
    return version;
}

/* The stamp reads `@(#)Version 10.0.1226.42308`: patch 12, built in the year 26. */
static struct clr_version find_version(struct cursor data)
{
    struct clr_version version = clr_version_find(data, "@(#)Version ");
    version.patch /= 100;
    return version;
}

bool clr_file_recognise(const struct elf_file *elf, struct clr_file *ret_file)
{
    const uint64_t dac_table = symbols_find_export(elf, "g_dacTable");
    if (!dac_table)
        return false;
    const struct cursor data = elf_file_section(elf, ".data", NULL);
    *ret_file = (struct clr_file){
        .version = find_version(data),
        .bundle_offset = bundle_find_contents(data),
        .dac_table = dac_table,
        .descriptor = symbols_find_export(elf, "DotNetRuntimeContractDescriptor"),
    };
    return true;
}

void clr_runtime_init(struct clr_runtime *runtime, const struct target *target, const struct clr_file *file,
                      uint64_t load_bias)
{
    const struct clr_layout *layout = clr_layout_find(file->version.major);
    *runtime = (struct clr_runtime){
        .target = target,
        .file = *file,
        .load_bias = load_bias,
        .is_known_version = layout != NULL,
        .trust = layout ? CLR_LAYOUT_PRESUMED : CLR_LAYOUT_GUESSED,
        .layout = layout ? *layout : *clr_layout_newest(),
    };
}

static void apply_descriptor(struct clr_runtime *runtime)
{
    uint8_t bytes[40];
    struct cursor in =
        target_read_up_to(runtime->target, runtime->load_bias + runtime->file.descriptor, bytes, sizeof(bytes));
    if (!runtime->file.descriptor || !cursor_accept(&in, "DNCCDAC", 8))
        return;
    cursor_skip(&in, 4); /* flags */
    const uint32_t json_size = cursor_u32(&in);
    const uint64_t json_address = cursor_u64(&in);
    const uint32_t pointer_count = cursor_u32(&in);
    cursor_skip(&in, 4);
    const uint64_t pointers = cursor_u64(&in);

    AUTO_FREE char *json = json_size <= MAX_DESCRIPTOR_BYTES ? malloc(json_size + 1) : NULL;
    struct clr_descriptor descriptor;
    if (!json || target_read(runtime->target, json_address, json, json_size) < 0 ||
        clr_descriptor_apply(cursor_over(json, json_size), !runtime->is_known_version, &runtime->layout, &descriptor) <
            0)
        return;
    runtime->has_known_contracts = descriptor.has_known_contracts;
    for (enum clr_global global = 0; global < CLR_GLOBAL_COUNT; global++)
        if (descriptor.slots[global] >= 0 && (uint32_t)descriptor.slots[global] < pointer_count)
            runtime->globals[global] = target_follow(runtime->target, pointers, 8 * (uint64_t)descriptor.slots[global]);
}

uint64_t clr_runtime_code_root(struct clr_runtime *runtime)
{
    if (runtime->code_root)
        return runtime->code_root;
    /* The runtime fills this table as it starts. */
    const uint64_t first_entry = target_follow(runtime->target, runtime->load_bias + runtime->file.dac_table, 0);
    if (!first_entry)
        return 0;
    apply_descriptor(runtime);
    runtime->code_root = runtime->globals[CLR_GLOBAL_CODE_MAP];
    if (!runtime->code_root)
        runtime->code_root =
            runtime->layout.has_relative_dac_table ? runtime->load_bias + (uint32_t)first_entry : first_entry;
    return runtime->code_root;
}

bool clr_runtime_is_continuation(const struct clr_runtime *runtime, uint64_t type)
{
    const uint64_t base = target_follow(runtime->target, runtime->globals[CLR_GLOBAL_CONTINUATION_TYPE], 0);
    return base && clr_runtime_is_trusted(runtime) &&
           target_follow(runtime->target, type, runtime->layout.type_parent) == base;
}
