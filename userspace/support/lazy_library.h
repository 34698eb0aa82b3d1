/* Loads a shared library on first use. Linking libcurl and its dependencies would cost every run 10 ms and 8 MB. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>

/* NULL if it is missing. A static program cannot safely load the libraries of whatever machine it is copied to. */
static inline void *lazy_library_open(const char *name)
{
#ifdef DNPROF_STATIC
    (void)name;
    return NULL;
#else
    return dlopen(name, RTLD_NOW);
#endif
}

/* In a struct, declares a pointer to a library's function, with the function's own name and type. */
#define LAZY_FUNCTION(name) __typeof__(name) *(name) // NOLINT(bugprone-macro-parentheses): a declaration

/* Fills such a pointer, and gives whether the library has the function. */
#define LAZY_RESOLVE(table, library, name) (((table)->name = (__typeof__((table)->name))dlsym(library, #name)) != NULL)
