#include "tests/unit/support.h"

#include <stdio.h>

#include "base/clock.h"
#include "userspace/formats/pprof.h"
#include "userspace/process/process_labels.h"
#include "userspace/profile/view.h"
#include "userspace/support/gzip.h"
#include "userspace/support/times.h"

#define NOW 1774749600 /* 2026-03-29 04:00 in Berlin, where clocks went forward at 02:00 that night */
#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void times_as_people_type_them(void **state)
{
    static const struct {
        const char *text;
        int64_t after, expected;
    } cases[] = {
        {"now", 0, NOW},
        {"15m", 0, NOW - 900},
        {"-15m", 0, NOW - 900},
        {" 2h ago ", 0, NOW - 7200},
        {"1h30m", 0, NOW - 5400},
        {"1.5 Hours Ago", 0, NOW - 5400},
        {"03:10", 0, NOW - 3000},
        {"3:10:30", 0, NOW - 2970},
        {"01:00", 0, NOW - 7200},
        {"04:10", 0, NOW + 600 - 23 * 3600},
        {"04:10", NOW - 3000, NOW + 600},
        {"12:30", 1772362800, 1772364600},
        {"yesterday 04:00", 0, NOW - 23 * 3600},
        {"today", 0, NOW - 3 * 3600},
        {"2026-03-29", 0, NOW - 3 * 3600},
        {"2026-03-29 03:10", 0, NOW - 3000},
        {"2026-03-29T02:00:00Z", 0, NOW},
        {"2026-03-29t07:30:00.000+05:30", 0, NOW},
        {"2026-03-29 02:00 UTC", 0, NOW},
        {"1774749600", 0, NOW},
        {"@60", 0, 60},
    };
    static const char *const refused[] = {"",           "15",         "m",         "15x", "25:00",   "03:10 pm",
                                          "2026-02-30", "01/02/2026", "1e9",       "ago", "2h agog", "1774749600000",
                                          "nowhere",    "0x10s",      "1969-01-01"};
    assert_int_equal(setenv("TZ", "Europe/Berlin", 1), 0);
    tzset();
    uint64_t time = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!times_parse(cases[i].text, SECONDS(NOW), SECONDS(cases[i].after), &time) ||
            time != SECONDS(cases[i].expected))
            fail_msg("'%s' gave %ju", cases[i].text, (uintmax_t)time);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (times_parse(refused[i], SECONDS(NOW), 0, &time))
            fail_msg("'%s' was accepted", refused[i]);
    for (unsigned thousandths = 0; thousandths < 1000; thousandths++) {
        char text[32];
        (void)snprintf(text, sizeof(text), "1798597268.%03u", thousandths);
        assert_true(times_parse(text, SECONDS(NOW), 0, &time));
        assert_int_equal(time, SECONDS(1798597268) + MILLISECONDS(thousandths));
    }

    uint64_t bytes = 0;
    assert_true(times_parse_size("1.5 GiB", &bytes) && bytes == 1536 * MIB);
    assert_true(times_parse_size("500m", &bytes) && bytes == 500 * MIB);
    assert_true(times_parse_size("70000", &bytes) && bytes == 70000);
    assert_false(times_parse_size("1,5G", &bytes) || times_parse_size("-1", &bytes) ||
                 times_parse_size("9999999T", &bytes));
}

static void the_hour_that_is_repeated(void **state)
{
    enum {
        FIRST = 1792888200, /* 2026-10-25 02:30 in Berlin, in summer time */
        SECOND = FIRST + 3600,
        NOON = FIRST + 37800,
    };
    static const struct {
        const char *text;
        int64_t now, after, expected;
    } cases[] = {
        {"02:31", NOON, FIRST, FIRST + 60},
        {"02:31", NOON, SECOND, SECOND + 60},
        {"02:10", NOON, FIRST, SECOND - 1200},
        {"02:30", NOON, 0, SECOND},
        {"02:30", SECOND - 600, 0, FIRST},
        {"2026-10-25 02:30", NOON, 0, FIRST},
        {"2026-10-25 02:31", NOON, SECOND, SECOND + 60},
        {"2026-10-25 03:30", NOON, 0, SECOND + 3600},
        {"2026-03-29 02:30", NOON, 0, NOW - 1800}, /* which the clock has skipped */
    };
    assert_int_equal(setenv("TZ", "Europe/Berlin", 1), 0);
    tzset();
    uint64_t time = 0;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!times_parse(cases[i].text, SECONDS(cases[i].now), SECONDS(cases[i].after), &time) ||
            time != SECONDS(cases[i].expected))
            fail_msg("case %zu gave %ju", i, (uintmax_t)time);
    for (uint64_t moment = SECONDS(FIRST - 7200); moment < SECONDS(SECOND + 7200); moment += SECONDS(600)) {
        char text[TIME_TEXT_BYTES];
        assert_true(times_parse(times_format(moment, text), SECONDS(NOON), 0, &time));
        assert_int_equal(time, moment);
    }
}

static void units_containers_and_pods_in_cgroups(void **state)
{
    static const char *const cases[][4] = {
        {"0::/system.slice/shop.service\n", "shop.service", "", ""},
        {"0::/user.slice/user-1000.slice/user@1000.service/app.slice/shop.service/sub\n", "shop.service", "", ""},
        {"0::/system.slice/docker-" ID ".scope\n", "docker-" ID ".scope", ID, ""},
        {"4:cpu:/docker/" ID "\n1:name=systemd:/docker/" ID "\n0::/\n", "", ID, ""},
        {"1:name=systemd:/system.slice/a.service\n0::/system.slice/a.service\n", "a.service", "", ""},
        {"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0a1b2c3d_0000_1111_2222_333344445555.slice/"
         "cri-containerd-" ID ".scope\n",
         "cri-containerd-" ID ".scope", ID, "0a1b2c3d-0000-1111-2222-333344445555"},
        {"0::/../../kubepods/besteffort/pod0a1b2c3d-0000-1111-2222-333344445555/" ID "\n", "", ID,
         "0a1b2c3d-0000-1111-2222-333344445555"},
        {"0::/\n", "", "", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(process_labels_done) struct process_labels labels = {0};
        process_labels_parse_cgroups(&labels, cases[i][0]);
        assert_string_equal(text_string(&labels.values[PROCESS_LABEL_UNIT]), cases[i][1]);
        assert_string_equal(text_string(&labels.values[PROCESS_LABEL_CONTAINER]), cases[i][2]);
        assert_string_equal(text_string(&labels.values[PROCESS_LABEL_POD]), cases[i][3]);
    }
}

static struct text random_window(uint64_t *seed, uint64_t period)
{
    AUTO(profile_done) struct profile profile = {.start = SECONDS(NOW), .end = SECONDS(NOW + 60), .period = period};
    for (unsigned i = 0; i < 50; i++) {
        struct profile_sample sample = {.count = 2, .amount = 2 * period};
        for (uint64_t depth = 1 + random_below(seed, 9); depth > 0; depth--) {
            AUTO(frame_name_done)
            struct frame_name name = {.kind = (enum frame_kind)random_below(seed, FRAME_MARKER + 1),
                                      .is_placeholder = random_below(seed, 2)};
            text_printf(&name.display, "Größe%u", (unsigned)random_below(seed, 5));
            text_printf(&name.raw, "raw %u", (unsigned)random_below(seed, 2));
            uint32_t function;
            assert_int_equal(profile_add_function(&profile, &name, &function), 0);
            assert_int_equal(stack_tree_descend(&profile.tree, &sample.stack, function), 0);
        }
        const struct label label = {label_own_names[random_below(seed, LABEL_OWN_COUNT)], "value"};
        assert_int_equal(profile_add_labels(&profile, &label, 1, &sample.labels), 0);
        assert_int_equal(profile_add_sample(&profile, sample), 0);
    }
    struct text file = {0};
    assert_int_equal(pprof_pack(&(const struct profile *){&profile}, 1, &file), 0);
    return file;
}

static int merge_file(const struct text *file, struct profile *profile)
{
    AUTO_TEXT struct text why = {0};
    const int result = pprof_merge(cursor_over(file->bytes, file->length), NULL, NULL, profile, &why);
    assert_int_equal(result<0, why.length> 0);
    return result;
}

static void a_window_survives_being_read_and_written_again(void **state)
{
    uint64_t seed = 8;
    for (unsigned round = 0; round < 50; round++) {
        AUTO_TEXT struct text file = random_window(&seed, 1000);
        AUTO_TEXT struct text again = {0};
        AUTO(profile_done) struct profile profile = {0};
        assert_int_equal(merge_file(&file, &profile), 0);
        assert_int_equal(pprof_pack(&(const struct profile *){&profile}, 1, &again), 0);
        assert_int_equal(again.length, file.length);
        assert_memory_equal(again.bytes, file.bytes, file.length);
    }
}

static void a_damaged_window_adds_nothing(void **state)
{
    uint64_t seed = 9;
    unsigned refused = 0;
    AUTO_TEXT struct text whole = random_window(&seed, 1000);
    for (unsigned round = 0; round < 2000; round++) {
        AUTO_TEXT struct text message = {0};
        AUTO_TEXT struct text file = {0};
        AUTO(profile_done) struct profile profile = {0};
        assert_int_equal(gzip_unpack(cursor_over(whole.bytes, whole.length), MIB, &message), 0);
        message.bytes[random_below(&seed, message.length)] = (char)random_below(&seed, 256);
        assert_int_equal(gzip_pack(cursor_over(message.bytes, message.length), &file), 0);
        if (merge_file(&file, &profile) < 0) {
            assert_int_equal(profile.samples.count + profile.end, 0);
            refused++;
        }
    }
    assert_in_range(refused, 500, 1999);
}

static void windows_of_two_rates_are_weighed_by_time(void **state)
{
    uint64_t seed = 10;
    AUTO(profile_done) struct profile profile = {0};
    AUTO(profile_done) struct profile shown = {0};
    for (uint64_t period = 1000; period <= 4000; period *= 4) {
        AUTO_TEXT struct text file = random_window(&seed, period);
        assert_int_equal(merge_file(&file, &profile), 0);
    }
    AUTO_TEXT struct text why = {0};
    assert_int_equal(view_apply(&profile, &(struct view_options){0}, &shown, &why), 0);
    uint64_t total = 0;
    ARRAY_FOREACH(sample, &shown.samples)
        total += sample->count;
    assert_int_equal(total, 100 + 4 * 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_as_people_type_them),
        cmocka_unit_test(the_hour_that_is_repeated),
        cmocka_unit_test(units_containers_and_pods_in_cgroups),
        cmocka_unit_test(a_window_survives_being_read_and_written_again),
        cmocka_unit_test(a_damaged_window_adds_nothing),
        cmocka_unit_test(windows_of_two_rates_are_weighed_by_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
