#include "tests/unit/support.h"

#include "ipc/protocol.h"
#include "userspace/capture/attach_policy.h"

static void the_policy_over_every_combination_of_facts(void **state)
{
    static const struct clr_version versions[] = {{0, 0, 0},  {6, 0, 36},  {7, 0, 20},  {8, 0, 0}, {9, 0, 4},
                                                  {10, 0, 0}, {10, 0, 11}, {10, 0, 12}, {11, 0, 0}};
    static const char version_verdicts[] = "?--++!!++"; /* unknown, too old, safe, hangs */
    for (unsigned bits = 0; bits < 32 * 3 * COUNT_OF(versions); bits++) {
        const struct attach_facts facts = {
            .has_runtime = bits & 1,
            .has_started = bits & 2,
            .is_stopped = bits & 4,
            .has_own_map = bits & 8,
            .may_have_collectible_assembly = bits & 16,
            .mode = bits / 32 % 3,
            .version = versions[bits / 96],
        };
        const char verdict = version_verdicts[bits / 96];
        const bool is_possible = (bits & 15) == 3 && verdict != '-';
        const bool is_safe = verdict == '+' && !facts.may_have_collectible_assembly;
        const bool is_wanted = facts.mode == PERF_MAP_FORCE || (facts.mode == PERF_MAP_AUTO && is_safe);
        const struct attach_decision decision = attach_policy_decide(&facts);
        assert_int_equal(decision.action == ATTACH_ENABLE, is_possible && is_wanted);
        assert_int_equal(decision.reason == NULL, is_possible && is_wanted && is_safe);
    }
}

static void requests_and_replies(void **state)
{
    AUTO_TEXT struct text request = {0};
    ipc_encode_request(IPC_ENABLE_PERF_MAP, BYTES("\3\0\0\0"), &request);
    assert_int_equal(request.length, 24);
    assert_memory_equal(request.bytes, "DOTNET_IPC_V1\0\x18\0\4\5\0\0\3\0\0\0", 24);

    struct cursor payload;
    const struct cursor refusal = BYTES("DOTNET_IPC_V1\0\x18\0\xff\xff\0\0\x85\x13\x13\x80");
    for (size_t size = 0; size < refusal.left; size++)
        assert_int_equal(ipc_decode_reply(cursor_over(refusal.at, size), &payload), -EAGAIN);
    assert_int_equal(ipc_decode_reply(refusal, &payload), -EREMOTEIO);
    assert_int_equal(cursor_u32(&payload), 0x80131385);
    assert_int_equal(ipc_decode_reply(BYTES("DOTNET_IPC_V1\0\x02\0\xff\0\0\0"), &payload), -EBADMSG);
    assert_int_equal(ipc_decode_reply(BYTES("HTTP/1.1 400 Bad Request"), &payload), -EBADMSG);
}

static void process_info_is_decoded_from_utf_16(void **state)
{
    static const char reply[] = "pid.....cookie.........."
                                "\0\0\0\0"
                                "\0\0\0\0"
                                "\0\0\0\0"
                                "\4\0\0\0"
                                "\xf6\0\x3d\xd8\x42\xde\0\0"
                                "\2\0\0\0"
                                "8\0\0\0";
    AUTO(ipc_process_info_done) struct ipc_process_info info = {0};
    assert_int_equal(ipc_decode_process_info(BYTES(reply), &info), 0);
    assert_string_equal(info.entry_assembly.bytes, "ö🙂");
    assert_string_equal(info.version.bytes, "8");
    assert_int_equal(ipc_decode_process_info(cursor_over(reply, sizeof(reply) - 2), &info), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_policy_over_every_combination_of_facts),
        cmocka_unit_test(requests_and_replies),
        cmocka_unit_test(process_info_is_decoded_from_utf_16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
