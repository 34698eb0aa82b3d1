#include "symbolizer/clr/work.h"

#include "symbolizer/clr/entry_points.h"
#include "symbolizer/native/references.h"

#define MAX_RELATED 24 /* a function that is called from more places is of general use */
#define MAX_MARKS 512
#define ARGUMENT_BYTES 48 /* the arguments of one call are loaded within this much code */
#define MAX_HELPER_BYTES (4 * KIB)
#define MAX_INSTALLER_BYTES KIB
#define MAX_HELPER_GAP 24
#define POINTER_BYTES 8
#define MIN_VARIANTS 3
#define MANAGED_EXCEPTION_CODE 0xe0434352
#define MANAGED_EXCEPTION_FLAGS 0x81

/* A function that loads the text does that work, and so do its callers up to `depth`. */
static const struct logged_text {
    const char *text;
    enum work work;
    unsigned depth;
} logged_texts[] = {
    {"condemned generation num: ", WORK_GC, 0},
    {"Thread::SuspendRuntime(reason", WORK_SUSPENSION, 1},
    {"Thread::SuspendAllThreads() - Success", WORK_SUSPENSION, 1},
    {"RareDisablePreemptiveGC: entering", WORK_SUSPENSION, 0},
    {"DoPrestub: method", WORK_JIT, 0},
    {"Prestubworker: method", WORK_JIT, 0},
    {"TieredCompilationManager::CompileCodeVersion: ", WORK_JIT, 0},
    {"JitPatchpointWorker: failed to add", WORK_JIT, 0},
    {"LoadTypeHandle: Loading Class", WORK_TYPE_LOADING, 2},
    {"******* MANAGED EXCEPTION THROWN", WORK_EXCEPTION, 1},
};

struct named_work {
    const char *name;
    enum work work;
};

/* The function that is passed along with a thread's name is that thread's body. */
static const struct named_work threads[] = {{".NET Server GC", WORK_GC}, {".NET BGC", WORK_BACKGROUND_GC}};

/* QCalls and FCalls. */
static const struct named_work entry_points[] = {
    {"GCInterface_Collect", WORK_GC},
    {"_Collect", WORK_GC},
    {"AllocateNewArray", WORK_ALLOCATION},
    {"GCInterface_AllocateNewArray", WORK_ALLOCATION},
    {"ReliableEnter", WORK_LOCK},
    {"ReliableEnterTimeout", WORK_LOCK},
    {"Enter", WORK_LOCK},
    {"Exit", WORK_LOCK},
    {"TryEnter_FastPath", WORK_LOCK},
    {"Exit_FastPath", WORK_LOCK},
    {"Monitor_Exit_Slowpath", WORK_LOCK},
    {"TryEnter_FastPath_WithTimeout", WORK_LOCK},
    {"Monitor_Enter_Slowpath", WORK_LOCK},
    {"Monitor_TryEnter_Slowpath", WORK_LOCK},
};

/* The beginnings of names within System. */
static const struct named_work managed_methods[] = {
    {"Runtime.EH.", WORK_EXCEPTION},
    {"Runtime.StackFrameIterator.", WORK_EXCEPTION},
    {"Runtime.ExceptionServices.InternalCalls.", WORK_EXCEPTION},
    {"Threading.Lock.TryEnterSlow", WORK_LOCK},
};

struct search {
    struct native_image *image;
    struct references references;
};

struct addresses {
    uint64_t items[MAX_RELATED];
    size_t count;
};

static uint64_t function_at(const struct search *search, uint64_t address)
{
    struct eh_function function;
    return native_image_find_function(search->image, address, &function) ? function.start : 0;
}

/* The sites that refer to an address in that way; none if there are too many. Reading a site puts it into a capture, so
 * that a replay finds what this search has found. */
static struct addresses find_sites(const struct search *search, uint64_t target, enum reference_kind kind)
{
    const struct reference_list *list = &search->references.of_kind[kind];
    struct addresses sites = {0};
    for (size_t i = 0; target && (i = references_find(list, i, target)) < list->targets.count; i++) {
        if (elf_file_read(&search->image->file, list->sites.items[i], REFERENCE_BYTES).failed)
            continue;
        if (sites.count == MAX_RELATED)
            return (struct addresses){0};
        sites.items[sites.count++] = list->sites.items[i];
    }
    return sites;
}

/* The functions that a range of code refers to in that way. */
static struct addresses find_targets(const struct search *search, uint64_t start, uint64_t end,
                                     enum reference_kind kind)
{
    AUTO(references_done) struct references found = {0};
    const struct cursor code = elf_file_read(&search->image->file, start, MIN(end - start, MAX_HELPER_BYTES));
    struct addresses functions = {0};
    (void)references_add(&found, code, code.left, start);
    ARRAY_FOREACH(target, &found.of_kind[kind].targets)
        if (functions.count < MAX_RELATED && function_at(search, (uint32_t)*target) == (uint32_t)*target)
            functions.items[functions.count++] = (uint32_t)*target;
    return functions;
}

/* With it, the functions that lead to it in that way, up to `depth`. */
// NOLINTNEXTLINE(misc-no-recursion)
static void mark(const struct search *search, uint64_t function, enum work work, enum reference_kind kind,
                 unsigned depth)
{
    struct hash_map *marks = &search->image->work_by_function;
    if (!function || marks->count >= MAX_MARKS || hash_map_number(marks, function) ||
        hash_map_set_number(marks, function, work) < 0 || depth == 0)
        return;
    const struct addresses sites = find_sites(search, function, kind);
    for (size_t i = 0; i < sites.count; i++)
        mark(search, function_at(search, sites.items[i]), work, kind, depth - 1);
}

static uint64_t find_text(const struct search *search, const char *text, size_t size)
{
    Elf64_Shdr header;
    const struct cursor strings = elf_file_section(&search->image->file, ".rodata", &header);
    const struct cursor rest = cursor_after(strings, text, size);
    return rest.failed ? 0 : header.sh_addr + (strings.left - rest.left - size);
}

static void mark_by_text(const struct search *search, const struct logged_text *logged)
{
    const struct addresses sites =
        find_sites(search, find_text(search, logged->text, strlen(logged->text)), REFERENCE_ADDRESS);
    for (size_t i = 0; i < sites.count; i++)
        mark(search, function_at(search, sites.items[i]), logged->work, REFERENCE_CALL, logged->depth);
}

static void mark_thread(const struct search *search, const struct named_work *thread)
{
    const struct addresses sites =
        find_sites(search, find_text(search, thread->name, strlen(thread->name) + 1), REFERENCE_ADDRESS);
    for (size_t i = 0; i < sites.count; i++) {
        const struct addresses bodies =
            find_targets(search, sites.items[i] - ARGUMENT_BYTES, sites.items[i] + ARGUMENT_BYTES, REFERENCE_ADDRESS);
        struct eh_function body;
        if (bodies.count != 1 || !native_image_find_function(search->image, bodies.items[0], &body))
            continue;
        mark(search, body.start, thread->work, REFERENCE_CALL, 0);
        const struct addresses exits = find_targets(search, body.start, body.end, REFERENCE_JUMP);
        if (exits.count == 1) /* the body only hands over, and leaves the stack */
            mark(search, exits.items[0], thread->work, REFERENCE_CALL, 0);
    }
}

/* From .NET 9 on a throw logs nothing. It fills in a record, whose code and flags are one constant. */
static void mark_throwers(const struct search *search)
{
    const struct addresses sites =
        find_sites(search, MANAGED_EXCEPTION_CODE ^ MANAGED_EXCEPTION_FLAGS, REFERENCE_CONSTANT);
    for (size_t i = 0; i < sites.count; i++)
        mark(search, function_at(search, sites.items[i]), WORK_EXCEPTION, REFERENCE_CALL, 2);
}

/* A helper may have quick variants, which the runtime puts in its place as it starts. They all jump to a slow one. */
static void mark_allocator(const struct search *search, uint64_t start)
{
    struct eh_function function;
    if (!native_image_find_function(search->image, start, &function) || function.start != start ||
        hash_map_number(&search->image->work_by_function, start))
        return;
    mark(search, start, WORK_ALLOCATION, REFERENCE_JUMP, 2);
    const struct addresses exits = find_targets(search, start, function.end, REFERENCE_JUMP);
    for (size_t i = 0; i < exits.count; i++)
        if (find_sites(search, exits.items[i], REFERENCE_JUMP).count > 0)
            mark(search, exits.items[i], WORK_ALLOCATION, REFERENCE_JUMP, 2);
}

/* One short function puts all the quick variants in place, those of strings and boxes too. */
static struct addresses find_installed_with(const struct search *search, uint64_t quick_variant)
{
    const struct addresses sites = find_sites(search, quick_variant, REFERENCE_ADDRESS);
    struct eh_function installer;
    if (sites.count != 1 || !native_image_find_function(search->image, sites.items[0], &installer) ||
        installer.end - installer.start > MAX_INSTALLER_BYTES)
        return (struct addresses){0};
    return find_targets(search, installer.start, installer.end, REFERENCE_ADDRESS);
}

static void mark_entry_point(void *context, const char *name, uint64_t function)
{
    for (size_t i = 0; i < COUNT_OF(entry_points); i++)
        if (strcmp(name, entry_points[i].name) == 0 && function_at(context, function) == function)
            mark(context, function, entry_points[i].work, REFERENCE_JUMP, 1);
}

/* Neighbouring slots of a table that hold one pointer. */
struct run {
    uint64_t start, end, pointer;
};

/* The JIT's table of helpers has one function for its two or three kinds of object, and right after it one for its
 * three kinds of array. */
static void mark_allocators(const struct search *search)
{
    struct run objects = {0};
    struct run arrays = {0};
    size_t tries = 0;
    for (struct cursor rest = elf_file_section(&search->image->file, ".rela.dyn", NULL);
         rest.left >= sizeof(Elf64_Rela) && tries < MAX_MARKS;) {
        const struct cursor relocation = cursor_split(&rest, sizeof(Elf64_Rela));
        const uint64_t place = cursor_field(relocation, offsetof(Elf64_Rela, r_offset), POINTER_BYTES);
        const uint64_t pointer = cursor_field(relocation, offsetof(Elf64_Rela, r_addend), POINTER_BYTES);
        if (place != arrays.end || pointer != arrays.pointer) {
            objects = arrays;
            arrays = (struct run){place, place, pointer};
        }
        arrays.end += POINTER_BYTES;
        if (arrays.end - arrays.start != 3 * POINTER_BYTES || arrays.start - objects.end >= MAX_HELPER_GAP ||
            objects.end - objects.start - 2 * POINTER_BYTES > POINTER_BYTES || !pointer)
            continue;
        tries++;
        const struct addresses jumps = find_sites(search, pointer, REFERENCE_JUMP);
        const struct addresses variants = find_installed_with(search, function_at(search, jumps.items[0]));
        if (variants.count < MIN_VARIANTS) /* such as a table of virtual functions, of which several are empty */
            continue;
        mark_allocator(search, objects.pointer);
        mark_allocator(search, pointer);
        for (size_t i = 0; i < variants.count; i++)
            mark_allocator(search, variants.items[i]);
    }
}

void work_find_functions(struct native_image *image)
{
    if (image->is_runtime)
        return;
    image->is_runtime = true;
    struct search search = {.image = image};
    native_image_open_tables(image); /* before the pass, as they point into the file */
    struct blob_pass pass = blob_pass_begin(image->file.bytes);
    if (references_add_all(&search.references, &image->file) == 0) {
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            mark_thread(&search, &threads[i]);
        for (size_t i = 0; i < COUNT_OF(logged_texts); i++)
            mark_by_text(&search, &logged_texts[i]);
        mark_throwers(&search);
        entry_points_list(&image->file, mark_entry_point, &search);
        mark_allocators(&search);
    }
    references_done(&search.references);
    blob_pass_end(&pass);
}

static bool is_compiler(const struct native_image *image)
{
    return string_after(image->name, "libclrjit") != NULL;
}

enum work work_of_frame(const struct frame *frame, const struct frame_name *name)
{
    const struct native_image *image = native_image_of(frame);
    if (image && is_compiler(image))
        return WORK_JIT;
    if (image)
        return (enum work)hash_map_number(&image->work_by_function,
                                          eh_frame_function_start(&image->tables, frame->key));
    const char *rest = name->kind == FRAME_MANAGED ? string_after(text_string(&name->display), "System.") : NULL;
    for (size_t i = 0; rest && i < COUNT_OF(managed_methods); i++)
        if (string_after(rest, managed_methods[i].name))
            return managed_methods[i].work;
    return WORK_NONE;
}

enum work work_under(enum work of_caller, enum work own, bool is_managed, const char *name)
{
    if (is_managed && !own)
        return of_caller == WORK_LOCK && string_after(name, "System.Threading.") ? WORK_LOCK : WORK_NONE;
    const bool is_collecting = of_caller == WORK_GC || of_caller == WORK_BACKGROUND_GC;
    return own && !is_collecting ? own : of_caller;
}

bool work_is_in_runtime(const struct frame *frame)
{
    const struct native_image *image = native_image_of(frame);
    return image && (image->is_runtime || is_compiler(image));
}

const char *work_name(enum work work)
{
    static const char *const names[WORK_COUNT] = {
        [WORK_NONE] = "",
        [WORK_GC] = WORK_PREFIX "GC",
        [WORK_BACKGROUND_GC] = WORK_PREFIX "GC (background)",
        [WORK_SUSPENSION] = WORK_PREFIX "suspension",
        [WORK_ALLOCATION] = WORK_PREFIX "allocation",
        [WORK_JIT] = WORK_PREFIX "JIT",
        [WORK_TYPE_LOADING] = WORK_PREFIX "type loading",
        [WORK_EXCEPTION] = WORK_PREFIX "exception",
        [WORK_LOCK] = WORK_PREFIX "lock",
    };
    return names[work];
}
