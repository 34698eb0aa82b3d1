/* The readers of a live heap: threads, locks, the pool's queues, async types, chains, and the census of code.
 *
 * They find their way by the names in the real core library, which no made-up memory has. So they read real, stopped
 * processes, whose pids are in DNPROF_FUZZ_PIDS, and the input says how the bytes are spoilt on their way here. It is
 * a process, a reader, and patches. A patch is of a place that the reader goes to when nothing is spoilt. */
#include "tests/fuzz/fuzz.h"

#include <sys/syscall.h>
#include <sys/uio.h>

#include "symbolizer/clr/code_census.h"
#include "symbolizer/heap/heap_motion.h"
#include "symbolizer/heap/lock_notes.h"
#include "symbolizer/heap/managed_thread.h"
#include "symbolizer/heap/pool_queues.h"
#include "userspace/awaits/pending.h"
#include "userspace/process/live_heap.h"
#include "userspace/session/subject.h"

enum {
    MAX_PROCESSES = 4,
    MAX_PATCHES = 32,
    MAX_PLACE_BYTES = 2048, /* a larger read is of a file's image or of the whole heap */
    STACK_BYTES = 16384,
    TYPES_PER_RUN = 24,
};

enum reader {
    READ_THREADS,
    READ_QUEUES,
    READ_TYPES,
    READ_CHAINS,
    READ_CODE,
    READER_COUNT,
};

struct victim {
    struct subject *subject;
    struct live_heap heap;
    struct await_model *awaits;
    struct hash_map threads;
    uint64_t core_library;
    ARRAY(uint64_t) places[READER_COUNT];
};

static struct patch {
    uint64_t address, value;
    size_t size;
} patches[MAX_PATCHES];
static size_t patch_count;
static struct victim *current;
static enum reader surveyed = READER_COUNT;

static void note_places(uint64_t address, const void *bytes, size_t size)
{
    if (size <= MAX_PLACE_BYTES) {
        (void)ARRAY_PUSH(&current->places[surveyed], address);
        return;
    }
    for (size_t offset = 0; surveyed == READ_CHAINS && offset + sizeof(uint64_t) <= size; offset += sizeof(uint64_t))
        if (link_types_find(&current->awaits->types, cursor_field(cursor_over(bytes, size), offset, sizeof(uint64_t))))
            (void)ARRAY_PUSH(&current->places[surveyed], address + offset);
}

static ssize_t spoil(uint64_t address, void *bytes, ssize_t size)
{
    if (size > 0 && surveyed < READER_COUNT)
        note_places(address, bytes, (size_t)size);
    for (const struct patch *patch = patches; size > 0 && patch < patches + patch_count; patch++)
        for (size_t i = 0; i < patch->size; i++)
            if (patch->address + i - address < (uint64_t)size)
                ((uint8_t *)bytes)[patch->address + i - address] = (uint8_t)(patch->value >> 8 * i);
    return size;
}

/* These two take the place of the C library's. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    const ssize_t count = syscall(SYS_pread64, fd, buffer, size, offset);
    return current && fd == current->subject->process.memory_fd ? spoil((uint64_t)offset, buffer, count) : count;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count, const struct iovec *remote,
                         unsigned long remote_count, unsigned long flags)
{
    const ssize_t count = syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
    return spoil((uintptr_t)remote->iov_base, local->iov_base, count);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* The stack pointer of a thread that is in a system call is the last word but one of that file. */
static uint64_t find_stack(const struct live_process *process, uint64_t tid)
{
    AUTO_TEXT struct text name = {0};
    AUTO_TEXT struct text line = {0};
    text_printf(&name, "task/%ju/syscall", (uintmax_t)tid);
    char *last = live_process_read_entry(process, text_string(&name), &line) == 0 ? strrchr(line.bytes, ' ') : NULL;
    const char *word = last ? memrchr(line.bytes, ' ', (size_t)(last - line.bytes)) : NULL;
    return word ? strtoull(word, NULL, 16) : 0;
}

static void read_waits(struct victim *victim, const struct lock_fields *fields, uint64_t tid, uint64_t thread)
{
    const struct target *target = &victim->heap.target;
    const struct clr_layout *layout = &victim->heap.runtime.layout;
    const struct hijack_code *code = module_hijack_code(victim->subject->model->runtime_module);
    static uint8_t bytes[STACK_BYTES];
    const uint64_t sp = find_stack(&victim->subject->process, tid);
    const struct stack_copy stack = {sp, target_read_up_to(target, sp, bytes, sizeof(bytes))};
    const struct native_wait wait = native_wait_read(target, layout, thread, code ? code->state_offset : 0, &stack);
    const struct lock_note note =
        wait.note ? lock_note_of_monitor(layout, &stack, wait.note) : lock_note_find(fields, &stack);
    if (surveyed < READER_COUNT && note.address)
        note_places(wait.note ? wait.note : note.address, NULL, 0);
    if (note.address)
        (void)lock_read_owner(target, fields, note.is_managed, lock_note_locate(target, &note));
}

static void read_threads(struct victim *victim)
{
    AUTO(hash_map_done) struct hash_map listed = {0};
    struct thread_fields fields = {0};
    struct lock_fields lock_fields = {0};
    managed_thread_list(&victim->heap.runtime, &victim->heap.target, &listed);
    (void)lock_fields_learn(&victim->heap.reader, victim->core_library, &lock_fields);
    HASH_MAP_FOREACH(slot, &victim->threads) {
        AUTO_TEXT struct text name = {0};
        if (fields.type || managed_thread_learn_fields(&victim->heap.reader, slot->number, &fields))
            (void)managed_thread_add_name(&victim->heap.target, &fields, slot->number, &name);
        read_waits(victim, &lock_fields, slot->key, slot->number);
    }
}

/* A few of each kind, as all would take too long. */
static void read_types(struct victim *victim)
{
    AUTO(link_types_done) struct link_types types = {.reader = victim->heap.reader};
    struct heap_range_variables variables = {0};
    uint64_t start, end;
    (void)heap_range_read(&victim->heap.runtime, &victim->heap.target, &variables, &start, &end);
    (void)heap_motion_find_count(&victim->heap.runtime, &victim->heap.target);
    unsigned counts[LINK_LOCALS_ARRAY + 1] = {0};
    HASH_MAP_FOREACH(slot, &victim->awaits->types.by_address) {
        const struct known_link *known = link_types_find(&victim->awaits->types, slot->key);
        if (known && counts[known->type.kind]++ < (known->type.kind == LINK_BOX ? TYPES_PER_RUN : TYPES_PER_RUN / 8))
            (void)link_types_learn(&types, slot->key, 0);
    }
}

static void read_chains(struct victim *victim)
{
    AUTO(pending_look_done) struct pending_look look = {0};
    if (pending_look_run(&look, victim->awaits, UINT64_MAX) < 0 || (patch_count == 0 && look.chains.count == 0))
        abort();
}

static void run(struct victim *victim, enum reader reader)
{
    AUTO_TEXT struct text why = {0};
    struct pool_queues queues;
    struct code_census census;
    current = victim;
    if (reader == READ_THREADS)
        read_threads(victim);
    if (reader == READ_QUEUES)
        (void)pool_queues_read(&victim->heap.reader, victim->core_library, &queues, &why);
    if (reader == READ_TYPES)
        read_types(victim);
    if (reader == READ_CHAINS)
        read_chains(victim);
    if (reader == READ_CODE)
        (void)code_census_take(&victim->heap.runtime, UINT64_MAX, &census);
}

static void open_victim(struct victim *victim, pid_t pid)
{
    static struct module_cache modules;
    if (subject_inspect(pid, &modules, &victim->subject, NULL) < 0 ||
        !live_heap_open(&victim->heap, &victim->subject->process, victim->subject->model) ||
        await_model_new(&victim->subject->process, victim->subject->model, NULL, &victim->awaits) < 0)
        abort();
    (void)await_model_learn(victim->awaits, UINT64_MAX);
    managed_thread_list(&victim->heap.runtime, &victim->heap.target, &victim->threads);
    struct thread_fields fields;
    HASH_MAP_FOREACH(slot, &victim->threads)
        if (managed_thread_learn_fields(&victim->heap.reader, slot->number, &fields))
            victim->core_library = fields.core_library;
    for (surveyed = 0; surveyed < READER_COUNT; surveyed++) {
        run(victim, surveyed);
        if (victim->places[surveyed].count == 0)
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct victim victims[MAX_PROCESSES];
    static size_t count;
    for (char *pids = count ? NULL : getenv("DNPROF_FUZZ_PIDS"); pids && *pids && count < MAX_PROCESSES; count++)
        open_victim(&victims[count], (pid_t)strtol(pids, &pids, 10));
    if (count == 0)
        abort();

    struct cursor in = cursor_over(data, size);
    struct victim *victim = &victims[cursor_u8(&in) % count];
    const enum reader reader = cursor_u8(&in) % READER_COUNT;
    const uint64_t *places = victim->places[reader].items;
    const size_t place_count = victim->places[reader].count;
    for (patch_count = 0; in.left > 0 && patch_count < MAX_PATCHES; patch_count++) {
        const uint64_t place = places[cursor_u16(&in) % place_count];
        const uint64_t offset = 2 * (uint64_t)cursor_u8(&in);
        const uint8_t form = cursor_u8(&in); /* a number of 1, 2, 4 or 8 bytes; or the address of another place */
        const uint64_t value = cursor_u64(&in);
        patches[patch_count] = form % 8 < 4
                                   ? (struct patch){place + offset, value, (size_t)1 << form % 4}
                                   : (struct patch){place + offset / 8 * 8, places[value % place_count], sizeof(value)};
    }
    run(victim, reader);
    return 0;
}
