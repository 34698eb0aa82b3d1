/* Portable PDBs, and the entries of an assembly that say which one is its own. */
#pragma once

#include "base/text.h"
#include "symbolizer/assembly/metadata.h"

#define PDB_ID_BYTES 20
#define PDB_MAX_EMBEDDED_BYTES (256 * MIB)

struct pdb_reference {
    uint8_t id[PDB_ID_BYTES];
    const char *path;             /* where the compiler wrote it; valid as long as the image */
    struct pe_directory embedded; /* zero if there is none */
};

struct portable_pdb {
    struct blob *bytes;
    struct pe_image image;
    struct metadata metadata;
};

/* False if the image names no portable PDB. */
bool pdb_reference_read(const struct pe_image *image, struct pdb_reference *ret_reference);
int pdb_reference_unpack(const struct pe_image *image, const struct pdb_reference *reference, struct blob **ret_bytes);

/* Takes over `bytes`. -EBADMSG if they are no portable PDB, -ESTALE if it is that of another build. */
int portable_pdb_new(struct blob *bytes, const uint8_t id[PDB_ID_BYTES], struct portable_pdb **ret_pdb);
void portable_pdb_free(struct portable_pdb *pdb);
/* The line of an IL offset in a row of MethodDef, or 0. The path of its file is appended. */
uint32_t portable_pdb_find_line(const struct portable_pdb *pdb, uint32_t row, uint32_t il_offset, struct text *file);
