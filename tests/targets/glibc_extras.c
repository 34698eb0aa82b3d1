/* What Debian's libstdc++ and libgcc_s need of glibc and musl lacks, so that .NET for musl can run on Debian. */
#include <link.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are the point
char __libc_single_threaded;
unsigned __cpu_model[4];

int __cpu_indicator_init(void);
#ifndef __GLIBC__
uint32_t arc4random(void);
#endif
size_t __strftime_l(char *out, size_t size, const char *format, const struct tm *time, locale_t locale);
__attribute__((format(printf, 5, 0))) int __vsnprintf_chk(char *out, size_t size, int flag, size_t room,
                                                          const char *format, va_list arguments);
__attribute__((format(printf, 5, 6))) int __snprintf_chk(char *out, size_t size, int flag, size_t room,
                                                         const char *format, ...);
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *library);

int __cpu_indicator_init(void)
{
    return 0;
}

uint32_t arc4random(void)
{
    return (uint32_t)random();
}

size_t __strftime_l(char *out, size_t size, const char *format, const struct tm *time, locale_t locale)
{
    return strftime_l(out, size, format, time, locale);
}

int __vsnprintf_chk(char *out, size_t size, int flag, size_t room, const char *format, va_list arguments)
{
    (void)flag;
    return vsnprintf(out, size < room ? size : room, format, arguments);
}

int __snprintf_chk(char *out, size_t size, int flag, size_t room, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = __vsnprintf_chk(out, size, flag, room, format, arguments);
    va_end(arguments);
    return length;
}

/* A key for each object is wasteful, but the test programs have few threads. */
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *library)
{
    (void)library;
    pthread_key_t key;
    return pthread_key_create(&key, destroy) || pthread_setspecific(key, object);
}

#ifndef __GLIBC__
struct dl_find_object {
    uint64_t flags;
    uintptr_t start, end;
    void *link_map;
    uintptr_t eh_frame;
};

int _dl_find_object(void *address, struct dl_find_object *ret_object);

static int try_library(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    struct dl_find_object *object = context;
    int holds_address = 0;
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        const uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            object->eh_frame = start;
        holds_address |= segment->p_type == PT_LOAD && object->start - start < segment->p_memsz;
    }
    return holds_address;
}

/* C++ exceptions find their tables by this. */
int _dl_find_object(void *address, struct dl_find_object *ret_object)
{
    *ret_object = (struct dl_find_object){.start = (uintptr_t)address};
    return dl_iterate_phdr(try_library, ret_object) ? 0 : -1;
}
#endif
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
