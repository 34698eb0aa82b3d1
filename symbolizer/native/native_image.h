/* A native library or executable: its unwind rules, its frames and their names. */
#pragma once

#include "symbolizer/frame.h"
#include "symbolizer/native/debug_sections.h"
#include "symbolizer/native/line_table.h"
#include "symbolizer/native/symbols.h"
#include "symbolizer/native/tableless_code.h"
#include "symbolizer/target.h"
#include "symbolizer/unwind/cfi.h"

struct native_image {
    const char *name;
    struct elf_file file;
    struct elf_file debug_file; /* its `bytes` are the image's own; NULL if there is none */
    struct eh_frame tables;
    Dwarf_CFI *cfi;
    struct debug_sections debug_frames;
    struct tableless_code tableless;
    struct line_table lines;
    struct symbol_table symbols;
    struct frame_set frames;
    bool is_runtime; /* it has been searched for the next */
    struct hash_map work_by_function;
    bool has_tried_cfi, has_tried_debug_frames, has_tried_lines, has_tried_symbols, has_tried_local_debug_files;
};

/* `name` and `bytes` must outlive the image. */
int native_image_new(const char *name, struct blob *bytes, struct native_image **ret_image);
void native_image_free(struct native_image *image);
/* Its memory, apart from what the file's allowance pays for. */
size_t native_image_bytes(const struct native_image *image);

/* Does its work once, and is called by the functions that need it. */
void native_image_open_tables(struct native_image *image);
/* Addresses are in the file's own address space. The rule is from .eh_frame, or else from .debug_frame. */
int native_image_rule(struct native_image *image, uint64_t address, struct unwind_rule *ret_rule);
/* For an address that neither covers: the rule that the instructions around it give. */
bool native_image_derive_rule(struct native_image *image, uint64_t address, struct unwind_rule *ret_rule);
bool native_image_find_function(struct native_image *image, uint64_t address, struct eh_function *ret_function);
/* Reads the lines of that range, once. Gives whether it has any. */
bool native_image_read_lines(struct native_image *image, uint64_t start, uint64_t size);
struct frame *native_image_frame(struct native_image *image, uint64_t address);
/* NULL unless the frame is one of those. Its key is the address. */
const struct native_image *native_image_of(const struct frame *frame);

/* Whether samples have been in the image, and neither it nor a debug file has a full symbol table. */
bool native_image_wants_debug_file(const struct native_image *image);
/* Takes over `bytes`. -ESTALE if they are not the debug file of this very build. */
int native_image_adopt_debug_file(struct native_image *image, struct blob *bytes);
/* Looks once in the usual places, under the target's root and then the host's. `path` is the image's, in the target. */
void native_image_find_debug_file(struct native_image *image, const struct target *target, const char *path);
/* Tries the file that its debug link names, in a folder of the host's. */
void native_image_find_debug_file_in(struct native_image *image, const struct target *target, const char *folder);
/* Appends the build id in hex; nothing if there is none. */
void native_image_add_build_id(const struct native_image *image, struct text *out);
