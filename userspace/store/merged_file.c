#include "userspace/store/merged_file.h"

#include <sys/stat.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/io.h"
#include "merged.pb-c.h"
#include "userspace/formats/protobuf.h"
#include "userspace/store/merged_stacks.h"
#include "userspace/support/gzip.h"

/* The file ends with the size of its index, in four bytes, and then this. */
#define MAGIC "dnprofM1"
#define MAGIC_BYTES (sizeof(MAGIC) - 1)
#define TAIL_BYTES (sizeof(uint32_t) + MAGIC_BYTES)

static uint32_t crc_of(const void *bytes, size_t size)
{
    return (uint32_t)crc32_z(0, bytes, size);
}

/* The caller frees the bytes, after a failure too. */
static int read_range(int fd, uint64_t offset, uint64_t size, uint8_t **ret_bytes)
{
    if (size > PPROF_MAX_BYTES || offset > INT64_MAX / 2)
        return -EBADMSG;
    *ret_bytes = malloc(size + 1);
    const ssize_t count = *ret_bytes ? io_pread(fd, *ret_bytes, size, offset) : -ENOMEM;
    return count < 0 ? (int)count : (uint64_t)count < size ? -EBADMSG : 0;
}

static int unpack_range(int fd, uint64_t offset, uint64_t size, struct text *out)
{
    AUTO_FREE uint8_t *packed = NULL;
    int result = read_range(fd, offset, size, &packed);
    if (result == 0)
        result = gzip_unpack(cursor_over(packed, size), PPROF_MAX_BYTES, out);
    return result == -EFBIG ? -EBADMSG : result;
}

static int decode_windows(const Merged__Index *index, uint64_t origin, struct catalog *catalog)
{
    for (size_t i = 0; i < index->n_windows; i++) {
        const Merged__Window *read = index->windows[i];
        const uint64_t start = origin + MILLISECONDS(read->start);
        const struct catalog_window window = {start, start + MILLISECONDS(read->length), read->has_times,
                                              read->has_quality,
                                              .quality = {.lost = read->lost,
                                                          .dropped = read->dropped,
                                                          .without_endpoint = read->without_endpoint,
                                                          .without_trace = read->without_trace}};
        if (ARRAY_PUSH(&catalog->windows, window) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int decode_processes(const Merged__Index *index, struct catalog *catalog)
{
    for (size_t i = 0; i < index->n_processes; i++) {
        const Merged__Process *process = index->processes[i];
        struct label labels[LABEL_MAX_PER_SAMPLE];
        const size_t count = MIN(process->n_labels / 2, COUNT_OF(labels));
        for (size_t label = 0; label < count; label++)
            labels[label] = (struct label){process->labels[2 * label], process->labels[2 * label + 1]};
        uint32_t id;
        if (catalog_add_process(catalog, labels, count, &id) < 0)
            return -ENOMEM;
        if (id != i)
            return -EBADMSG;
    }
    for (size_t i = 0; i < index->n_presences; i++) {
        const Merged__Presence *read = index->presences[i];
        if (read->process >= index->n_processes || read->window >= catalog->windows.count ||
            (uint64_t)read->late + read->early > index->windows[read->window]->length)
            return -EBADMSG;
        const struct catalog_window *window = &catalog->windows.items[read->window];
        const struct presence presence = {read->window,
                                          read->process,
                                          window->start + MILLISECONDS(read->late),
                                          window->end - MILLISECONDS(read->early),
                                          read->count,
                                          read->amount,
                                          read->inexact,
                                          MILLISECONDS(read->unwatched)};
        if (ARRAY_PUSH(&catalog->presences, presence) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_section(struct merged_file *file, const char *service, struct merged_section section)
{
    if (string_table_intern(&file->catalog.processes.strings, service, &section.service) < 0)
        return -ENOMEM;
    return ARRAY_PUSH(&file->sections, section);
}

static int decode_index(struct merged_file *file, struct cursor in)
{
    AUTO(arena_done) struct arena storage = {0};
    const Merged__Index *index = protobuf_unpack(&merged__index__descriptor, in, &storage);
    int result = index ? decode_windows(index, file->origin, &file->catalog) : -EBADMSG;
    if (result == 0)
        result = decode_processes(index, &file->catalog);
    for (size_t i = 0; result == 0 && i < index->n_sections; i++) {
        const Merged__Section *read = index->sections[i];
        result = add_section(file, read->service, (struct merged_section){0, read->offset, read->size, read->crc});
    }
    return result;
}

int merged_file_open(struct merged_file *file, int fd, uint64_t origin)
{
    *file = (struct merged_file){.fd = fd, .origin = origin};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    const uint64_t tail_offset = (uint64_t)status.st_size - TAIL_BYTES;
    AUTO_FREE uint8_t *tail = NULL;
    int result = read_range(fd, tail_offset, TAIL_BYTES, &tail);
    if (result < 0)
        return result;
    struct cursor in = cursor_over(tail, TAIL_BYTES);
    const uint32_t size = cursor_u32(&in);
    AUTO_TEXT struct text index = {0};
    result = cursor_accept(&in, MAGIC, MAGIC_BYTES) ? unpack_range(fd, tail_offset - size, size, &index) : -EBADMSG;
    return result < 0 ? result : decode_index(file, cursor_over(index.bytes, index.length));
}

int merged_file_check(const struct merged_file *file, const struct merged_section *section)
{
    AUTO_FREE uint8_t *packed = NULL;
    const int result = read_range(file->fd, section->offset, section->size, &packed);
    return result == 0 && crc_of(packed, section->size) != section->crc ? -EBADMSG : result;
}

int merged_file_read(const struct merged_file *file, const struct merged_section *section, struct piece *piece)
{
    AUTO_TEXT struct text message = {0};
    const int result = unpack_range(file->fd, section->offset, section->size, &message);
    return result < 0 ? result : merged_stacks_decode(cursor_over(message.bytes, message.length), file->origin, piece);
}

static int write_packed(struct store_draft *draft, const struct text *message, struct merged_section *ret_place)
{
    AUTO_TEXT struct text packed = {0};
    if (message->length > PPROF_MAX_BYTES)
        return -EFBIG;
    if (gzip_pack_tightly(cursor_over(message->bytes, message->length), &packed) < 0)
        return -ENOMEM;
    *ret_place = (struct merged_section){0, draft->size, (uint32_t)packed.length, crc_of(packed.bytes, packed.length)};
    return store_draft_write(draft, cursor_over(packed.bytes, packed.length));
}

int merged_file_add(struct merged_file *file, struct store_draft *draft, const char *service, struct piece *piece)
{
    AUTO_TEXT struct text message = {0};
    struct merged_section section = {0};
    int result = merged_stacks_encode(piece, file->origin, &message);
    if (result == 0)
        result = write_packed(draft, &message, &section);
    return result < 0 ? result : add_section(file, service, section);
}

static uint32_t in_milliseconds(uint64_t nanoseconds)
{
    return (uint32_t)(nanoseconds / MILLISECONDS(1));
}

static bool encode_windows(const struct merged_file *file, struct arena *storage, Merged__Index *index)
{
    const struct catalog *catalog = &file->catalog;
    index->n_windows = catalog->windows.count;
    index->n_presences = catalog->presences.count;
    index->windows = protobuf_new_list(&merged__window__descriptor, index->n_windows, storage);
    index->presences = protobuf_new_list(&merged__presence__descriptor, index->n_presences, storage);
    for (size_t i = 0; index->windows && i < index->n_windows; i++) {
        const struct catalog_window *window = &catalog->windows.items[i];
        Merged__Window *made = index->windows[i];
        made->start = in_milliseconds(window->start - file->origin);
        made->length = in_milliseconds(window->end - window->start);
        made->has_times = window->has_times;
        made->has_quality = window->has_quality;
        made->lost = window->quality.lost;
        made->dropped = window->quality.dropped;
        made->without_endpoint = window->quality.without_endpoint;
        made->without_trace = window->quality.without_trace;
    }
    for (size_t i = 0; index->presences && i < index->n_presences; i++) {
        const struct presence *presence = &catalog->presences.items[i];
        const struct catalog_window *window = &catalog->windows.items[presence->window];
        Merged__Presence *made = index->presences[i];
        made->window = presence->window;
        made->process = presence->process;
        made->late = in_milliseconds(presence->start - window->start);
        made->early = in_milliseconds(window->end - presence->end);
        made->count = presence->count;
        made->amount = presence->amount;
        made->inexact = presence->inexact;
        made->unwatched = in_milliseconds(presence->unwatched);
    }
    return index->windows && index->presences;
}

static bool encode_processes(const struct merged_file *file, struct arena *storage, Merged__Index *index)
{
    const struct profile *processes = &file->catalog.processes;
    index->n_processes = processes->label_sets.sets.count;
    index->n_sections = file->sections.count;
    index->processes = protobuf_new_list(&merged__process__descriptor, index->n_processes, storage);
    index->sections = protobuf_new_list(&merged__section__descriptor, index->n_sections, storage);
    for (uint32_t i = 0; index->processes && i < index->n_processes; i++) {
        struct label labels[LABEL_MAX_PER_SAMPLE];
        const size_t count = profile_list_labels(processes, i, labels);
        Merged__Process *made = index->processes[i];
        if (!(made->labels = arena_alloc(storage, 2 * count * sizeof(*made->labels))))
            return false;
        for (size_t label = 0; label < count; label++) {
            made->labels[made->n_labels++] = (char *)labels[label].name;
            made->labels[made->n_labels++] = (char *)labels[label].value;
        }
    }
    for (size_t i = 0; index->sections && i < index->n_sections; i++) {
        const struct merged_section *section = &file->sections.items[i];
        index->sections[i]->service = (char *)merged_file_service(file, section);
        index->sections[i]->offset = section->offset;
        index->sections[i]->size = section->size;
        index->sections[i]->crc = section->crc;
    }
    return index->processes && index->sections;
}

int merged_file_finish(const struct merged_file *file, struct store_draft *draft)
{
    AUTO(arena_done) struct arena storage = {0};
    AUTO_TEXT struct text bytes = {0};
    Merged__Index index = MERGED__INDEX__INIT;
    struct merged_section place;
    if (!encode_windows(file, &storage, &index) || !encode_processes(file, &storage, &index) ||
        protobuf_pack(&index.base, &bytes) < 0)
        return -ENOMEM;
    const int result = write_packed(draft, &bytes, &place);
    if (result < 0)
        return result;
    text_clear(&bytes);
    text_add_uint(&bytes, place.size, sizeof(place.size));
    text_add(&bytes, MAGIC);
    return bytes.failed ? -ENOMEM : store_draft_write(draft, cursor_over(bytes.bytes, bytes.length));
}

void merged_file_done(struct merged_file *file)
{
    close_fd(&file->fd);
    catalog_done(&file->catalog);
    ARRAY_DONE(&file->sections);
}
