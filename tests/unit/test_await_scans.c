/* When a resumed method whose box was not found brings the next scan for types forward. */
#include "tests/unit/support.h"

#include "base/clock.h"
#include "userspace/awaits/await_model.h"

#define EARLIEST 1
#define MANY 1000

static int set_up(void **state)
{
    struct await_model *awaits = calloc(1, sizeof(*awaits));
    awaits->earliest_scan = EARLIEST;
    *state = awaits;
    return 0;
}

static int tear_down(void **state)
{
    await_model_free(*state);
    return 0;
}

/* Gives the number of the first miss that makes a scan due, or 0. */
static unsigned miss(struct await_model *awaits, uint64_t method, unsigned count)
{
    awaits->next_scan = UINT64_MAX;
    for (unsigned number = 1; number <= count; number++) {
        await_model_note_resumed(awaits, method, false);
        if (awaits->next_scan == EARLIEST)
            return number;
    }
    return 0;
}

static void each_new_method_brings_one_scan(void **state)
{
    assert_int_equal(miss(*state, 1, MANY), 1);
    assert_int_equal(miss(*state, 1, MANY), 0);
    assert_int_equal(miss(*state, 2, MANY), 1);
}

static void a_known_method_takes_five_misses_in_a_row(void **state)
{
    for (unsigned round = 0; round < 3; round++) {
        await_model_note_resumed(*state, 1, true);
        assert_int_equal(miss(*state, 1, 4), 0);
    }
    await_model_note_resumed(*state, 1, true);
    assert_int_equal(miss(*state, 1, MANY), 5);
    await_model_note_resumed(*state, 1, true);
    assert_int_equal(miss(*state, 1, MANY), 0);
}

static void a_patient_model_scans_for_a_known_method_within_two_minutes(void **state)
{
    struct await_model *awaits = *state;
    await_model_be_patient(awaits);
    await_model_note_resumed(awaits, 1, true);
    assert_int_equal(miss(awaits, 1, MANY), 0);
    assert_true(awaits->next_scan <= clock_now() + SECONDS(120));
    assert_int_equal(miss(awaits, 2, MANY), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_new_method_brings_one_scan, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_known_method_takes_five_misses_in_a_row, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_patient_model_scans_for_a_known_method_within_two_minutes, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
