#include "userspace/replay/answers.h"

#define PAGE_BYTES ((uint64_t)4096)
#define MAX_CANDIDATES 256
#define KERNEL_SUBJECT UINT32_MAX
#define MAX_RECORDS 50000000U

static uint64_t page_key(uint32_t file, uint64_t offset)
{
    return (uint64_t)file << 32 | offset / PAGE_BYTES;
}

static uint64_t file_key(uint32_t subject, unsigned how, const char *path)
{
    return hash_bytes(path, strlen(path), hash_mix((uint64_t)subject << 8 | how));
}

static uint64_t text_key(uint32_t subject, uint64_t address)
{
    return hash_mix(subject) ^ address;
}

static int add_read(struct answers *answers, struct cursor in)
{
    struct memory_answer read = {.subject = cursor_u32(&in)};
    read.address = cursor_u64(&in);
    read.asked_size = cursor_u32(&in);
    if (in.failed || in.left > read.asked_size || read.address + in.left < read.address)
        return -EBADMSG;
    read.bytes = cursor_over(arena_copy(&answers->storage, in.at, in.left), in.left);
    const uint32_t index = (uint32_t)answers->reads.count;
    if (!read.bytes.at || ARRAY_PUSH(&answers->reads, read) < 0)
        return -ENOMEM;
    return in.left > 0 ? range_index_add(&answers->read_index, read.address, (uint32_t)in.left, index) : 0;
}

static int add_pages(struct answers *answers, struct cursor in)
{
    const uint32_t file = cursor_u32(&in);
    uint64_t offset = cursor_u64(&in);
    if (in.failed || offset % PAGE_BYTES != 0 || offset > BLOB_MAX_SIZE)
        return -EBADMSG;
    for (; in.left > 0; offset += PAGE_BYTES) {
        const struct cursor bytes = cursor_split(&in, MIN(in.left, PAGE_BYTES));
        uint8_t *page = arena_alloc(&answers->storage, PAGE_BYTES);
        if (!page || hash_map_set_pointer(&answers->pages, page_key(file, offset), page) < 0)
            return -ENOMEM;
        memcpy(page, bytes.at, bytes.left);
    }
    return 0;
}

static int add_opened(struct answers *answers, struct cursor in)
{
    const uint32_t subject = cursor_u32(&in);
    const uint32_t file = cursor_u32(&in);
    const uint8_t how = cursor_u8(&in);
    const char *path = cursor_string(&in);
    return path ? hash_map_set_number(&answers->files, file_key(subject, how, path), (uint64_t)file + 1) : -EBADMSG;
}

static int add_text(struct answers *answers, uint32_t subject, struct cursor in)
{
    const uint64_t address = cursor_u64(&in);
    const char *text = cursor_string(&in);
    char *copy = text ? arena_copy(&answers->storage, text, strlen(text)) : NULL;
    if (!copy)
        return text ? -ENOMEM : -EBADMSG;
    return hash_map_set_pointer(&answers->texts, text_key(subject, address), copy);
}

int answers_add(struct answers *answers, enum capture_record type, struct cursor in)
{
    if (answers->storage.total_bytes > ANSWERS_MAX_BYTES ||
        answers->reads.count + answers->times.count + answers->file_sizes.count + answers->files.count > MAX_RECORDS)
        return -EFBIG;
    switch (type) {
    case CAPTURE_MEMORY:
        return add_read(answers, in);
    case CAPTURE_TIME:
        return ARRAY_PUSH(&answers->times, cursor_u64(&in));
    case CAPTURE_FILE:
        return ARRAY_PUSH(&answers->file_sizes, cursor_u64(&in));
    case CAPTURE_FILE_BYTES:
        return add_pages(answers, in);
    case CAPTURE_OPENED:
        return add_opened(answers, in);
    case CAPTURE_MAPPED_PATH:
        return add_text(answers, (uint32_t)cursor_field(in, 0, 4), cursor_at(in, 4));
    case CAPTURE_KERNEL_NAME:
        return add_text(answers, KERNEL_SUBJECT, in);
    default:
        return -EBADMSG;
    }
}

void answers_end_step(struct answers *answers)
{
    answers->next_read = answers->reads.count;
    answers->next_time = answers->times.count = 0;
}

/* The bytes from `address` on, of the newest read that has it. */
static struct cursor find_known_bytes(const struct played_process *process, uint64_t address)
{
    const struct answers *answers = process->answers;
    const struct memory_answer *newest = NULL;
    struct range_search search = {.address = address};
    uint32_t index;
    for (unsigned count = 0; answers->reads.items && range_index_next(&answers->read_index, &search, &index);) {
        const struct memory_answer *read = &answers->reads.items[index];
        const bool has_address = read->subject == process->subject && address - read->address < read->bytes.left;
        if (has_address && (!newest || read > newest))
            newest = read;
        if (has_address || ++count % MAX_CANDIDATES == 0)
            range_search_skip_older(&search);
    }
    return newest ? cursor_at(newest->bytes, address - newest->address) : cursor_failed();
}

static ssize_t read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
    const struct played_process *process = context;
    struct answers *answers = process->answers;
    size_t done = 0;
    for (bool is_at_end = false; done < size && !is_at_end;) {
        const struct memory_answer *next =
            answers->next_read < answers->reads.count ? &answers->reads.items[answers->next_read] : NULL;
        const bool is_expected = next && next->subject == process->subject && next->address == address + done &&
                                 next->asked_size == MIN(size - done, CAPTURE_MAX_PIECE_BYTES);
        const struct cursor bytes = is_expected ? next->bytes : find_known_bytes(process, address + done);
        answers->next_read += is_expected;
        is_at_end = is_expected ? bytes.left < next->asked_size : bytes.left == 0;
        if (bytes.left > 0)
            memcpy((uint8_t *)buffer + done, bytes.at, MIN(bytes.left, size - done));
        done += MIN(bytes.left, size - done);
    }
    return done > 0 || size == 0 ? (ssize_t)done : -EIO;
}

static uint64_t now(void *context)
{
    struct answers *answers = ((const struct played_process *)context)->answers;
    if (answers->next_time < answers->times.count)
        answers->latest_time = answers->times.items[answers->next_time++];
    return answers->latest_time;
}

static ssize_t read_file(const struct blob_source *source, uint64_t offset, void *buffer, size_t size)
{
    const struct answers *answers = source->context;
    for (size_t done = 0; done < size; done += PAGE_BYTES) { /* a blob reads whole pages */
        const uint8_t *page = hash_map_pointer(&answers->pages, page_key((uint32_t)source->fd, offset + done));
        if (!page)
            return -ENODATA;
        memcpy((uint8_t *)buffer + done, page, MIN(size - done, PAGE_BYTES));
    }
    return (ssize_t)size;
}

int answers_open_file(struct answers *answers, uint32_t file, struct blob **ret_bytes)
{
    if (file == 0 || file > answers->file_sizes.count)
        return -ENOENT;
    const struct blob_source source = {.read = read_file, .context = answers, .fd = (int)file};
    return blob_new(source, answers->file_sizes.items[file - 1], ret_bytes);
}

static uint32_t find_file(const struct played_process *process, unsigned how, const char *path)
{
    const uint64_t found = hash_map_number(&process->answers->files, file_key(process->subject, how, path));
    return found ? (uint32_t)(found - 1) : 0;
}

static int open_mapped(void *context, const struct mapping *mapping, struct file_identity *ret_identity,
                       struct blob **ret_bytes)
{
    const struct played_process *process = context;
    const uint32_t file = find_file(process, CAPTURE_OPENED_AS_MAPPED, mapping->path);
    const int result = answers_open_file(process->answers, file, ret_bytes);
    if (result == 0)
        *ret_identity = (struct file_identity){.inode = file, .size = blob_size(*ret_bytes)};
    return result;
}

static int open_path(void *context, enum file_root root, const char *path, struct blob **ret_bytes)
{
    const struct played_process *process = context;
    return answers_open_file(process->answers, find_file(process, root, path), ret_bytes);
}

static void add_known_text(const struct answers *answers, uint32_t subject, uint64_t address, struct text *out)
{
    const char *text = hash_map_pointer(&answers->texts, text_key(subject, address));
    text_add(out, text ? text : "");
}

static void add_mapped_path(void *context, uint64_t address, struct text *out)
{
    const struct played_process *process = context;
    add_known_text(process->answers, process->subject, address, out);
}

void answers_name_kernel(void *context, uint64_t address, struct text *out)
{
    add_known_text(context, KERNEL_SUBJECT, address, out);
}

void answers_play(struct answers *answers, uint32_t subject, struct played_process *process)
{
    *process =
        (struct played_process){answers, subject, {process, read_memory, open_mapped, open_path, add_mapped_path, now}};
}

void answers_done(struct answers *answers)
{
    arena_done(&answers->storage);
    ARRAY_DONE(&answers->reads);
    range_index_done(&answers->read_index);
    ARRAY_DONE(&answers->times);
    ARRAY_DONE(&answers->file_sizes);
    hash_map_done(&answers->pages);
    hash_map_done(&answers->files);
    hash_map_done(&answers->texts);
}
