#include "symbolizer/native/native_image.h"

#include <inttypes.h>
#include <zlib.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"
/* libdw keeps a copy of each entry that it passes. */
#define DEBUG_FRAME_GROWTH 4

int native_image_new(const char *name, struct blob *bytes, struct native_image **ret_image)
{
    struct native_image *image = calloc(1, sizeof(*image));
    if (!image)
        return -ENOMEM;
    image->name = name;
    const int result = elf_file_init(&image->file, bytes);
    if (result < 0)
        native_image_free(image);
    else
        *ret_image = image;
    return result;
}

void native_image_free(struct native_image *image)
{
    if (!image)
        return;
    struct blob *debug_bytes = image->debug_file.bytes;
    if (image->cfi)
        (void)dwarf_cfi_end(image->cfi);
    debug_sections_close(&image->debug_frames);
    tableless_code_done(&image->tableless);
    line_table_done(&image->lines);
    symbol_table_done(&image->symbols);
    frame_set_done(&image->frames);
    hash_map_done(&image->work_by_function);
    elf_file_done(&image->debug_file);
    elf_file_done(&image->file);
    blob_free(debug_bytes);
    free(image);
}

size_t native_image_bytes(const struct native_image *image)
{
    return frame_set_bytes(&image->frames) +
           (image->debug_file.elf ? blob_allowance(image->debug_file.bytes)->used : 0);
}

void native_image_open_tables(struct native_image *image)
{
    if (!image->has_tried_cfi && eh_frame_init(&image->tables, &image->file))
        image->cfi = dwarf_getcfi_elf(image->file.elf);
    image->has_tried_cfi = true;
}

static int find_in_eh_frame(struct native_image *image, uint64_t address, struct unwind_rule *ret_rule)
{
    native_image_open_tables(image);
    return image->cfi && eh_frame_load_entry(&image->tables, address) ? cfi_rule(image->cfi, address, ret_rule)
                                                                      : -ENOENT;
}

static const struct elf_file *file_with_dwarf(const struct native_image *image)
{
    return image->debug_file.elf ? &image->debug_file : &image->file;
}

static int find_in_debug_frame(struct native_image *image, uint64_t address, struct unwind_rule *ret_rule)
{
    static const char *const names[DEBUG_SECTIONS_MAX] = {".debug_frame"};
    if (!image->has_tried_debug_frames)
        (void)debug_sections_open(&image->debug_frames, file_with_dwarf(image), names, DEBUG_FRAME_GROWTH);
    image->has_tried_debug_frames = true;
    Dwarf_CFI *cfi = image->debug_frames.dwarf ? dwarf_getcfi(image->debug_frames.dwarf) : NULL;
    struct unwind_rule rule;
    const int result = cfi ? cfi_rule(cfi, address, &rule) : -ENOENT;
    if (result < 0)
        return result;
    /* musl's tables for its assembly are made by a script, which does not know that a new thread has a new stack. */
    if (!ARCHITECTURE_LINK_REGISTER && rule.kind == UNWIND_TABLE && rule.cfa.base == REGISTER_SP &&
        rule.cfa.offset <= 0)
        return -ENOENT;
    *ret_rule = rule;
    return 0;
}

int native_image_rule(struct native_image *image, uint64_t address, struct unwind_rule *ret_rule)
{
    const int result = find_in_eh_frame(image, address, ret_rule);
    return result == -ENOENT ? find_in_debug_frame(image, address, ret_rule) : result;
}

bool native_image_derive_rule(struct native_image *image, uint64_t address, struct unwind_rule *ret_rule)
{
    native_image_open_tables(image);
    return tableless_code_rule(&image->tableless, &image->file, &image->tables, address, ret_rule);
}

bool native_image_find_function(struct native_image *image, uint64_t address, struct eh_function *ret_function)
{
    native_image_open_tables(image);
    return eh_frame_find_function(&image->tables, address, ret_function);
}

bool native_image_read_lines(struct native_image *image, uint64_t start, uint64_t size)
{
    if (!image->has_tried_lines)
        (void)line_table_read(&image->lines, file_with_dwarf(image), start, size);
    image->has_tried_lines = true;
    return image->lines.rows.count > 0;
}

static void describe(const struct frame *frame, struct frame_name *name)
{
    struct native_image *image = frame->owner;
    if (!image->has_tried_symbols &&
        (!image->debug_file.elf || symbol_table_add(&image->symbols, &image->debug_file) < 0))
        (void)symbol_table_add(&image->symbols, &image->file);
    image->has_tried_symbols = true;

    name->kind = FRAME_NATIVE;
    text_add(&name->module, image->name);
    const struct symbol *symbol = symbol_table_find(&image->symbols, frame->key);
    if (symbol) {
        symbols_demangle(symbol->name, false, &name->display);
        symbols_demangle(symbol->name, true, &name->raw);
        return;
    }
    struct unwind_rule rule;
    const bool has_entry = find_in_eh_frame(image, frame->key, &rule) != -ENOENT;
    frame_name_set_placeholder(name, FRAME_NATIVE, image->name);
    text_printf(&name->raw, "%s+0x%" PRIx64, image->name,
                has_entry ? eh_frame_function_start(&image->tables, frame->key) : frame->key);
}

struct frame *native_image_frame(struct native_image *image, uint64_t address)
{
    return frame_set_get(&image->frames, describe, image, address);
}

const struct native_image *native_image_of(const struct frame *frame)
{
    return frame->describe == describe ? frame->owner : NULL;
}

bool native_image_wants_debug_file(const struct native_image *image)
{
    return image->frames.by_key.count > 0 && !image->debug_file.elf &&
           elf_file_section(&image->file, ".symtab", NULL).failed;
}

static bool is_same_build(const struct native_image *image, const struct elf_file *debug_file)
{
    const struct cursor wanted = elf_file_build_id(&image->file);
    if (wanted.left > 0) {
        const struct cursor found = elf_file_build_id(debug_file);
        return found.left == wanted.left && memcmp(found.at, wanted.at, wanted.left) == 0;
    }
    uint32_t crc;
    if (!elf_file_debug_link(&image->file, &crc) || blob_size(debug_file->bytes) > ELF_MAX_SECTION_BYTES)
        return false;
    const struct cursor whole = blob_range(debug_file->bytes, 0, blob_size(debug_file->bytes));
    return !whole.failed && crc32_z(0, whole.at, whole.left) == crc;
}

int native_image_adopt_debug_file(struct native_image *image, struct blob *bytes)
{
    struct elf_file debug_file;
    int result = elf_file_init(&debug_file, bytes);
    if (result == 0 && (image->debug_file.elf || !is_same_build(image, &debug_file) ||
                        elf_file_section(&debug_file, ".symtab", NULL).failed))
        result = -ESTALE;
    if (result < 0) {
        elf_file_done(&debug_file);
        blob_free(bytes);
        return result;
    }
    image->debug_file = debug_file;
    symbol_table_done(&image->symbols);
    image->has_tried_symbols = false;
    image->has_tried_debug_frames = image->debug_frames.dwarf != NULL;
    return 0;
}

void native_image_find_debug_file_in(struct native_image *image, const struct target *target, const char *folder)
{
    uint32_t crc;
    const char *link = image->debug_file.elf ? NULL : elf_file_debug_link(&image->file, &crc);
    AUTO_TEXT struct text path = {0};
    struct blob *bytes;
    text_printf(&path, "%s/%s", folder, link ? link : "");
    if (link && target->open_path(target->context, FILE_ROOT_HOST, text_string(&path), &bytes) == 0)
        (void)native_image_adopt_debug_file(image, bytes);
}

void native_image_add_build_id(const struct native_image *image, struct text *out)
{
    for (struct cursor id = elf_file_build_id(&image->file); id.left > 0;)
        text_printf(out, "%02x", cursor_u8(&id));
}

void native_image_find_debug_file(struct native_image *image, const struct target *target, const char *path)
{
    if (image->has_tried_local_debug_files)
        return;
    image->has_tried_local_debug_files = true;
    if (!native_image_wants_debug_file(image))
        return;

    struct text candidates[4] = {0};
    AUTO_TEXT struct text id = {0};
    native_image_add_build_id(image, &id);
    if (id.length > 2)
        text_printf(&candidates[0], SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id.bytes, id.bytes + 2);
    uint32_t crc;
    const char *link = elf_file_debug_link(&image->file, &crc);
    if (link && path[0] == '/') {
        const int folder_length = (int)(path_file_name(path) - path);
        text_printf(&candidates[1], "%.*s%s", folder_length, path, link);
        text_printf(&candidates[2], "%.*s.debug/%s", folder_length, path, link);
        text_printf(&candidates[3], SYSTEM_DEBUG_FOLDER "%.*s%s", folder_length, path, link);
    }

    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        /* The host is asked by build id only: a path that the target chose must not lead outside its root. */
        const enum file_root last_root = i == 0 ? FILE_ROOT_HOST : FILE_ROOT_TARGET;
        for (enum file_root root = FILE_ROOT_TARGET; root <= last_root; root++) {
            struct blob *bytes;
            if (!image->debug_file.elf && candidates[i].length > 0 &&
                target->open_path(target->context, root, candidates[i].bytes, &bytes) == 0)
                (void)native_image_adopt_debug_file(image, bytes);
        }
        text_done(&candidates[i]);
    }
}
