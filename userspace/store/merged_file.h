/* A merged file: a section of samples for each service, so that one can be read without the others, and at the end an
 * index, which has the catalog. formats/merged.proto has the messages. */
#pragma once

#include "userspace/store/catalog.h"
#include "userspace/store/store.h"

struct merged_section {
    uint32_t service; /* among the strings of the catalog's processes */
    uint64_t offset;
    uint32_t size, crc;
};

/* The same type serves for reading and for writing. */
struct merged_file {
    int fd; /* for reading */
    uint64_t origin;
    struct catalog catalog;
    ARRAY(struct merged_section) sections;
};

#define MERGED_FILE_CLOSED ((struct merged_file){.fd = -1})

/* These give -EBADMSG for damage. */

/* Takes the descriptor over, which may be a negative errno. Reads only the index. */
int merged_file_open(struct merged_file *file, int fd, uint64_t origin);
/* Much quicker than reading the section. */
int merged_file_check(const struct merged_file *file, const struct merged_section *section);
/* As merged_stacks_decode(). */
int merged_file_read(const struct merged_file *file, const struct merged_section *section, struct piece *piece);

/* For a file that is closed but has its origin. `piece` must be of one service. */
int merged_file_add(struct merged_file *file, struct store_draft *draft, const char *service, struct piece *piece);
/* Appends the index, once the catalog is whole. */
int merged_file_finish(const struct merged_file *file, struct store_draft *draft);

void merged_file_done(struct merged_file *file);

static inline const char *merged_file_service(const struct merged_file *file, const struct merged_section *section)
{
    return profile_string(&file->catalog.processes, section->service);
}
