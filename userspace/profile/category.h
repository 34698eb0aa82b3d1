/* Whose code a function is, for colours and shares. */
#pragma once

#include "userspace/profile/profile.h"

/* page/graph.js knows them by these numbers. */
enum category {
    CATEGORY_APP, /* what the team has written */
    CATEGORY_PACKAGE,
    CATEGORY_GENERATED,
    CATEGORY_FRAMEWORK,
    CATEGORY_RUNTIME,
    CATEGORY_GC,
    CATEGORY_JIT,
    CATEGORY_NATIVE,
    CATEGORY_KERNEL,
    CATEGORY_OTHER, /* no code */
    CATEGORY_COUNT,
};

/* The parts of what passes control between async methods. What starts a thread, or manages the pool, is not among them.
 */
enum plumbing {
    PLUMBING_NONE,
    PLUMBING_STARTER, /* runs a state machine for its caller */
    PLUMBING_RESUMER, /* runs a method after its `await` */
    PLUMBING_CONTEXT, /* runs a callback in its execution context */
    PLUMBING_OTHER,
};

enum category category_of(const struct profile *profile, const struct profile_function *function);
/* By its names alone, so a package of Microsoft's is too. */
bool category_is_framework(const struct profile *profile, const struct profile_function *function);
/* What a frame counts as under its caller: the collector and the JIT compiler answer for the native code that they
 * call. */
enum category category_under(enum category of_caller, enum category own);
const char *category_name(enum category category);
/* Whether it only starts threads, runs the thread pool, or passes control between async methods. */
bool category_is_plumbing(const char *name);
enum plumbing category_of_plumbing(const char *name);
/* Whether it is of a kind that plumbing calls for its own ends: a queue, a lock, a method of an awaiter. */
bool category_is_utility(const char *name);
/* Whether it is the method in which Kestrel runs the requests of a connection. */
bool category_is_request_loop(const char *name);
/* Whether it is of ASP.NET Core, of a library that wraps calls in a like way, or glue that is generated to call a
 * handler. */
bool category_is_request_pipeline(const char *name);
/* For formats that have only the display name: sets the kind, and the module where the name tells it. A mark for JIT
 * code moves to the raw name. */
void category_guess_kind(struct frame_name *name);
