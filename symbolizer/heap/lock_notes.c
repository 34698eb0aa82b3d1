#include "symbolizer/heap/lock_notes.h"

#include "symbolizer/heap/statics.h"

enum {
    WORD_BYTES = 8,
    NOTE_OF_MONITOR = 0,
    NOTE_OF_LOCK = 2,
    MONITOR_STATE = 0,
    MONITOR_OWNER = 16, /* the kernel's id */
    MONITOR_WAITERS_SHIFT = 6,
    LOCK_WAITERS_SHIFT = 7,
    STATE_IS_HELD = 1,
    THREAD_IS_INTERRUPTIBLE = 0x2000000,
    THREAD_BYTES = 2048,
    MAX_LOCK_BYTES = 128,
    MAX_NOTE_DISTANCE = 16384, /* from the stack pointer */
};

#define NO_TIMEOUT UINT32_MAX

static bool learn_field(const struct type_reader *reader, const struct managed_type *type, const char *name,
                        uint32_t *ret_offset)
{
    *ret_offset = (uint32_t)type_field_offset(reader, type, name);
    return *ret_offset <= MAX_LOCK_BYTES - WORD_BYTES;
}

bool lock_fields_learn(const struct type_reader *reader, uint64_t core_library, struct lock_fields *ret_fields)
{
    struct managed_type lock, note;
    struct lock_fields fields;
    if (!statics_find_type(reader, core_library, "System.Threading.Lock", &lock) ||
        !statics_find_type(reader, core_library, "System.Threading.ThreadBlockingInfo", &note) ||
        !learn_field(reader, &lock, "_owningThreadId", &fields.owner) ||
        !learn_field(reader, &lock, "_state", &fields.state) ||
        !learn_field(reader, &note, "_objectPtr", &fields.note_object) ||
        !learn_field(reader, &note, "_objectKind", &fields.note_kind) ||
        !learn_field(reader, &note, "_timeoutMs", &fields.note_timeout))
        return false;
    fields.type = lock.address;
    fields.note_size = note.size - 2 * WORD_BYTES; /* a boxed one has a header and a type */
    *ret_fields = fields;
    return true;
}

static bool is_on(const struct stack_copy *stack, uint64_t address)
{
    return address - stack->start < stack->bytes.left;
}

/* The Thread points to its latest note, and none of its other pointers into the stack leads to anything like one. So
 * its offset is not needed, and a note that an earlier wait has left behind is not found. */
struct native_wait native_wait_read(const struct target *target, const struct clr_layout *layout,
                                    uint64_t runtime_thread, uint32_t state_offset, const struct stack_copy *stack)
{
    uint8_t bytes[THREAD_BYTES];
    struct cursor thread = target_read_up_to(target, runtime_thread, bytes, sizeof(bytes));
    struct native_wait wait = {.is_for_program = cursor_field(thread, state_offset, 4) & THREAD_IS_INTERRUPTIBLE};
    while (wait.is_for_program && !wait.note && thread.left >= WORD_BYTES) {
        const uint64_t word = cursor_u64(&thread);
        const uint64_t monitor = lock_note_of_monitor(layout, stack, word).address;
        if (monitor && (uint32_t)target_follow(target, monitor, MONITOR_STATE) >> MONITOR_WAITERS_SHIFT > 0)
            wait.note = word;
    }
    return wait;
}

struct lock_note lock_note_of_monitor(const struct clr_layout *layout, const struct stack_copy *stack, uint64_t note)
{
    const struct cursor bytes = cursor_at(stack->bytes, note - stack->start);
    const uint64_t monitor = cursor_field(bytes, 0, WORD_BYTES);
    const uint32_t timeout = (uint32_t)cursor_field(bytes, layout->monitor_wait_kind + 4U, 4);
    const uint64_t next = cursor_field(bytes, layout->monitor_wait_kind + 8U, WORD_BYTES);
    if (note - stack->start > MAX_NOTE_DISTANCE || monitor % WORD_BYTES != 0 || is_on(stack, monitor) ||
        cursor_field(bytes, layout->monitor_wait_kind, 4) != NOTE_OF_MONITOR || timeout == 0 ||
        (timeout > INT32_MAX && timeout != NO_TIMEOUT) || (next && (next <= note || !is_on(stack, next))))
        return (struct lock_note){0};
    return (struct lock_note){.has_timeout = timeout != NO_TIMEOUT, .address = monitor};
}

/* A note points to the slot right beside it, and is cleared when the wait ends. */
struct lock_note lock_note_find(const struct lock_fields *fields, const struct stack_copy *stack)
{
    for (uint64_t offset = 0; fields->type && offset < MIN(stack->bytes.left, MAX_NOTE_DISTANCE);
         offset += WORD_BYTES) {
        const struct cursor bytes = cursor_at(stack->bytes, offset);
        const uint64_t note = stack->start + offset;
        const uint64_t slot = cursor_field(bytes, fields->note_object, WORD_BYTES);
        if ((slot == note - WORD_BYTES || slot == note + fields->note_size) &&
            cursor_field(bytes, fields->note_kind, 4) == NOTE_OF_LOCK)
            return (struct lock_note){true, cursor_field(bytes, fields->note_timeout, 4) != NO_TIMEOUT, slot};
    }
    return (struct lock_note){.is_managed = true};
}

uint64_t lock_note_locate(const struct target *target, const struct lock_note *note)
{
    return note->is_managed ? target_follow(target, note->address, 0) : note->address;
}

struct lock_owner lock_read_owner(const struct target *target, const struct lock_fields *fields, bool is_managed,
                                  uint64_t lock)
{
    const uint32_t owner = is_managed ? fields->owner : MONITOR_OWNER;
    const uint32_t state_offset = is_managed ? fields->state : MONITOR_STATE;
    uint8_t buffer[MAX_LOCK_BYTES];
    const struct cursor bytes = target_read_up_to(target, lock, buffer, MAX(owner, state_offset) + sizeof(uint32_t));
    const uint64_t state = cursor_field(bytes, state_offset, 4);
    if (state >> (is_managed ? LOCK_WAITERS_SHIFT : MONITOR_WAITERS_SHIFT) == 0 ||
        (is_managed && (cursor_field(bytes, 0, WORD_BYTES) & ~(uint64_t)OBJECT_TYPE_FLAGS) != fields->type))
        return (struct lock_owner){0};
    if (!(state & STATE_IS_HELD))
        return (struct lock_owner){.is_free = true};
    return (struct lock_owner){lock + owner, .id = (uint32_t)cursor_field(bytes, owner, 4)};
}
