#include "userspace/store/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/store/window_file.h"
#include "userspace/support/trusted_path.h"

#define TIME_FORMAT "%Y%m%dT%H%M%S"
#define UNFINISHED_PREFIX ".unfinished-"

enum {
    FOLDER_MODE = 0750,
    FILE_MODE = 0640,
    BLOCK_BYTES = 512,
    MAX_PASSES = 10,
};

static int explain(int result, struct text *why)
{
    return result < 0 ? EXPLAIN(why, result, "%s", strerror(-result)) : result;
}

static int open_version(struct store *store, int top_fd)
{
    struct stat status;
    store->fd = top_fd < 0 ? top_fd : io_open(top_fd, STORE_VERSION_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (store->fd < 0)
        return store->fd;
    if (fstat(top_fd, &status) < 0)
        return -errno;
    store->group = status.st_gid;
    return 0;
}

int store_open(struct store *store, const char *path)
{
    AUTO_CLOSE int top_fd = io_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    return open_version(store, top_fd);
}

void store_close(struct store *store)
{
    close_fd(&store->fd);
}

/* SERIAL_START_DURATIONms[.KIND].pb.gz, or FIRST-LAST_START_DURATIONms[.KIND].merged */
void store_name_file(struct store_file *file)
{
    const time_t seconds = (time_t)(file->start / SECONDS(1));
    struct tm fields;
    char start[20] = "";
    char last[12] = "";
    (void)strftime(start, sizeof(start), TIME_FORMAT, gmtime_r(&seconds, &fields));
    if (file->is_merged)
        (void)snprintf(last, sizeof(last), "-%010" PRIu64, file->last_serial % (STORE_MAX_SERIAL + 1));
    const bool names_kind = file->kind != EVENT_CPU;
    (void)snprintf(file->name, sizeof(file->name), "%010" PRIu64 "%s_%s.%03uZ_%ums%s%.10s%s",
                   file->serial % (STORE_MAX_SERIAL + 1), last, start, (unsigned)(file->start / MILLISECONDS(1) % 1000),
                   (unsigned)((file->end - file->start) / MILLISECONDS(1)), names_kind ? "." : "",
                   names_kind ? event_kinds[file->kind].name : "", file->is_merged ? ".merged" : ".pb.gz");
}

static bool parse_name(const char *name, struct store_file *ret_file)
{
    char *at;
    struct tm fields = {0};
    struct store_file file = {.serial = strtoull(name, &at, 10), .kind = EVENT_CPU};
    file.is_merged = *at == '-';
    file.last_serial = file.is_merged ? strtoull(at + 1, &at, 10) : file.serial;
    at = strptime(at, "_" TIME_FORMAT ".", &fields);
    if (!at)
        return false;
    file.start = SECONDS(timegm(&fields)) + MILLISECONDS(strtoul(at, &at, 10));
    if (!string_after(at, "Z_"))
        return false;
    file.end = file.start + MILLISECONDS(strtoul(at + 2, &at, 10));
    EVENT_FOREACH(kind, STORE_KINDS)
        if (strstr(at, event_kinds[kind].name))
            file.kind = kind;
    store_name_file(&file);
    *ret_file = file;
    return strcmp(file.name, name) == 0;
}

static int compare_files(const void *left_pointer, const void *right_pointer)
{
    const struct store_file *left = left_pointer;
    const struct store_file *right = right_pointer;
    if (left->serial != right->serial)
        return COMPARE(left->serial, right->serial);
    return left->last_serial != right->last_serial ? COMPARE(right->last_serial, left->last_serial)
                                                   : COMPARE(right->is_merged, left->is_merged);
}

static uint64_t last_change(const struct store *store)
{
    struct stat status = {0};
    (void)fstat(store->fd, &status);
    return SECONDS(status.st_mtim.tv_sec) + (uint64_t)status.st_mtim.tv_nsec;
}

int store_list(const struct store *store, unsigned kinds, uint64_t since, uint64_t until, struct store_listing *listing)
{
    AUTO_CLOSEDIR DIR *folder = io_open_folder(store->fd, ".");
    if (!folder)
        return -EACCES;
    /* A pass over a folder that is changing could miss both a new merged file and the files that it replaces. */
    for (unsigned pass = 0; pass < MAX_PASSES; pass++, rewinddir(folder)) {
        const uint64_t changed_at = last_change(store);
        listing->files.count = 0;
        for (const struct dirent *entry; (entry = readdir(folder));) {
            struct store_file file;
            if (parse_name(entry->d_name, &file) && kinds & EVENT_BIT(file.kind) && file.end > since &&
                file.start < until && ARRAY_PUSH(&listing->files, file) < 0)
                return -ENOMEM;
        }
        if (last_change(store) == changed_at)
            break;
    }
    ARRAY_SORT(&listing->files, compare_files);
    return 0;
}

void store_listing_done(struct store_listing *listing)
{
    ARRAY_DONE(&listing->files);
}

bool store_is_same_window(const struct store_file *one, const struct store_file *other)
{
    return !one->is_merged && !other->is_merged && one->start == other->start && one->end == other->end;
}

bool store_covers(const struct store_file *merged, const struct store_file *file)
{
    return merged && merged->is_merged && merged->kind == file->kind && merged->serial <= file->serial &&
           file->last_serial <= merged->last_serial && merged->start <= file->start && file->end <= merged->end;
}

uint64_t store_measure(const struct store *store, const struct store_file *file)
{
    struct stat status;
    return fstatat(store->fd, file->name, &status, AT_SYMLINK_NOFOLLOW) < 0 ? 0
                                                                            : (uint64_t)status.st_blocks * BLOCK_BYTES;
}

int store_read_window(const struct store *store, const struct store_file *window, pprof_filter_fn *filter,
                      void *context, struct profile *profile, struct text *why)
{
    AUTO_TEXT struct text file = {0};
    int result = io_read_file(store->fd, window->name, PPROF_MAX_BYTES, &file);
    if (result < 0)
        return explain(result, why);
    result = pprof_merge(cursor_over(file.bytes, file.length), filter, context, profile, why);
    if (result == 0 && profile->event != window->kind)
        return EXPLAIN(why, -EINVAL, "it measures something else (%s) than its name says",
                       event_kinds[profile->event].title);
    return result;
}

static void remove_unfinished(const struct store *store)
{
    AUTO_CLOSEDIR DIR *folder = io_open_folder(store->fd, ".");
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (string_after(entry->d_name, UNFINISHED_PREFIX))
            (void)unlinkat(store->fd, entry->d_name, 0);
}

static int make_top(const struct trusted_path *top)
{
    if (mkdirat(top->folder_fd, top->name, FOLDER_MODE) < 0 && errno != EEXIST)
        return -errno;
    return io_open(top->folder_fd, top->name, O_PATH | O_DIRECTORY | (top->is_in_proc ? 0 : O_NOFOLLOW));
}

static int lock(struct store *store, const struct trusted_path *top)
{
    AUTO_CLOSE int top_fd = make_top(top);
    if (top_fd >= 0 && mkdirat(top_fd, STORE_VERSION_FOLDER, FOLDER_MODE) < 0 && errno != EEXIST)
        return -errno;
    const int result = open_version(store, top_fd);
    if (result < 0)
        return result;
    if (flock(store->fd, LOCK_EX | LOCK_NB) < 0 || fchmod(store->fd, FOLDER_MODE) < 0 ||
        faccessat(store->fd, ".", W_OK, AT_EACCESS) < 0)
        return -errno;
    (void)!fchown(store->fd, (uid_t)-1, store->group);
    remove_unfinished(store);
    return 0;
}

int store_lock(struct store *store, const char *path, struct text *why)
{
    store->fd = -1;
    AUTO(trusted_path_done) struct trusted_path top;
    int result = trusted_path_resolve(&top, path, why);
    if (result < 0)
        return result;
    result = lock(store, &top);
    return result == -EWOULDBLOCK ? EXPLAIN(why, result, "another daemon has it") : explain(result, why);
}

int store_renew(const struct store *store, const char *path, struct text *why)
{
    AUTO_TEXT struct text folder = {0};
    text_printf(&folder, "%s/" STORE_VERSION_FOLDER, path);
    struct stat held;
    struct stat named;
    if (folder.failed || fstat(store->fd, &held) < 0)
        return explain(-ENOMEM, why);
    if (stat(folder.bytes, &named) < 0 ? errno != ENOENT : named.st_dev == held.st_dev && named.st_ino == held.st_ino)
        return 0;
    AUTO(store_close) struct store fresh = {.fd = -1};
    const int result = store_lock(&fresh, path, why);
    if (result < 0)
        return result;
    return dup3(fresh.fd, store->fd, O_CLOEXEC) < 0 ? explain(-errno, why) : 1;
}

int store_draft_open(struct store_draft *draft, const struct store *store, const char *purpose)
{
    *draft = (struct store_draft){.store = store};
    (void)snprintf(draft->name, sizeof(draft->name), UNFINISHED_PREFIX "%s", purpose);
    (void)unlinkat(store->fd, draft->name, 0); /* whatever has that name is not written into */
    draft->fd = openat(store->fd, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (draft->fd < 0)
        return -errno;
    (void)fchmod(draft->fd, FILE_MODE);
    (void)!fchown(draft->fd, (uid_t)-1, store->group);
    return 0;
}

int store_draft_write(struct store_draft *draft, struct cursor content)
{
    while (content.left > 0) {
        const ssize_t count = write(draft->fd, content.at, content.left);
        if (count < 0)
            return -errno;
        cursor_skip(&content, (size_t)count);
        draft->size += (size_t)count;
    }
    return 0;
}

int store_draft_commit(struct store_draft *draft, const char *name)
{
    if (fsync(draft->fd) < 0 || renameat(draft->store->fd, draft->name, draft->store->fd, name) < 0)
        return -errno;
    close_fd(&draft->fd);
    return 0;
}

void store_draft_done(struct store_draft *draft)
{
    if (draft->fd >= 0)
        (void)unlinkat(draft->store->fd, draft->name, 0);
    close_fd(&draft->fd);
}

static int put_as(const struct store *store, const char *purpose, const char *name, struct cursor content)
{
    AUTO(store_draft_done) struct store_draft draft;
    int result = store_draft_open(&draft, store, purpose);
    if (result == 0)
        result = store_draft_write(&draft, content);
    return result < 0 ? result : store_draft_commit(&draft, name);
}

int store_put(const struct store *store, const char *name, struct cursor content)
{
    return put_as(store, name, name, content);
}

static struct store_file name_window(uint64_t serial, const struct profile *profile)
{
    struct store_file window = {serial, serial, profile->start, profile->end, .kind = profile->event};
    store_name_file(&window);
    return window;
}

int store_put_window(const struct store *store, uint64_t *serial, struct profile *profile)
{
    AUTO(window_parts_done) struct window_parts parts = {0};
    int result = window_parts_plan(&parts, profile);
    size_t count = 0;
    for (; count < parts.ends.count && result == 0; count++) {
        AUTO_TEXT struct text file = {0};
        const struct store_file window = name_window(*serial + count, profile);
        result = window_parts_pack(&parts, count, profile, &file);
        if (result == 0)
            result = put_as(store, "window", window.name, cursor_over(file.bytes, file.length));
    }
    while (result < 0 && count > 0) {
        const struct store_file window = name_window(*serial + --count, profile);
        (void)unlinkat(store->fd, window.name, 0);
    }
    *serial += count;
    return result;
}
