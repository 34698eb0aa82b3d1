/* Cycles of waits, the notes of waits on a stack, and stacks that are kept and joined. */
#include "symbolizer/heap/lock_notes.h"
#include "tests/unit/support.h"
#include "userspace/session/deadlocks.h"
#include "userspace/stacks/kept_stacks.h"

#define NONE DEADLOCKS_NO_THREAD
#define STACK 0x7000U

static void only_the_members_of_a_cycle_are_in_a_deadlock(void **state)
{
    /* A tail into a ring of three, a chain that ends, a pair, and a later tail into the first ring. */
    static const uint32_t holders[] = {1, 2, 3, 1, 5, NONE, 7, 6, 0};
    static const uint32_t wanted[] = {0, 1, 1, 1, 0, 0, 2, 2, 0};
    uint32_t cycles[COUNT_OF(holders)];
    assert_int_equal(deadlocks_find(holders, COUNT_OF(holders), cycles), 2);
    assert_memory_equal(cycles, wanted, sizeof(wanted));
}

static void a_note_of_a_lock_points_beside_itself(void **state)
{
    const struct lock_fields fields = {.type = 1, .note_kind = 8, .note_timeout = 12, .note_size = 24};
    uint64_t words[12] = {
        [1] = STACK, /* the note of a wait for a pulse */
        [2] = 3 | 0xffffffffUL << 32,
        [4] = STACK + 88, /* a pointer that is no note */
        [5] = 2,
        [8] = STACK + 56,
        [9] = 2 | 500UL << 32,
    };
    const struct stack_copy stack = {STACK, cursor_over(words, sizeof(words))};
    struct lock_note note = lock_note_find(&fields, &stack);
    assert_true(note.is_managed && note.has_timeout && note.address == STACK + 56);
    words[8] = 0; /* the wait has ended */
    note = lock_note_find(&fields, &stack);
    assert_int_equal(note.address, 0);
}

static void a_note_of_a_monitor_must_be_whole(void **state)
{
    const struct clr_layout *layout = clr_layout_find(8);
    const uint64_t words[] = {0x900000, 0, 0xffffffffUL << 32, 0, 0x900000, 0, 1 | 0xffffffffUL << 32, 0, 0x900000};
    const struct stack_copy stack = {STACK, cursor_over(words, sizeof(words))};
    const struct lock_note note = lock_note_of_monitor(layout, &stack, STACK);
    assert_true(!note.is_managed && !note.has_timeout && note.address == 0x900000);
    static const uint64_t others[] = {STACK + 32, STACK + 64, STACK - 8, 0, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_int_equal(lock_note_of_monitor(layout, &stack, others[i]).address, 0);
}

static void describe_letter(const struct frame *frame, struct frame_name *name)
{
    text_add_char(&name->display, (char)frame->key);
}

static void assert_joined(struct kept_stacks *kept, const void *model, uint32_t holder, const char *wanted)
{
    const struct stack *stack =
        kept_stacks_take(kept, model, &(struct sample){SAMPLE_JOINED, .waiter = 1, .holder = holder}, NULL);
    AUTO(frame_name_done) struct frame_name name = {0};
    AUTO_TEXT struct text text = {0};
    for (size_t i = stack ? stack->user.frames.count : 0; i-- > 0;) {
        frame_describe(stack->user.frames.items[i], &name);
        text_printf(&text, "%s;", text_string(&name.display));
    }
    text_add(&text, stack && stack->request.endpoint ? stack->request.endpoint : "");
    assert_string_equal(text_string(&text), wanted);
}

static void kept_stacks_are_joined_within_their_process(void **state)
{
    static const struct process_model model, other;
    struct frame letters[] = {{describe_letter, .key = 'a'}, {describe_letter, .key = 'b'}};
    struct frame *frames[] = {&letters[1], &letters[0]};
    char endpoint[] = "GET /a";
    AUTO(kept_stacks_done) struct kept_stacks kept = {0};
    struct stack stack = {.user.frames = {frames, 2, 2}, .request.endpoint = endpoint};
    (void)kept_stacks_take(&kept, &model, &(struct sample){.time = 5, .kept_as = 1}, &stack);
    endpoint[5] = 'b';
    stack.user.frames.count = 1;
    stack.user.cut = CUT_NO_TABLE;
    (void)kept_stacks_take(&kept, &model, &(struct sample){.time = 6, .kept_as = 2}, &stack);

    assert_joined(&kept, &model, 2, "a;b;[held by];[cut] no unwind table;b;GET /a");
    assert_joined(&kept, &model, 3, "a;b;[held by];[unknown];GET /a");
    assert_joined(&kept, &other, 2, "");
    assert_true(kept_stacks_find(&kept, &model, 1, 5) && !kept_stacks_find(&kept, &model, 1, 6));
    kept_stacks_done(&kept);
    assert_joined(&kept, &model, 2, "");
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_members_of_a_cycle_are_in_a_deadlock),
        cmocka_unit_test(a_note_of_a_lock_points_beside_itself),
        cmocka_unit_test(a_note_of_a_monitor_must_be_whole),
        cmocka_unit_test(kept_stacks_are_joined_within_their_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
