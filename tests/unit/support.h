/* What the unit tests share: cmocka, seeded randomness, files, and a process made of plain memory. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"
#include "symbolizer/target.h"

#define BYTES(literal) cursor_over(literal, sizeof(literal) - 1)

/* A number below `limit`, from a sequence that depends only on the first value of `*seed`. */
uint64_t random_below(uint64_t *seed, uint64_t limit);
/* Paths count from the top of the repository. */
struct text read_whole_file(const char *path);
/* The path that tests/unit/test_units.py passes in a variable. */
const char *path_from_environment(const char *variable);

#define FAKE_MEMORY_START ((uint64_t)0x7f0000000000)
#define FAKE_MEMORY_BYTES (256 * KIB)

struct fake_process {
    struct target target;
    uint64_t time;
    size_t read_count;
    uint8_t memory[FAKE_MEMORY_BYTES];
};

struct fake_process *fake_process_new(void);
/* Offsets count from FAKE_MEMORY_START. */
void fake_process_put(struct fake_process *process, uint64_t offset, uint64_t value, size_t size);
void fake_process_point(struct fake_process *process, uint64_t offset, uint64_t to_offset);
