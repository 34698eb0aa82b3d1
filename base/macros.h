/* Small macros that every folder uses, and the cleanup attributes that own memory and descriptors. */
#pragma once

#include <stdlib.h>
#include <sys/param.h> /* MIN and MAX */
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(free_pointer)
#define AUTO_CLOSE AUTO(close_fd)

/* Defines `NAME_pointer`, which lets AUTO() call a destructor that takes the object itself. */
#define DEFINE_AUTO(type, destructor)                                                                                  \
    static inline void destructor##_pointer(__typeof__(type) *pointer)                                                 \
    {                                                                                                                  \
        if (*pointer)                                                                                                  \
            destructor(*pointer);                                                                                      \
    }

/* Moves ownership out of a variable that has a cleanup attribute. */
#define TAKE(pointer)                                                                                                  \
    ({                                                                                                                 \
        __typeof__(pointer) taken = (pointer);                                                                         \
        (pointer) = NULL;                                                                                              \
        taken;                                                                                                         \
    })

/* -1, 0 or 1, without the overflow of a subtraction. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
}

static inline int take_fd(int *fd)
{
    const int taken = *fd;
    *fd = -1;
    return taken;
}
