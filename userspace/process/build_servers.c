#include "userspace/process/build_servers.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "userspace/process/discovery.h"
#include "userspace/process/usage.h"

#define MIN_WORK MILLISECONDS(50)
#define MAX_COMMAND_BYTES (64 * KIB)

static void note_if_server(void *context, pid_t pid)
{
    static const struct {
        const char *sign, *name;
    } kinds[] = {
        {"VBCSCompiler", "the compiler server"}, {"/nodemode:", "an MSBuild node"}, {"rzc.dll", "the Razor server"}};
    struct build_servers *servers = context;
    AUTO_TEXT struct text path = {0};
    AUTO_TEXT struct text command = {0};
    text_printf(&path, "/proc/%d/cmdline", pid);
    if (pid == getpid() || io_read_file(AT_FDCWD, text_string(&path), MAX_COMMAND_BYTES, &command) < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (memmem(text_string(&command), command.length, kinds[i].sign, strlen(kinds[i].sign))) {
            (void)ARRAY_PUSH(&servers->all, (struct build_server){pid, kinds[i].name, usage_of(pid).cpu_time});
            return;
        }
    }
}

void build_servers_find(struct build_servers *servers)
{
    discovery_list_processes(note_if_server, servers);
}

void build_servers_describe_work(const struct build_servers *servers, struct text *out)
{
    const struct build_server *busiest = NULL;
    uint64_t most = 0;
    uint64_t total = 0;
    ARRAY_FOREACH(server, &servers->all) {
        const uint64_t now = usage_of(server->pid).cpu_time;
        const uint64_t work = now - MIN(now, server->cpu_time);
        total += work;
        busiest = work > most ? server : busiest;
        most = MAX(most, work);
    }
    if (busiest && total >= MIN_WORK)
        text_printf(out,
                    "build servers that the command did not start took %.2f s of CPU time meanwhile, most of it %s "
                    "(pid %d), and that is not in the profile: add --disable-build-servers to the command\n",
                    clock_in_seconds(total), busiest->name, busiest->pid);
}

void build_servers_done(struct build_servers *servers)
{
    ARRAY_DONE(&servers->all);
}
