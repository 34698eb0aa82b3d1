/* Real assemblies and a real library, whole and damaged. */
#include "tests/unit/support.h"

#include <stdio.h>

#include "base/io.h"
#include "symbolizer/assembly/assembly.h"
#include "symbolizer/native/native_image.h"

struct census {
    size_t functions, named, with_rule;
};

static struct census take_census(const struct text *file)
{
    struct census census = {0};
    struct blob *bytes;
    struct assembly *assembly = NULL;
    assert_int_equal(blob_from_bytes(file->bytes, file->length, &bytes), 0);
    const uint32_t count = assembly_new(bytes, 0, false, "file", &assembly) == 0 ? assembly->code.function_count : 0;
    AUTO(frame_name_done) struct frame_name name = {0};
    for (uint32_t i = 0; i < MIN(count, 200000); i++) {
        struct managed_function function;
        struct unwind_rule rule;
        struct frame *frame;
        census.functions++;
        if (!assembly_find_function(assembly, 0, r2r_image_function(&assembly->code, i).end - 1, &function, &frame))
            continue;
        frame_describe(frame, &name);
        census.named += !name.is_placeholder;
        census.with_rule += unwind_info_rule(function.unwind_info, function.executed, &rule) == 0;
    }
    assembly_free(assembly);
    blob_free(bytes);
    return census;
}

static void every_precompiled_function_of_every_framework_has_a_name_and_a_rule(void **state)
{
    AUTO_FREE char *folders = strdup(path_from_environment("FRAMEWORKS"));
    char *rest = folders;
    for (const char *path; (path = strsep(&rest, ":"));) {
        AUTO_CLOSEDIR DIR *folder = opendir(path);
        size_t total = 0;
        for (const struct dirent *entry; folder && (entry = readdir(folder));) {
            AUTO_TEXT struct text file = {0};
            if (!string_ends_with(entry->d_name, ".dll"))
                continue;
            assert_int_equal(io_read_file(dirfd(folder), entry->d_name, 64 * MIB, &file), 0);
            const struct census census = take_census(&file);
            if (census.named != census.functions || census.with_rule != census.functions)
                fail_msg("%s/%s: of %zu functions, %zu named and %zu with a rule", path, entry->d_name,
                         census.functions, census.named, census.with_rule);
            total += census.functions;
        }
        assert_true(total > 100000);
    }
}

static struct assembly *open_copy(struct text *file, struct blob **ret_bytes)
{
    struct assembly *assembly;
    assert_int_equal(blob_from_bytes(file->bytes, file->length, ret_bytes), 0);
    assert_int_equal(assembly_new(*ret_bytes, 0, false, "file", &assembly), 0);
    return assembly;
}

static char *at_rva(struct text *file, const struct assembly *assembly, uint64_t rva)
{
    uint64_t offset = 0;
    assert_true(pe_image_offset_of_rva(&assembly->pe, rva, &offset));
    return file->bytes + offset;
}

static void damaged_metadata_costs_names_but_no_rules(void **state)
{
    AUTO_TEXT struct text file = read_whole_file(path_from_environment("SMALL_ASSEMBLY"));
    const struct census whole = take_census(&file);
    struct blob *bytes;
    struct assembly *assembly = open_copy(&file, &bytes);

    /* A type that is nested in itself. */
    char *nesting = at_rva(&file, assembly, assembly->metadata.tables[TABLE_NESTED_CLASS].rva + 40);
    memcpy(nesting + 2, nesting, 2);
    struct census census = take_census(&file);
    assert_in_range(census.named, whole.named * 8 / 10, whole.named - 1);

    /* Four thousand million modules. */
    memset(at_rva(&file, assembly, assembly->metadata.tables[TABLE_MODULE].rva - 16), 0xff, 16);
    census = take_census(&file);
    assert_int_equal(census.named, 0);
    assert_int_equal(census.with_rule, whole.functions);
    assembly_free(assembly);
    blob_free(bytes);
}

static void spoil(char *start, size_t size, unsigned count, uint64_t *seed)
{
    static const uint8_t extremes[] = {0, 0x7f, 0x80, 0xff};
    while (count-- > 0)
        start[random_below(seed, size)] = (char)(count % 2 ? random_below(seed, 256) : extremes[random_below(seed, 4)]);
}

static void randomly_damaged_assemblies_are_survived(void **state)
{
    uint64_t seed = 5;
    AUTO_TEXT struct text original = read_whole_file(path_from_environment("SMALL_ASSEMBLY"));
    struct blob *bytes;
    struct assembly *assembly = open_copy(&original, &bytes);
    const size_t whole = take_census(&original).named;
    unsigned harmed = 0;
    for (unsigned round = 0; round < 400; round++) {
        AUTO_TEXT struct text file = {0};
        text_append(&file, original.bytes, original.length);
        char *const places[] = {file.bytes, at_rva(&file, assembly, assembly->pe.metadata.rva),
                                at_rva(&file, assembly, assembly->pe.native_header.rva)};
        if (round % 4 < COUNT_OF(places))
            spoil(places[round % 4], 600, 6, &seed);
        else
            spoil(file.bytes, file.length, 2000, &seed);
        text_truncate(&file, 1 + random_below(&seed, 10 * file.length));
        harmed += take_census(&file).named < whole;
    }
    assert_in_range(harmed, 100, 399);
    assembly_free(assembly);
    blob_free(bytes);
}

static size_t count_native_rules_from(const struct text *file, uint64_t start)
{
    struct blob *bytes;
    struct native_image *image = NULL;
    size_t count = 0;
    assert_int_equal(blob_from_bytes(file->bytes, file->length, &bytes), 0);
    AUTO(frame_name_done) struct frame_name name = {0};
    const bool is_elf = native_image_new("file", bytes, &image) == 0;
    for (uint64_t address = start; is_elf && address < 0x1600; address += 7) {
        struct unwind_rule rule;
        count += native_image_rule(image, address, &rule) == 0;
        frame_describe(native_image_frame(image, address), &name);
        (void)elf_file_build_id(&image->file);
    }
    native_image_free(image);
    blob_free(bytes);
    return count;
}

static size_t count_native_rules(const struct text *file)
{
    return count_native_rules_from(file, 0x1000);
}

static void randomly_damaged_libraries_are_survived(void **state)
{
    uint64_t seed = 6;
    AUTO_TEXT struct text original = read_whole_file(path_from_environment("NATIVE_LIBRARY"));
    const size_t whole = count_native_rules(&original);
    unsigned harmed = 0;
    assert_true(whole > 50);
    for (unsigned round = 0; round < 1000; round++) {
        AUTO_TEXT struct text file = {0};
        text_append(&file, original.bytes, original.length);
        spoil(file.bytes, file.length, 150, &seed);
        harmed += count_native_rules(&file) < whole;
    }
    assert_in_range(harmed, 100, 999);
}

static void a_table_without_a_frame_address_gives_no_rule(void **state)
{
    static const char definition[] = "\x0c\x07\x08\x90\x01"; /* CFA = rsp + 8, and the return address below it */
    AUTO_TEXT struct text file = read_whole_file(path_from_environment("NATIVE_LIBRARY"));
    const size_t whole = count_native_rules(&file);
    char *found = memmem(file.bytes, file.length, definition, sizeof(definition) - 1);
    assert_non_null(found);
    memset(found, 0, 3);
    assert_true(count_native_rules(&file) < whole);
}

/* The two libraries have the same code. The linker describes its own stubs, which come first, only in .eh_frame. */
static void a_compressed_debug_frame_gives_what_eh_frame_gives(void **state)
{
    AUTO_TEXT struct text usual = read_whole_file(path_from_environment("NATIVE_LIBRARY"));
    AUTO_TEXT struct text other = read_whole_file(path_from_environment("NATIVE_LIBRARY_WITH_DEBUG_FRAME"));
    const uint64_t behind_stubs = 0x1100;
    assert_true(count_native_rules_from(&usual, behind_stubs) > 50);
    assert_int_equal(count_native_rules_from(&other, behind_stubs), count_native_rules_from(&usual, behind_stubs));
    char *name = memmem(other.bytes, other.length, ".debug_frame", strlen(".debug_frame"));
    assert_non_null(name);
    name[1] = 'x';
    assert_true(count_native_rules(&other) < count_native_rules(&usual) / 2);
}

static void compare_with_a_whole_reading(const char *path)
{
    AUTO_TEXT struct text file = read_whole_file(path);
    struct blob *bytes[2];
    struct native_image *images[2];
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        assert_int_equal(blob_from_bytes(file.bytes, file.length, &bytes[i]), 0);
        assert_int_equal(native_image_new("file", bytes[i], &images[i]), 0);
    }
    assert_false(blob_range(bytes[0], 0, file.length).failed);

    size_t found = 0;
    for (uint64_t address = file.length; address > 2003; address -= 2003) {
        struct unwind_rule rules[2] = {0};
        const int result = native_image_rule(images[0], address, &rules[0]);
        assert_int_equal(native_image_rule(images[1], address, &rules[1]), result);
        assert_int_equal(rules[0].cfa.offset, rules[1].cfa.offset);
        found += result == 0;
    }
    assert_true(found > 1000);
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        native_image_free(images[i]);
        blob_free(bytes[i]);
    }
}

/* .NET 6 was linked by gold, and the later ones by other linkers. */
static void reading_on_demand_finds_every_rule_of_every_runtime(void **state)
{
    AUTO_FREE char *folders = strdup(path_from_environment("FRAMEWORKS"));
    char *rest = folders;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        AUTO_TEXT struct text path = {0};
        text_printf(&path, "%s/libcoreclr.so", folder);
        compare_with_a_whole_reading(path.bytes);
    }
}

static void a_name_that_expands_exponentially_stays_mangled(void **state)
{
    AUTO_TEXT struct text mangled = {0};
    AUTO_TEXT struct text shown = {0};
    text_add(&mangled, "_Z1f1AIiiE");
    for (int level = 0; level < 34; level++)
        text_printf(&mangled, "S_IS%c_S%c_E", "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[level],
                    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[level]);
    symbols_demangle(mangled.bytes, true, &shown);
    assert_string_equal(shown.bytes, mangled.bytes);
    text_truncate(&mangled, strlen("_Z1f1AIiiES_IS0_S0_E"));
    text_clear(&shown);
    symbols_demangle(mangled.bytes, true, &shown);
    assert_string_equal(shown.bytes, "f(A<int, int>, A<A<int, int>, A<int, int> >)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_precompiled_function_of_every_framework_has_a_name_and_a_rule),
        cmocka_unit_test(damaged_metadata_costs_names_but_no_rules),
        cmocka_unit_test(randomly_damaged_assemblies_are_survived),
        cmocka_unit_test(randomly_damaged_libraries_are_survived),
        cmocka_unit_test(a_table_without_a_frame_address_gives_no_rule),
        cmocka_unit_test(a_compressed_debug_frame_gives_what_eh_frame_gives),
        cmocka_unit_test(reading_on_demand_finds_every_rule_of_every_runtime),
        cmocka_unit_test(a_name_that_expands_exponentially_stays_mangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
