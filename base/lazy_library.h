/* Loads a shared library on first use. Linking libcurl and its dependencies would cost every run 10 ms and 8 MB. The
 * portable program has its libraries inside, as it cannot safely load those of whatever machine it is copied to. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>

/* In a struct, declares a pointer to a library's function, with the function's own name and type. */
#define LAZY_FUNCTION(name) __typeof__(name) *(name) // NOLINT(bugprone-macro-parentheses): a declaration

/* LAZY_OPEN gives NULL if the library is missing. LAZY_RESOLVE fills a pointer, and gives whether it could. */
#ifdef DNPROF_STATIC
#define LAZY_OPEN(file_name) ((void *)(file_name))
#define LAZY_RESOLVE(table, library, name) ((table)->name = (name), (library) != NULL)
#else
#define LAZY_OPEN(file_name) dlopen(file_name, RTLD_NOW)
#define LAZY_RESOLVE(table, library, name) (((table)->name = (__typeof__((table)->name))dlsym(library, #name)) != NULL)
#endif
