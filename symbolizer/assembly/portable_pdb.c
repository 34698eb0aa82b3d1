#include "symbolizer/assembly/portable_pdb.h"

#include <errno.h>

#include "symbolizer/assembly/deflated.h"

enum {
    DEBUG_ENTRY_BYTES = 28,
    MAX_DEBUG_ENTRIES = 64,
    DEBUG_CODE_VIEW = 2,
    DEBUG_EMBEDDED_PDB = 17,
    PORTABLE_MINOR_VERSION = 0x504d,
    GUID_BYTES = 16,
    MAX_PATH_BYTES = 4096,

    DOCUMENT_NAME = 0,
    METHOD_DOCUMENT = 0,
    METHOD_POINTS = 1,
};

bool pdb_reference_read(const struct pe_image *image, struct pdb_reference *ret_reference)
{
    struct pdb_reference reference = {0};
    struct cursor entries =
        pe_image_read(image, image->debug.rva, MIN(image->debug.size, MAX_DEBUG_ENTRIES * DEBUG_ENTRY_BYTES));
    while (entries.left >= DEBUG_ENTRY_BYTES) {
        const struct cursor entry = cursor_split(&entries, DEBUG_ENTRY_BYTES);
        const uint64_t type = cursor_field(entry, 12, 4);
        const struct pe_directory data = {(uint32_t)cursor_field(entry, 20, 4), (uint32_t)cursor_field(entry, 16, 4)};
        if (type == DEBUG_EMBEDDED_PDB)
            reference.embedded = data;
        if (type != DEBUG_CODE_VIEW || cursor_field(entry, 10, 2) != PORTABLE_MINOR_VERSION)
            continue;
        struct cursor in = pe_image_read(image, data.rva, MIN(data.size, MAX_PATH_BYTES));
        const uint8_t *guid = cursor_accept(&in, "RSDS", 4) ? cursor_take(&in, GUID_BYTES) : NULL;
        cursor_skip(&in, 4); /* age */
        if (!guid)
            continue;
        memcpy(reference.id, guid, GUID_BYTES);
        memcpy(reference.id + GUID_BYTES, entry.at + 4, PDB_ID_BYTES - GUID_BYTES); /* the time stamp */
        reference.path = cursor_string(&in);
    }
    *ret_reference = reference;
    return reference.path != NULL;
}

int pdb_reference_unpack(const struct pe_image *image, const struct pdb_reference *reference, struct blob **ret_bytes)
{
    struct cursor in =
        pe_image_read(image, reference->embedded.rva, MIN(reference->embedded.size, PDB_MAX_EMBEDDED_BYTES));
    const uint32_t size = cursor_accept(&in, "MPDB", 4) ? cursor_u32(&in) : 0;
    return size > PDB_MAX_EMBEDDED_BYTES ? -EBADMSG : deflated_unpack(in, size, ret_bytes);
}

int portable_pdb_new(struct blob *bytes, const uint8_t id[PDB_ID_BYTES], struct portable_pdb **ret_pdb)
{
    struct portable_pdb *pdb = calloc(1, sizeof(*pdb));
    if (!pdb) {
        blob_free(bytes);
        return -ENOMEM;
    }
    /* The file is bare metadata, which is read as an image of one section. */
    const uint32_t size = (uint32_t)MIN(blob_size(bytes), UINT32_MAX);
    pdb->bytes = bytes;
    pdb->image =
        (struct pe_image){.bytes = bytes, .section_count = 1, .sections = {{.size = size}}, .metadata.size = size};
    int result = metadata_init(&pdb->metadata, &pdb->image) < 0 || pdb->metadata.pdb.size < PDB_ID_BYTES ? -EBADMSG : 0;
    struct cursor found = pe_image_read(&pdb->image, pdb->metadata.pdb.rva, PDB_ID_BYTES);
    if (result == 0 && !cursor_accept(&found, id, PDB_ID_BYTES))
        result = -ESTALE;
    if (result < 0)
        portable_pdb_free(pdb);
    else
        *ret_pdb = pdb;
    return result;
}

void portable_pdb_free(struct portable_pdb *pdb)
{
    if (pdb)
        blob_free(pdb->bytes);
    free(pdb);
}

/* The sign is in the lowest bit, and stands for the highest of the 7, 14 or 29 that the number has. */
static int32_t read_signed(struct cursor *in)
{
    const uint64_t first = cursor_field(*in, 0, 1);
    const uint32_t value = metadata_read_compressed(in);
    const unsigned bits = first < 0x80 ? 6 : 13 + 15 * (first >= 0xc0);
    return (int32_t)(value >> 1) - (int32_t)((value & 1) << bits);
}

/* A name is a separator, and the blobs of its parts. */
static void add_document_name(const struct metadata *metadata, uint32_t document, struct text *out)
{
    struct cursor in = metadata_blob(metadata, TABLE_DOCUMENT, document, DOCUMENT_NAME);
    const char separator = (char)cursor_u8(&in);
    for (size_t count = 0; in.left > 0 && count < MAX_PATH_BYTES && out->length < MAX_PATH_BYTES; count++) {
        const struct cursor part = metadata_blob_at(metadata, metadata_read_compressed(&in));
        text_append(out, &separator, count > 0 && separator);
        text_append(out, part.at, MIN(part.left, MAX_PATH_BYTES));
    }
}

/* As in the runtime's own stack traces, code that the compiler has hidden counts for the visible point before it. */
uint32_t portable_pdb_find_line(const struct portable_pdb *pdb, uint32_t row, uint32_t il_offset, struct text *file)
{
    struct cursor in = metadata_blob(&pdb->metadata, TABLE_METHOD_DEBUG, row, METHOD_POINTS);
    uint32_t document = metadata_cell(&pdb->metadata, TABLE_METHOD_DEBUG, row, METHOD_DOCUMENT);
    (void)metadata_read_compressed(&in); /* the signature of the locals */
    if (!document)
        document = metadata_read_compressed(&in);

    uint32_t line = 0;
    uint32_t line_document = 0;
    uint64_t offset = 0;
    for (bool is_first = true; in.left > 0; is_first = false) {
        const uint32_t step = metadata_read_compressed(&in);
        if (step == 0 && !is_first) {
            document = metadata_read_compressed(&in);
            continue;
        }
        offset += step;
        if (offset > il_offset && line)
            break;
        const uint32_t line_span = metadata_read_compressed(&in);
        if ((line_span | metadata_read_compressed(&in)) == 0)
            continue;
        line += line ? (uint32_t)read_signed(&in) : metadata_read_compressed(&in);
        line_document = document;
        (void)metadata_read_compressed(&in); /* column */
    }
    if (in.failed || !line)
        return 0;
    add_document_name(&pdb->metadata, line_document, file);
    return file->length > 0 ? line : 0;
}
