#include "userspace/profile/category.h"

#include "symbolizer/clr/work.h"

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (string_after(text, *prefixes))
            return true;
    return false;
}

#define STARTS_WITH_ANY(text, ...) starts_with_any(text, (const char *const[]){__VA_ARGS__, NULL})

/* By the assembly where that is known, as an application's own types may have any namespace. */
bool category_is_framework(const struct profile *profile, const struct profile_function *function)
{
    const char *name = profile_string(profile, function->name);
    const char *module = profile_string(profile, function->module);
    const char *bracket = strchr(name, '['); /* a raw name has its assembly there */
    if (module[0])
        return STARTS_WITH_ANY(module, "System.", "Microsoft.", "mscorlib") || strcmp(module, "System") == 0;
    return STARTS_WITH_ANY(name, "System.", "Microsoft.", "Internal.", "Interop.") ||
           (bracket && (bracket == name || bracket[-1] == ' ') && strchr(bracket, ']') &&
            STARTS_WITH_ANY(bracket, "[System.", "[Microsoft."));
}

/* At run time, or by a source generator of the framework's. */
static bool is_generated(const char *name)
{
    return STARTS_WITH_ANY(name, "[dynamic]", "<PrivateImplementationDetails>", "Castle.Proxies.",
                           "System.Text.RegularExpressions.Generated.", "Microsoft.AspNetCore.Http.Generated.");
}

enum category category_of(const struct profile *profile, const struct profile_function *function)
{
    const char *name = profile_string(profile, function->name);
    const char *module = profile_string(profile, function->module);
    switch (function->kind) {
    case FRAME_MANAGED:
        if (profile_package(profile, function))
            return CATEGORY_PACKAGE;
        if (is_generated(name))
            return CATEGORY_GENERATED;
        return category_is_framework(profile, function) ? CATEGORY_FRAMEWORK : CATEGORY_APP;
    case FRAME_STUB:
        return CATEGORY_RUNTIME;
    case FRAME_NATIVE:
        if (string_after(module, "libclrjit") || strcmp(name, work_name(WORK_JIT)) == 0)
            return CATEGORY_JIT;
        if (STARTS_WITH_ANY(name, work_name(WORK_GC), work_name(WORK_SUSPENSION)))
            return CATEGORY_GC;
        return string_after(name, WORK_PREFIX) ||
                       STARTS_WITH_ANY(module, "libcoreclr", "libclrgc", "libhostfxr", "libhostpolicy", "libSystem.",
                                       "mono-") ||
                       strcmp(module, "dotnet") == 0
                   ? CATEGORY_RUNTIME
                   : CATEGORY_NATIVE;
    case FRAME_KERNEL:
        return CATEGORY_KERNEL;
    default:
        return CATEGORY_OTHER;
    }
}

enum category category_under(enum category of_caller, enum category own)
{
    const bool serves_caller =
        (of_caller == CATEGORY_JIT || of_caller == CATEGORY_GC) && (own == CATEGORY_RUNTIME || own == CATEGORY_NATIVE);
    return own == CATEGORY_OTHER || serves_caller ? of_caller : own;
}

const char *category_name(enum category category)
{
    static const char *const names[CATEGORY_COUNT] = {"app", "packages",     "generated", "framework", "runtime",
                                                      "GC",  "JIT compiler", "native",    "kernel",    "other"};
    return names[category];
}

static bool is_async_plumbing(const char *name)
{
    const char *rest = string_after(name, "System.Threading.");
    if (rest)
        return STARTS_WITH_ANY(rest, "ThreadPoolWorkQueue", "ExecutionContext.Run", "QueueUserWorkItemCallback",
                               "Tasks.Task.Execute", "Tasks.Task.InnerInvoke", "Tasks.Task<>.InnerInvoke",
                               "Tasks.Task.cctor.", "Tasks.Task.RunContinuations", "Tasks.Task.Finish",
                               "Tasks.Task.TrySetResult", "Tasks.Task<>.TrySetResult", "Tasks.AwaitTaskContinuation.",
                               "Tasks.Sources.", "Tasks.ContinueWithTaskContinuation.");
    /* `Async` takes in the builders, and the `AsyncHelpers` that dispatch the continuations of runtime async. */
    rest = string_after(name, "System.Runtime.CompilerServices.");
    return rest && STARTS_WITH_ANY(rest, "Async", "PoolingAsync", "RuntimeAsyncTask", "YieldAwaitable");
}

bool category_is_plumbing(const char *name)
{
    return is_async_plumbing(name) ||
           STARTS_WITH_ANY(name, "System.Threading.PortableThreadPool.", "System.Threading.Thread.Start",
                           "start_thread", "clone3", "__clone");
}

enum plumbing category_of_plumbing(const char *name)
{
    if (!is_async_plumbing(name))
        return PLUMBING_NONE;
    if (string_after(name, "System.Threading."))
        return string_after(name, "System.Threading.ExecutionContext.") ? PLUMBING_CONTEXT : PLUMBING_OTHER;
    if (string_ends_with(name, ".MoveNext") || string_ends_with(name, ".ExecutionContextCallback") ||
        string_ends_with(name, ".DispatchContinuations"))
        return strstr(name, ".AsyncIterator") ? PLUMBING_STARTER : PLUMBING_RESUMER;
    return string_ends_with(name, ".Start") ? PLUMBING_STARTER : PLUMBING_OTHER;
}

bool category_is_utility(const char *name)
{
    if (string_ends_with(name, ".GetResult") || string_ends_with(name, "OnCompleted"))
        return true;
    return STARTS_WITH_ANY(name, "System.Threading.", "System.Collections.", "System.Runtime.", "System.Diagnostics.",
                           "System.Buffer.", "System.GC.", "Interop.") &&
           !strstr(name, "Async");
}

bool category_is_request_loop(const char *name)
{
    return string_after(name, "Microsoft.AspNetCore.Server.") &&
           string_ends_with(name, ".HttpProtocol.ProcessRequests");
}

bool category_is_request_pipeline(const char *name)
{
    return STARTS_WITH_ANY(name, "Microsoft.AspNetCore.", "Microsoft.Extensions.Internal.ObjectMethodExecutor",
                           "Grpc.AspNetCore.Server.", "Grpc.Shared.Server.", "Polly.", "[dynamic] lambda_method") ||
           strcmp(name, "[dynamic]") == 0;
}

/* A managed name has a type before its method. A C name has a dot only before what the compiler has added. */
static bool looks_managed(const char *name)
{
    const char *dot = strchr(name, '.');
    if (strstr(name, "] ") && strstr(name, "::"))
        return true;
    return dot && !strstr(name, "::") && !strstr(name, ".so") &&
           !STARTS_WITH_ANY(dot, ".isra", ".part", ".cold", ".constprop", ".llvm", ".lto");
}

/* Flame graph tools end a name in `_[j]` for JIT code, `_[i]` where it was inlined, and `_[0]` or `_[1]` for its lower
 * tiers. It is one method all the same, so only the raw name keeps the mark. */
static bool take_jit_mark(struct frame_name *name)
{
    const char *text = text_string(&name->display);
    const size_t length = name->display.length - MIN(name->display.length, strlen("_[j]"));
    if (length == 0 || !string_after(text + length, "_[") || !strchr("ji01", text[length + 2]) ||
        text[length + 3] != ']')
        return false;
    if (name->raw.length == 0)
        text_add(&name->raw, text);
    text_truncate(&name->display, length);
    return true;
}

void category_guess_kind(struct frame_name *name)
{
    const bool is_jit_code = take_jit_mark(name);
    const char *text = text_string(&name->display);
    const size_t length = name->display.length;
    const bool is_bracketed = text[0] == '[' && strchr(text, ']') == text + length - 1;
    if (string_ends_with(text, "_[k]") || string_after(text_string(&name->module), "[kernel")) {
        name->kind = FRAME_KERNEL;
    } else if (string_after(text, "[stub]")) {
        name->kind = FRAME_STUB;
    } else if (STARTS_WITH_ANY(text, "[truncated", "[cut] ", "[hidden]", "[unknown]", "[root] ", FRAME_WAIT,
                               FRAME_AWAIT, "[collection] ", "[no endpoint]", "[no trace]", "[no span]", FRAME_RESUMED,
                               FRAME_HELD_BY)) {
        name->kind = FRAME_MARKER;
    } else if (STARTS_WITH_ANY(text, "[dynamic]", "[jit]", "[" FRAME_UNNAMED_AOT) || string_ends_with(text, ".dll]")) {
        name->kind = FRAME_MANAGED;
        name->is_placeholder = is_bracketed;
    } else if (string_after(text, WORK_PREFIX)) {
        name->kind = FRAME_NATIVE;
        name->is_placeholder = true;
    } else if (is_bracketed) {
        name->kind = FRAME_NATIVE;
        name->is_placeholder = true;
        text_clear(&name->module);
        text_append(&name->module, text + 1, length - 2);
    } else {
        name->kind = is_jit_code || looks_managed(text) ? FRAME_MANAGED : FRAME_NATIVE;
    }
}
