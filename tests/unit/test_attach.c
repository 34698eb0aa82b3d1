#include "tests/unit/support.h"

#include "ipc/protocol.h"
#include "userspace/attach/attach_policy.h"

static void only_a_running_runtime_of_8_or_later_is_spoken_to(void **state)
{
    for (unsigned bits = 0; bits < 32 * 3; bits++) {
        const struct attach_state seen = {
            .has_runtime = bits & 1,
            .has_started = bits & 2,
            .is_stopped = bits & 4,
            .error = bits & 8 ? -EMFILE : 0,
            .version.major = bits & 16 ? 7 : 8,
            .mode = bits / 32,
        };
        const struct attach_decision decision = attach_policy_may_speak(&seen);
        assert_int_equal(decision.action == ATTACH_PROCEED, bits % 32 == 3 && seen.mode != PERF_MAP_NEVER);
        assert_int_equal(decision.reason == NULL, decision.action == ATTACH_PROCEED);
    }
}

static void the_policy_over_every_combination_of_risks(void **state)
{
    static const struct clr_version versions[] = {{0, 0, 0},   {8, 0, 0},   {9, 0, 23},  {10, 0, 0},
                                                  {10, 0, 11}, {10, 0, 12}, {10, 1, 20}, {11, 0, 0}};
    static const char version_verdicts[] = "?rr!!+!?"; /* unknown, safe at rest, not safe, safe */
    for (unsigned bits = 0; bits < 64 * 6 * COUNT_OF(versions); bits++) {
        const char verdict = version_verdicts[bits / 384];
        const struct attach_state seen = {.mode = bits / 64 % 2 ? PERF_MAP_FORCE : PERF_MAP_AUTO,
                                          .version = versions[bits / 384]};
        const struct attach_risks risks = {
            .is_known_version = verdict != '?',
            .error = bits & 1 ? -EFAULT : 0,
            .has_collectible_assembly = bits & 2,
            .file_size_limit = bits & 16 ? MIB : (bits & 4 ? 1024 * MIB : UINT64_MAX),
            .method_count = bits & 8 ? 5001 : 5000,
            .room = bits & 32 ? 4 * MIB : 64 * MIB,
            .stubs = bits / 128 % 3,
        };
        const bool is_possible = !(bits & 48);
        const bool is_at_rest = !(bits & 8) && risks.stubs == STUBS_AT_REST;
        const bool is_safe = !(bits & 7) && (verdict == '+' || (verdict == 'r' && is_at_rest));
        const struct attach_decision decision = attach_policy_may_enable(&seen, &risks);
        assert_int_equal(decision.action == ATTACH_PROCEED, is_possible && (is_safe || seen.mode == PERF_MAP_FORCE));
        assert_int_equal(decision.reason == NULL, is_possible && is_safe);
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
        cmocka_unit_test(only_a_running_runtime_of_8_or_later_is_spoken_to),
        cmocka_unit_test(the_policy_over_every_combination_of_risks),
        cmocka_unit_test(requests_and_replies),
        cmocka_unit_test(process_info_is_decoded_from_utf_16),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
