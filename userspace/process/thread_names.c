#include "userspace/process/thread_names.h"

#include "base/clock.h"

#define KERNEL_NAME_BYTES 15
/* A thread that is renamed again and again may have had yet another name between two readings that agree. */
#define TIME_TO_SETTLE SECONDS(1)
#define MIN_TIME_BETWEEN_LISTINGS MILLISECONDS(50)
#define REST_PER_LISTING 100

struct known_name {
    struct text name; /* the latest long one */
    uint64_t runtime_thread;
    uint64_t read_at;
    uint64_t valid_from, valid_until; /* for samples of these times */
    uint64_t changed_at;
};

static struct known_name *find_or_add(struct thread_names *names, pid_t tid, uint64_t runtime_thread)
{
    struct known_name *known = hash_map_pointer(&names->by_tid, (uint64_t)tid);
    if (known && known->runtime_thread == runtime_thread)
        return known;
    if (!known) {
        if (names->by_tid.count >= THREAD_NAMES_MAX_THREADS)
            thread_names_done(names);
        known = calloc(1, sizeof(*known));
        if (!known || hash_map_set_pointer(&names->by_tid, (uint64_t)tid, known) < 0) {
            free(known);
            return NULL;
        }
    }
    text_done(&known->name);
    *known = (struct known_name){.runtime_thread = runtime_thread};
    if (!names->fields.type) {
        AUTO(live_heap_close) struct live_heap heap;
        if (live_heap_open(&heap, names->process, names->model))
            (void)managed_thread_learn_fields(&heap.reader, runtime_thread, &names->fields);
    }
    return known;
}

static void read_again(const struct thread_names *names, struct known_name *known)
{
    const struct target target = live_process_target(names->process);
    AUTO_TEXT struct text name = {0};
    const uint64_t now = known->read_at = clock_now();
    if (!managed_thread_add_name(&target, &names->fields, known->runtime_thread, &name) ||
        name.length < KERNEL_NAME_BYTES)
        return;
    known->valid_until = now;
    if (strcmp(name.bytes, text_string(&known->name)) == 0)
        return;
    /* The kernel's name tells the samples of two names apart, unless they start alike. */
    if (strncmp(name.bytes, text_string(&known->name), KERNEL_NAME_BYTES) == 0) {
        const bool is_restless = known->changed_at && now - known->changed_at < TIME_TO_SETTLE;
        known->valid_from = now + (is_restless ? TIME_TO_SETTLE : 0);
        known->changed_at = now;
    }
    text_clear(&known->name);
    text_add(&known->name, name.bytes);
}

static bool may_be_cut(const struct thread_names *names, const char *kernel_name)
{
    return strlen(kernel_name) == KERNEL_NAME_BYTES && !live_heap_obstacle(names->model);
}

uint64_t thread_names_find_thread(struct thread_names *names, pid_t tid, pid_t inner_tid, const char *kernel_name)
{
    if (!tid || !may_be_cut(names, kernel_name))
        return 0;
    const struct known_name *known = hash_map_pointer(&names->by_tid, (uint64_t)tid);
    if (known)
        return known->runtime_thread;
    const struct target target = live_process_target(names->process);
    const struct clr_runtime *runtime = &names->model->runtime;
    const uint64_t now = clock_now();
    if (!hash_map_number(&names->thread_by_inner_id, (uint64_t)inner_tid) && now >= names->next_listing) {
        hash_map_done(&names->thread_by_inner_id);
        managed_thread_list(runtime, &target, &names->thread_by_inner_id);
        names->next_listing = now + MAX(MIN_TIME_BETWEEN_LISTINGS, REST_PER_LISTING * (clock_now() - now));
    }
    const uint64_t thread = hash_map_number(&names->thread_by_inner_id, (uint64_t)inner_tid);
    return target_follow(&target, thread, runtime->layout.thread_kernel_id) == (uint64_t)inner_tid ? thread : 0;
}

const char *thread_names_complete(struct thread_names *names, pid_t tid, uint64_t runtime_thread, uint64_t time,
                                  const char *kernel_name)
{
    if (!runtime_thread || !may_be_cut(names, kernel_name))
        return kernel_name;
    struct known_name *known = find_or_add(names, tid, runtime_thread);
    if (!known || !names->fields.type)
        return kernel_name;
    if (time > known->read_at)
        read_again(names, known);
    const char *name = text_string(&known->name);
    return time >= known->valid_from && time <= known->valid_until && string_after(name, kernel_name) ? name
                                                                                                      : kernel_name;
}

void thread_names_done(struct thread_names *names)
{
    HASH_MAP_FOREACH(slot, &names->by_tid) {
        text_done(&((struct known_name *)slot->pointer)->name);
        free(slot->pointer);
    }
    hash_map_done(&names->by_tid);
    hash_map_done(&names->thread_by_inner_id);
}
