#include "symbolizer/pdb_finder.h"

#include <stdarg.h>
#include <stdio.h>

#define MAX_PDBS 16384

struct search {
    struct pdb_finder *finder;
    const struct target *target;
    const struct assembly *assembly;
    struct pdb_reference reference;
    struct portable_pdb *found;
    struct text refusal; /* of the first file that was not used */
};

static void try_bytes(struct search *search, struct blob *bytes, const char *path)
{
    const int result = portable_pdb_new(bytes, search->reference.id, &search->found);
    if (result < 0 && search->refusal.length == 0)
        text_printf(&search->refusal, "%s %s, and was not used", path,
                    result == -ESTALE ? "does not match the assembly that is loaded" : "is no portable PDB");
}

static void try_file(struct search *search, enum file_root root, const char *folder, size_t length, const char *name)
{
    AUTO_TEXT struct text path = {0};
    struct blob *bytes;
    text_printf(&path, "%.*s%s%s", (int)length, folder, length > 0 && folder[length - 1] != '/' ? "/" : "", name);
    if (!search->found && search->target->open_path(search->target->context, root, text_string(&path), &bytes) == 0)
        try_bytes(search, bytes, text_string(&path));
}

static void look(struct search *search, uint64_t address)
{
    const char *written = search->reference.path;
    const char *name = source_path_file_name(written);
    struct blob *bytes;
    if (pdb_reference_unpack(&search->assembly->pe, &search->reference, &bytes) == 0)
        try_bytes(search, bytes, "an embedded PDB");

    AUTO_TEXT struct text mapped = {0};
    if (!search->found)
        search->target->add_mapped_path(search->target->context, address, &mapped);
    if (text_string(&mapped)[0] == '/')
        try_file(search, FILE_ROOT_TARGET, mapped.bytes, (size_t)(path_file_name(mapped.bytes) - mapped.bytes), name);
    ARRAY_FOREACH(folder, &search->finder->folders)
        try_file(search, FILE_ROOT_HOST, *folder, strlen(*folder), name);
    if (written[0] == '/')
        try_file(search, FILE_ROOT_TARGET, "", 0, written);

    /* Nobody expects the framework's to be there. */
    const bool is_framework = string_after(name, "System.") || string_after(name, "Microsoft.");
    if (!search->found && search->refusal.length == 0 && !is_framework)
        text_printf(&search->refusal, "%s was not found: put it beside its assembly, or name its folder with --pdb-dir",
                    name);
}

void pdb_finder_note(struct pdb_finder *finder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *note = NULL;
    if (finder->notes.count < PDB_FINDER_MAX_NOTES && vasprintf(&note, format, arguments) >= 0 &&
        ARRAY_PUSH(&finder->notes, (struct pdb_note){.text = note}) < 0)
        free(note);
    va_end(arguments);
}

const struct portable_pdb *pdb_finder_get(struct pdb_finder *finder, const struct target *target,
                                          const struct assembly *assembly, uint64_t address)
{
    struct search search = {.finder = finder, .target = target, .assembly = assembly};
    const bool has_reference = pdb_reference_read(&assembly->pe, &search.reference);
    const char *name = assembly->name ? assembly->name : assembly->file_name;
    const uint64_t key =
        has_reference ? hash_bytes(search.reference.id, PDB_ID_BYTES, 0) : hash_bytes(name, strlen(name), 1);
    const void *known = hash_map_pointer(&finder->by_id, key);
    if (known || finder->by_id.count >= MAX_PDBS)
        return known == finder ? NULL : known;

    if (has_reference)
        look(&search, address);
    else
        text_printf(&search.refusal, "%s was built without a portable PDB", name);
    const size_t note_count = finder->notes.count;
    if (!search.found && search.refusal.length > 0)
        pdb_finder_note(finder, "%s", search.refusal.bytes);
    if (finder->notes.count > note_count)
        finder->notes.items[note_count].assembly = strdup(name);
    text_done(&search.refusal);
    if (hash_map_set_pointer(&finder->by_id, key, search.found ? (void *)search.found : finder) < 0)
        portable_pdb_free(TAKE(search.found));
    return search.found;
}

void pdb_finder_done(struct pdb_finder *finder)
{
    HASH_MAP_FOREACH(slot, &finder->by_id)
        if (slot->pointer != finder)
            portable_pdb_free(slot->pointer);
    hash_map_done(&finder->by_id);
    ARRAY_FOREACH(note, &finder->notes) {
        free(note->text);
        free(note->assembly);
    }
    ARRAY_DONE(&finder->notes);
    ARRAY_DONE(&finder->folders);
}
