#include "userspace/stacks/wait_reason.h"

#include "symbolizer/clr/entry_points.h"
#include "symbolizer/clr/work.h"

#define MAX_USER_FRAMES 32
#define NAME_OF_OWN_THREADS ".NET "
#define UNDECIDED WAIT_REASON_COUNT

struct sign {
    const char *text;
    enum wait_reason reason;
};

/* Parts of the names of kernel functions. A futex leaves it to the user's frames. */
static const struct sign kernel_signs[] = {
    {"futex", UNDECIDED},
    {"nanosleep", WAIT_SLEEP},
    {"do_signal_stop", WAIT_STOPPED},
    {"ptrace_stop", WAIT_STOPPED},
    {"do_freezer_trap", WAIT_STOPPED},
    {"rwsem_", WAIT_LOCK},
    {"mutex_lock", WAIT_LOCK},
    {"locks_lock", WAIT_LOCK},
    {"fcntl_setlk", WAIT_LOCK},
    {"do_wait_", WAIT_EVENT},
    {"sigsuspend", WAIT_EVENT},
    {"sigtimedwait", WAIT_EVENT},
    {"sys_pause", WAIT_EVENT},
    {"poll", WAIT_IO},
    {"select", WAIT_IO},
    {"read", WAIT_IO},
    {"write", WAIT_IO},
    {"recv", WAIT_IO},
    {"send", WAIT_IO},
    {"accept", WAIT_IO},
    {"connect", WAIT_IO},
    {"sync", WAIT_IO},
    {"open", WAIT_IO},
    {"io_", WAIT_IO},
    {"fault", WAIT_IO},
    {"stat", WAIT_IO},
    {"splice", WAIT_IO},
    {0},
};

static const struct sign native_signs[] = {
    {"mutex_lock", WAIT_LOCK}, {"rwlock_", WAIT_LOCK}, {"lll_lock_wait", WAIT_LOCK}, {0}};

/* For when the JIT has inlined the method that calls the runtime. */
static const struct sign entry_point_signs[] = {
    {"Sleep", WAIT_SLEEP}, {"Wait", WAIT_EVENT}, {"Join", WAIT_EVENT}, {"Enter", WAIT_LOCK}, {0}};

/* The beginnings of names within System. */
static const struct sign managed_signs[] = {
    {"Threading.Thread.Sleep", WAIT_SLEEP},
    {"Threading.Monitor.Wait", WAIT_EVENT},
    {"Threading.Monitor.ObjWait", WAIT_EVENT},
    {"Threading.Monitor.", WAIT_LOCK},
    {"Threading.Lock.", WAIT_LOCK},
    {"Threading.LowLevelLock.", WAIT_LOCK},
    {"Threading.SpinLock.", WAIT_LOCK},
    {"Threading.ReaderWriterLock", WAIT_LOCK},
    {"Threading.Semaphore", WAIT_LOCK},
    {"Threading.LowLevelLifoSemaphore.", WAIT_IDLE},
    {"Threading.PortableThreadPool.GateThread.", WAIT_IDLE},
    {"Threading.PortableThreadPool.WaitThread.", WAIT_IDLE},
    {"Threading.TimerQueue.TimerThread", WAIT_IDLE},
    {"Threading.WaitHandle.", WAIT_EVENT},
    {"Threading.ManualResetEventSlim.", WAIT_EVENT},
    {"Threading.Thread.Join", WAIT_EVENT},
    {"Collections.Concurrent.BlockingCollection<>.TryTake", WAIT_IDLE},
    {"Collections.Concurrent.BlockingCollection<>.Take", WAIT_IDLE},
    {"Collections.Concurrent.BlockingCollection<>.GetConsumingEnumerable", WAIT_IDLE},
    {"GC.WaitFor", WAIT_EVENT},
    {"Net.Sockets.", WAIT_IO},
    {0},
};

static const struct sign *find_sign(const struct sign *signs, const char *name, bool is_at_start)
{
    for (; name && signs->text; signs++)
        if (is_at_start ? string_after(name, signs->text) : strstr(name, signs->text))
            return signs;
    return NULL;
}

static enum wait_reason ask_kernel(struct frame *const *frames, size_t depth, struct frame_name *name)
{
    for (size_t i = 0; i < depth && frames[i]; i++) {
        frame_describe(frames[i], name);
        const struct sign *sign = find_sign(kernel_signs, text_string(&name->display), false);
        if (sign)
            return sign->reason;
    }
    return WAIT_OTHER;
}

/* Managed code has called this native frame. Before .NET 9 a contended Monitor.Enter jumps to a function of no name. */
static enum wait_reason ask_callee(const struct frame *callee)
{
    const struct native_image *image = native_image_of(callee);
    if (!image || !symbols_find_export(&image->file, "g_dacTable"))
        return WAIT_EVENT;
    const struct sign *sign = find_sign(entry_point_signs, entry_points_find_name(callee), false);
    return sign ? sign->reason : WAIT_LOCK;
}

/* A lock is built of events and sleeps, so of the frames that wait, the outermost says what the program asked for. */
static enum wait_reason ask_user(struct frame *const *frames, size_t depth, struct frame_name *name)
{
    enum wait_reason reason = UNDECIDED;
    const struct frame *callee = NULL;
    for (size_t i = 0; i < depth; i++) {
        frame_describe(frames[i], name);
        const char *text = text_string(&name->display);
        const bool is_managed = name->kind == FRAME_MANAGED;
        const struct sign *sign = is_managed ? find_sign(managed_signs, string_after(text, "System."), true)
                                             : find_sign(native_signs, text, false);
        if (sign)
            reason = sign->reason;
        else if (name->kind == FRAME_NATIVE)
            callee = frames[i];
        else if (is_managed && !string_after(text, "System.Threading.") && !string_after(text, "Interop.Sys.LowLevel"))
            return reason == UNDECIDED && callee ? ask_callee(callee) : MIN(reason, WAIT_OTHER);
    }
    return reason == UNDECIDED ? WAIT_EVENT : reason;
}

/* What the runtime's own frames at the leaf say. A collection holds up a thread that it has stopped, one that needs
 * memory, and one that has asked for it. */
static enum wait_reason ask_runtime(struct frame *const *frames, size_t depth, bool is_own_thread,
                                    struct frame_name *name)
{
    bool has_work = false, is_collector = false, needs_collector = false;
    for (size_t i = 0; i < depth; i++) {
        frame_describe(frames[i], name);
        if (name->kind == FRAME_MANAGED)
            return needs_collector || is_collector ? WAIT_GC : UNDECIDED;
        const enum work work = work_of_frame(frames[i], name);
        needs_collector |= !has_work && (work == WORK_SUSPENSION || work == WORK_ALLOCATION);
        is_collector |= work == WORK_GC || work == WORK_BACKGROUND_GC;
        has_work |= work != WORK_NONE;
    }
    if (needs_collector)
        return WAIT_GC;
    return is_collector || (is_own_thread && !has_work && depth < MAX_USER_FRAMES) ? WAIT_IDLE : UNDECIDED;
}

enum wait_reason wait_reason_find(struct wait_reasons *reasons, struct frame *const *kernel, size_t kernel_depth,
                                  struct frame *const *user, size_t user_depth, const char *thread_name)
{
    user_depth = MIN(user_depth, MAX_USER_FRAMES);
    const bool is_own_thread = thread_name && string_after(thread_name, NAME_OF_OWN_THREADS);
    const uint64_t key =
        hash_bytes(user, user_depth * sizeof(void *), hash_bytes(kernel, kernel_depth * sizeof(void *), is_own_thread));
    const uint64_t known = hash_map_number(&reasons->by_frames, key);
    if (known)
        return (enum wait_reason)(known - 1);
    AUTO(frame_name_done) struct frame_name name = {0};
    enum wait_reason reason = ask_kernel(kernel, kernel_depth, &name);
    const enum wait_reason of_runtime = ask_runtime(user, user_depth, is_own_thread, &name);
    if (of_runtime == WAIT_IDLE ? reason != WAIT_STOPPED
                                : of_runtime == WAIT_GC && (reason == UNDECIDED || reason == WAIT_SLEEP))
        reason = of_runtime;
    if (reason == UNDECIDED)
        reason = ask_user(user, user_depth, &name);
    (void)hash_map_set_number(&reasons->by_frames, key, reason + 1);
    return reason;
}

static void describe(const struct frame *frame, struct frame_name *name)
{
    static const char *const words[WAIT_REASON_COUNT] = {"CPU",  "lock",    "sleep", "I/O",  "event",
                                                         "idle", "stopped", "GC",    "other"};
    name->kind = FRAME_MARKER;
    text_printf(&name->display, FRAME_WAIT "%s", words[frame->key]);
}

struct frame *wait_reason_frame(struct wait_reasons *reasons, enum wait_reason reason)
{
    reasons->leaves[reason].describe = describe;
    reasons->leaves[reason].key = reason;
    return &reasons->leaves[reason];
}

void wait_reasons_done(struct wait_reasons *reasons)
{
    hash_map_done(&reasons->by_frames);
}
