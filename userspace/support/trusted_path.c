#include "userspace/support/trusted_path.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "userspace/support/sudo.h"

#define MAX_LINKS 40 /* as in the kernel */

bool trusted_path_is_stranger(uid_t owner)
{
    return owner != 0 && owner != geteuid() && owner != sudo_caller().uid;
}

/* The daemon's user is not root, but may write wherever root may. */
static bool is_privileged(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    return geteuid() == 0 || syscall(SYS_capget, &header, sets) < 0 || sets[0].effective & 1U << CAP_DAC_OVERRIDE;
}

/* An ordinary user may use what a colleague has made, except in a folder where anybody could have planted it. */
static bool is_trap(const struct trusted_path *end)
{
    return trusted_path_is_stranger(end->status.st_uid) && (end->is_shared || is_privileged());
}

static int enter(struct trusted_path *end, int folder_fd)
{
    struct stat status;
    close_fd(&end->folder_fd);
    end->folder_fd = folder_fd;
    if (folder_fd < 0)
        return folder_fd;
    if (fstat(folder_fd, &status) < 0)
        return -errno;
    end->is_shared = (status.st_mode & S_IWOTH) && (status.st_mode & S_ISVTX);
    return 0;
}

/* Moves the first name of `rest` to `end`. */
static int take_name(struct trusted_path *end, struct text *rest)
{
    const int result = rest->bytes[0] == '/' ? enter(end, io_open(AT_FDCWD, "/", O_PATH)) : 0;
    text_consume(rest, strspn(rest->bytes, "/"));
    const size_t length = strcspn(rest->bytes, "/");
    if (length > NAME_MAX)
        return -ENAMETOOLONG;
    memset(end->name, 0, sizeof(end->name));
    memcpy(end->name, length > 0 ? rest->bytes : ".", MAX(length, 1));
    text_consume(rest, length + strspn(rest->bytes + length, "/"));
    return result;
}

/* Puts what the link says before `rest`. */
static int expand_link(int link_fd, struct text *rest)
{
    char target[PATH_MAX];
    const ssize_t length = readlinkat(link_fd, "", target, sizeof(target));
    if (length <= 0)
        return length < 0 ? -errno : -ENOENT;
    struct text expanded = {0};
    text_printf(&expanded, "%.*s/%s", (int)length, target, rest->bytes);
    text_done(rest);
    *rest = expanded;
    return rest->failed ? -ENOMEM : 0;
}

/* Opens the name, and gives its descriptor. It is a link only if its text must be followed. */
static int open_name(struct trusted_path *end, const char **ret_refusal)
{
    /* Only a look for a folder makes an automounter mount it. */
    AUTO_CLOSE int fd = io_open(end->folder_fd, end->name, O_PATH | O_NOFOLLOW | O_DIRECTORY);
    if (fd == -ENOTDIR)
        fd = io_open(end->folder_fd, end->name, O_PATH | O_NOFOLLOW);
    struct statfs system;
    if (fd < 0 || fstat(fd, &end->status) < 0 || fstatfs(fd, &system) < 0)
        return fd < 0 ? fd : -errno;
    const bool is_link = S_ISLNK(end->status.st_mode);
    end->is_in_proc = is_link && system.f_type == PROC_SUPER_MAGIC;
    /* In a user namespace, /proc/self seems to be a stranger's. */
    if (is_link && is_trap(end) && !(end->is_in_proc && string_ends_with(end->name, "self")))
        *ret_refusal = "it leads through another user's link";
    else if (S_ISFIFO(end->status.st_mode) && is_trap(end))
        *ret_refusal = "it is another user's FIFO";
    if (*ret_refusal)
        return -EACCES;
    if (!end->is_in_proc)
        return take_fd(&fd);
    close_fd(&fd);
    fd = io_open(end->folder_fd, end->name, O_PATH);
    return fd >= 0 && fstat(fd, &end->status) < 0 ? -errno : take_fd(&fd);
}

static int follow(struct trusted_path *end, const char *path, const char **ret_refusal)
{
    AUTO_TEXT struct text rest = {0};
    text_add(&rest, path);
    if (rest.length == 0)
        return rest.failed ? -ENOMEM : -ENOENT;
    int result = path[0] == '/' ? 0 : enter(end, io_open(AT_FDCWD, ".", O_PATH));
    for (unsigned links = 0; result == 0 && (result = take_name(end, &rest)) == 0;) {
        AUTO_CLOSE int fd = open_name(end, ret_refusal);
        if (fd < 0)
            return fd == -ENOENT && rest.length == 0 ? 0 : fd;
        end->exists = rest.length == 0 && !S_ISLNK(end->status.st_mode);
        if (end->exists)
            break;
        if (S_ISLNK(end->status.st_mode))
            result = ++links > MAX_LINKS ? -ELOOP : expand_link(fd, &rest);
        else
            result = enter(end, take_fd(&fd));
        end->is_in_proc = false;
    }
    return result;
}

int trusted_path_resolve(struct trusted_path *end, const char *path, struct text *why)
{
    *end = (struct trusted_path){.folder_fd = -1};
    const char *refusal = NULL;
    const int result = follow(end, path, &refusal);
    return result < 0 ? EXPLAIN(why, result, "%s", refusal ? refusal : strerror(-result)) : 0;
}

void trusted_path_done(struct trusted_path *end)
{
    close_fd(&end->folder_fd);
}
