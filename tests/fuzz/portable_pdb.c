/* Portable PDBs. The input is the id that is asked for, and the file. */
#include "tests/fuzz/fuzz.h"

#include "symbolizer/assembly/portable_pdb.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct blob *bytes;
    struct portable_pdb *pdb;
    if (size <= PDB_ID_BYTES || blob_from_bytes(data + PDB_ID_BYTES, size - PDB_ID_BYTES, &bytes) < 0 ||
        portable_pdb_new(bytes, data, &pdb) < 0)
        return 0;
    for (uint32_t i = 0; i < 64; i++) {
        AUTO_TEXT struct text file = {0};
        (void)portable_pdb_find_line(pdb, i / 2, i % 2 * 1000, &file);
    }
    portable_pdb_free(pdb);
    return 0;
}
