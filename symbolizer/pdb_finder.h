/* Finds the PDB of an assembly: embedded in it, beside it, where the compiler wrote it, or in a folder of the user's.
 * Each is looked for once, however many processes have the assembly. Set `folders`, and leave the rest zero. */
#pragma once

#include "base/array.h"
#include "symbolizer/assembly/assembly.h"
#include "symbolizer/assembly/portable_pdb.h"
#include "symbolizer/target.h"

#define PDB_FINDER_MAX_NOTES 1000

/* For the user, on what was missing or did not match. */
struct pdb_note {
    char *text;
    char *assembly; /* its name, if it is an assembly that goes without a PDB; or NULL */
};

struct pdb_finder {
    ARRAY(const char *) folders; /* on the host */
    struct hash_map by_id;       /* a PDB, or the finder itself for none */
    ARRAY(struct pdb_note) notes;
};

/* `address` is inside the assembly's image in the target. NULL if there is none. */
const struct portable_pdb *pdb_finder_get(struct pdb_finder *finder, const struct target *target,
                                          const struct assembly *assembly, uint64_t address);
void pdb_finder_note(struct pdb_finder *finder, const char *format, ...) PRINTF_LIKE(2, 3);
void pdb_finder_done(struct pdb_finder *finder);
