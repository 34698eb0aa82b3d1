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

/* SERIAL_START_DURATIONms.pb.gz */
static void format_name(struct store_window *window)
{
    const time_t seconds = (time_t)(window->start / SECONDS(1));
    struct tm fields;
    char start[20] = "";
    (void)strftime(start, sizeof(start), TIME_FORMAT, gmtime_r(&seconds, &fields));
    (void)snprintf(window->name, sizeof(window->name), "%010" PRIu64 "_%s.%03uZ_%ums.pb.gz",
                   window->serial % (STORE_MAX_SERIAL + 1), start, (unsigned)(window->start / MILLISECONDS(1) % 1000),
                   (unsigned)((window->end - window->start) / MILLISECONDS(1)));
}

static bool parse_name(const char *name, struct store_window *ret_window)
{
    char *at;
    struct tm fields = {0};
    struct store_window window = {.serial = strtoull(name, &at, 10)};
    at = strptime(at, "_" TIME_FORMAT ".", &fields);
    if (!at)
        return false;
    window.start = SECONDS(timegm(&fields)) + MILLISECONDS(strtoul(at, &at, 10));
    if (!string_after(at, "Z_"))
        return false;
    window.end = window.start + MILLISECONDS(strtoul(at + 2, NULL, 10));
    format_name(&window);
    *ret_window = window;
    return strcmp(window.name, name) == 0;
}

static int compare_serials(const void *left, const void *right)
{
    return COMPARE(((const struct store_window *)left)->serial, ((const struct store_window *)right)->serial);
}

int store_list(const struct store *store, uint64_t since, uint64_t until, struct store_listing *listing)
{
    AUTO_CLOSEDIR DIR *folder = io_open_folder(store->fd, ".");
    listing->windows.count = 0;
    if (!folder)
        return -EACCES;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct store_window window;
        /* A range that ends where a window starts does not touch it, unless it is a single moment. */
        if (parse_name(entry->d_name, &window) && window.end > since &&
            (window.start < until || window.start <= since) && ARRAY_PUSH(&listing->windows, window) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(&listing->windows, compare_serials);
    return 0;
}

void store_listing_done(struct store_listing *listing)
{
    ARRAY_DONE(&listing->windows);
}

bool store_is_same_window(const struct store_window *one, const struct store_window *other)
{
    return one->start == other->start && one->end == other->end;
}

int store_merge(const struct store *store, const struct store_window *window, pprof_filter_fn *filter, void *context,
                struct profile *profile, struct text *why)
{
    AUTO_TEXT struct text file = {0};
    const int result = io_read_file(store->fd, window->name, PPROF_MAX_BYTES, &file);
    return result < 0 ? explain(result, why)
                      : pprof_merge(cursor_over(file.bytes, file.length), filter, context, profile, why);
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

static int put_as(const struct store *store, const char *unfinished, const char *name, struct cursor content)
{
    (void)unlinkat(store->fd, unfinished, 0); /* whatever has that name is not written into */
    AUTO_CLOSE int fd = openat(store->fd, unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (fd < 0)
        return -errno;
    (void)fchmod(fd, FILE_MODE);
    (void)!fchown(fd, (uid_t)-1, store->group);
    int result = 0;
    while (content.left > 0 && result == 0) {
        const ssize_t count = write(fd, content.at, content.left);
        result = count < 0 ? -errno : 0;
        cursor_skip(&content, (size_t)MAX(count, 0));
    }
    if (result == 0 && (fsync(fd) < 0 || renameat(store->fd, unfinished, store->fd, name) < 0))
        result = -errno;
    if (result < 0)
        (void)unlinkat(store->fd, unfinished, 0);
    return result;
}

int store_put(const struct store *store, const char *name, struct cursor content)
{
    AUTO_TEXT struct text unfinished = {0};
    text_printf(&unfinished, UNFINISHED_PREFIX "%s", name);
    return put_as(store, text_string(&unfinished), name, content);
}

static struct store_window name_file(uint64_t serial, const struct profile *profile)
{
    struct store_window window = {.serial = serial, .start = profile->start, .end = profile->end};
    format_name(&window);
    return window;
}

int store_put_window(const struct store *store, uint64_t *serial, struct profile *profile)
{
    AUTO(window_parts_done) struct window_parts parts = {0};
    int result = window_parts_plan(&parts, profile);
    size_t count = 0;
    for (; count < parts.ends.count && result == 0; count++) {
        AUTO_TEXT struct text file = {0};
        const struct store_window window = name_file(*serial + count, profile);
        result = window_parts_pack(&parts, count, profile, &file);
        if (result == 0)
            result = put_as(store, UNFINISHED_PREFIX "window", window.name, cursor_over(file.bytes, file.length));
    }
    while (result < 0 && count > 0) {
        const struct store_window window = name_file(*serial + --count, profile);
        (void)unlinkat(store->fd, window.name, 0);
    }
    *serial += count;
    return result;
}

size_t store_prune(const struct store *store, uint64_t oldest_end, uint64_t max_bytes)
{
    AUTO(store_listing_done) struct store_listing listing = {0};
    if (store_list(store, 0, UINT64_MAX, &listing) < 0)
        return 0;
    uint64_t bytes = 0;
    for (size_t i = listing.windows.count; i-- > 0;) {
        const struct store_window *window = &listing.windows.items[i];
        struct stat status;
        if (window->end >= oldest_end && fstatat(store->fd, window->name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += (uint64_t)status.st_blocks * BLOCK_BYTES;
        const bool is_newest = store_is_same_window(window, &listing.windows.items[listing.windows.count - 1]);
        if (window->end < oldest_end || (bytes > max_bytes && !is_newest))
            (void)unlinkat(store->fd, window->name, 0);
    }
    return listing.windows.count;
}
