/* Growable arrays. A zeroed ARRAY is empty. */
#pragma once

#include <errno.h>
#include <stdlib.h>

#define ARRAY(type)                                                                                                    \
    struct {                                                                                                           \
        __typeof__(type) *items;                                                                                       \
        size_t count, capacity;                                                                                        \
    }

/* Makes room for `wanted` items in all. 0 or -ENOMEM. */
#define ARRAY_RESERVE(array, wanted)                                                                                   \
    array_reserve(&(array)->items, &(array)->capacity, (wanted), sizeof(__typeof__(*(array)->items)))

/* Appends an item. 0 or -ENOMEM. */
#define ARRAY_PUSH(array, ...)                                                                                         \
    (ARRAY_RESERVE(array, (array)->count + 1) < 0 ? -ENOMEM : ((array)->items[(array)->count++] = (__VA_ARGS__), 0))

#define ARRAY_FOREACH(item, array)                                                                                     \
    for (__typeof__(*(array)->items) *(item) = (array)->items; (item) && (item) < (array)->items + (array)->count;     \
         (item)++)

#define ARRAY_SORT(array, compare)                                                                                     \
    ((array)->count > 1 ? qsort((array)->items, (array)->count, sizeof(__typeof__(*(array)->items)), compare) : (void)0)

#define ARRAY_DONE(array) (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

static inline int array_reserve(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
    void **items = items_pointer;
    if (*items && wanted <= *capacity)
        return 0;
    const size_t grown = wanted > 2 * *capacity ? wanted + 8 : 2 * *capacity + 8;
    void *moved = reallocarray(*items, grown, item_size);
    if (!moved)
        return -ENOMEM;
    *items = moved;
    *capacity = grown;
    return 0;
}
