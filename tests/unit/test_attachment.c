/* The attachment's state machine. The test is its own target: it gets the commands, and opens and closes a perf map as
 * a runtime would. It defines the functions of diagnostics.h, attach_survey.h and attach_note.h, so that the real ones,
 * which need a runtime and root, are not linked. */
#include "tests/unit/support.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "userspace/attach/attachment.h"

#define REPLY_HEADER(size) "DOTNET_IPC_V1\0" size "\0\xff\0\0\0"

static struct fixture {
    struct live_process process;
    struct diagnostics diagnostics;
    struct process_model model;
    struct attachment attachment;
    struct attach_state state;
    struct attach_risks risks;
    int send_error;
    int note_state;
    bool is_last_run, has_note;
    struct text commands; /* a letter for each: Probe, Enable, Disable */
    int connection_fd, map_fd;
    struct text map_path;
} the;

int diagnostics_check(struct diagnostics *diagnostics, enum ipc_command command)
{
    text_clear(&diagnostics->trouble);
    text_add(&diagnostics->trouble, "no descriptor");
    return the.send_error;
}

int diagnostics_send(struct diagnostics *diagnostics, enum ipc_command command, struct cursor payload, uint64_t timeout,
                     struct ipc_exchange *exchange)
{
    int ends[2];
    if (diagnostics_check(diagnostics, command) < 0)
        return the.send_error;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    ipc_exchange_end(exchange);
    close_fd(&the.connection_fd);
    the.connection_fd = ends[0];
    *exchange = (struct ipc_exchange){.fd = ends[1], .deadline = timeout ? UINT64_MAX : 0};
    text_add_char(&the.commands, "PED"[command - IPC_PROCESS_INFO]);
    return 0;
}

pid_t diagnostics_find_thread(const struct live_process *process)
{
    return 1234567; /* which uses no CPU time */
}

struct attach_state attach_survey_state(const struct live_process *process, const struct process_model *model,
                                        enum perf_map_mode mode)
{
    return the.state;
}

struct attach_risks attach_survey_risks(const struct live_process *process, const struct process_model *model,
                                        const struct map_folder *folder, struct stub_watch *watch)
{
    return the.risks;
}

int attach_note_take(struct attach_note *note, const struct live_process *process)
{
    note->fd = open("/dev/null", O_RDONLY);
    the.has_note = true;
    return the.note_state;
}

int attach_note_mark(const struct attach_note *note, const struct live_process *process, int folder_fd)
{
    return 0;
}

void attach_note_share(const struct attach_note *note)
{
}

bool attach_note_is_last(struct attach_note *note)
{
    if (!the.is_last_run)
        close_fd(&note->fd);
    return the.is_last_run;
}

void attach_note_remove(struct attach_note *note)
{
    the.has_note &= note->fd < 0;
    close_fd(&note->fd);
}

static int set_up(void **state)
{
    the = (struct fixture){
        .state = {.has_runtime = true, .has_started = true, .version = {10, 0, 12}},
        .risks = {.is_known_version = true, .file_size_limit = UINT64_MAX, .room = UINT32_MAX},
        .is_last_run = true,
        .connection_fd = -1,
        .map_fd = -1,
    };
    const char *folder = path_from_environment("SCRATCH");
    assert_int_equal(live_process_open(&the.process, getpid()), 0);
    text_clear(&the.process.environment);
    text_printf(&the.process.environment, "DOTNET_PerfMapJitDumpPath=%s", folder);
    text_printf(&the.map_path, "%s/perf-%d.map", folder, the.process.inner_pid);
    the.diagnostics = DIAGNOSTICS_OF(&the.process);
    listed_names_init(&the.model.listed);
    attachment_init(&the.attachment, &(struct attach_options){0}, &the.diagnostics, &the.model);
    return 0;
}

static int tear_down(void **state)
{
    attachment_done(&the.attachment);
    listed_names_done(&the.model.listed);
    text_done(&the.diagnostics.trouble);
    live_process_close(&the.process);
    close_fd(&the.connection_fd);
    close_fd(&the.map_fd);
    (void)unlink(the.map_path.bytes);
    text_done(&the.map_path);
    text_done(&the.commands);
    return 0;
}

static void open_map(void)
{
    the.map_fd = open(the.map_path.bytes, O_WRONLY | O_CREAT, 0600);
    assert_true(the.map_fd >= 0);
}

static bool has_map_file(void)
{
    return access(the.map_path.bytes, F_OK) == 0;
}

/* As if any wait were over. */
static void advance(void)
{
    the.attachment.next_decision = 0;
    attachment_advance(&the.attachment);
}

/* Runs the last command. Every reply is padded to that of a probe, with empty strings. */
static void answer(void)
{
    static const char reply[IPC_HEADER_BYTES + 44] = REPLY_HEADER("\x40");
    const char command = the.commands.bytes[the.commands.length - 1];
    if (command == 'E')
        open_map();
    if (command == 'D')
        close_fd(&the.map_fd);
    assert_int_equal(write(the.connection_fd, reply, sizeof(reply)), sizeof(reply));
    attachment_advance(&the.attachment);
}

static void time_out(void)
{
    the.attachment.exchange.deadline = 0;
    attachment_advance(&the.attachment);
}

static void assert_at(enum attachment_state state, const char *commands)
{
    assert_string_equal(text_string(&the.commands), commands);
    assert_int_equal(the.attachment.state, state);
}

static void assert_said(const char *words)
{
    AUTO_TEXT struct text said = {0};
    attachment_describe(&the.attachment, &said);
    if (!strstr(text_string(&said), words))
        fail_msg("'%s' lacks '%s'", text_string(&said), words);
}

static void switch_on(void)
{
    advance();
    answer();
    answer();
    assert_int_equal(the.attachment.state, ATTACHMENT_ON);
}

static void the_map_is_on_between_the_start_and_the_end(void **state)
{
    the.state.has_started = false;
    advance();
    assert_at(ATTACHMENT_WAITING, "");
    the.state.has_started = true;
    switch_on();
    attachment_end(&the.attachment, false);
    assert_at(ATTACHMENT_DISABLING, "PED");
    answer();
    assert_at(ATTACHMENT_DONE, "PED");
    assert_false(has_map_file() || the.has_note);
    assert_said("switched on for the profile");
}

static void an_end_during_the_enable_waits_and_then_disables(void **state)
{
    advance();
    answer();
    const uint64_t during = clock_now();
    attachment_end(&the.attachment, false);
    assert_at(ATTACHMENT_ENABLING, "PE");
    answer();
    assert_at(ATTACHMENT_DISABLING, "PED");
    assert_true(attachment_has_caused(&the.attachment, 1234567, during));
    assert_false(attachment_has_caused(&the.attachment, 1234568, during));
    assert_false(attachment_has_caused(&the.attachment, 1234567, clock_now()));
}

static void a_hazard_that_shows_after_the_probe_holds_back(void **state)
{
    advance();
    the.risks.has_collectible_assembly = true;
    answer();
    advance();
    assert_at(ATTACHMENT_PASSIVE, "P");
    assert_false(the.has_note);
    assert_said("collectible");
}

static void each_setback_doubles_the_wait(void **state)
{
    the.state.version.major = 8;
    the.risks.stubs = STUBS_BEING_MADE;
    for (uint64_t wait = MILLISECONDS(400); wait <= MILLISECONDS(1600); wait *= 2) {
        advance();
        const uint64_t before = clock_now();
        answer();
        assert_in_range(the.attachment.next_decision, before + wait, clock_now() + wait);
    }
    assert_at(ATTACHMENT_WAITING, "PPP");
    the.risks.stubs = STUBS_AT_REST;
    switch_on();
}

static void a_silent_socket_gets_no_enable(void **state)
{
    advance();
    time_out();
    assert_at(ATTACHMENT_PASSIVE, "P");
    assert_null(the.attachment.unanswered_request);
}

static void an_unanswered_enable_is_an_alarm_and_keeps_the_note(void **state)
{
    advance();
    answer();
    open_map();
    time_out();
    advance();
    assert_at(ATTACHMENT_DONE, "PED");
    assert_string_equal(the.attachment.unanswered_request, "switch its perf map on");
    assert_true(the.has_note);
    assert_said("no perf map: the request got no answer");
}

static void a_map_of_the_users_is_left_alone(void **state)
{
    open_map();
    advance();
    attachment_end(&the.attachment, false);
    assert_at(ATTACHMENT_DONE, "");
    assert_true(has_map_file());
    assert_said("read its own perf map");
}

static void a_shared_map_is_left_to_the_last_run(void **state)
{
    open_map();
    the.note_state = NOTE_SHARED;
    the.is_last_run = false;
    advance();
    assert_at(ATTACHMENT_ON, "");
    attachment_end(&the.attachment, false);
    assert_at(ATTACHMENT_DONE, "");
    assert_true(has_map_file() && the.has_note);
}

static void after_a_pause_it_begins_anew(void **state)
{
    switch_on();
    attachment_pause(&the.attachment);
    answer();
    assert_at(ATTACHMENT_WAITING, "PED");
    assert_false(has_map_file() || the.has_note);
    switch_on();
}

static void a_map_that_is_too_large_goes_off_once_there_is_a_descriptor(void **state)
{
    switch_on();
    assert_int_equal(ftruncate(the.map_fd, ATTACH_MAX_FILE_BYTES + 1), 0);
    name_files_read(&the.attachment.files); /* as each turn of the loop does */
    the.send_error = -EMFILE;
    advance();
    assert_at(ATTACHMENT_ON, "PE");
    the.send_error = 0;
    the.attachment.next_limit_check = 0;
    advance();
    answer();
    assert_at(ATTACHMENT_DONE, "PED");
    assert_said("passed 64 MB");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(the_map_is_on_between_the_start_and_the_end),
        TEST(an_end_during_the_enable_waits_and_then_disables),
        TEST(a_hazard_that_shows_after_the_probe_holds_back),
        TEST(each_setback_doubles_the_wait),
        TEST(a_silent_socket_gets_no_enable),
        TEST(an_unanswered_enable_is_an_alarm_and_keeps_the_note),
        TEST(a_map_of_the_users_is_left_alone),
        TEST(a_shared_map_is_left_to_the_last_run),
        TEST(after_a_pause_it_begins_anew),
        TEST(a_map_that_is_too_large_goes_off_once_there_is_a_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
