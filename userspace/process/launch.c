#include "userspace/process/launch.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "userspace/support/sudo.h"

enum {
    STATUS_UNKNOWN = 1,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128,
};

static int become_caller(void)
{
    const struct sudo_caller caller = sudo_caller();
    if (caller.uid == (uid_t)-1 || geteuid() != 0)
        return 0;
    const struct passwd *user = getpwuid(caller.uid);
    const gid_t gid = caller.gid == (gid_t)-1 && user ? user->pw_gid : caller.gid;
    if (user && (setenv("HOME", user->pw_dir, 1) < 0 || setenv("USER", user->pw_name, 1) < 0 ||
                 setenv("LOGNAME", user->pw_name, 1) < 0))
        return -1;
    if ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) < 0 || setgid(gid) < 0)
        return -1;
    return setuid(caller.uid);
}

/* A runtime keeps what it has inlined only if it is told so at its start. The setting has an older name too. */
static int ask_for_inline_trees(void)
{
    return getenv("COMPlus_RichDebugInfo") ? 0 : setenv("DOTNET_RichDebugInfo", "1", false);
}

__attribute__((noreturn)) static void run_child(int gate_fd, char **command, bool diverts_output)
{
    (void)signal(SIGPIPE, SIG_DFL);
    (void)signal(SIGXFSZ, SIG_DFL);
    int error =
        (diverts_output && dup2(STDERR_FILENO, STDOUT_FILENO) < 0) || become_caller() < 0 || ask_for_inline_trees() < 0
            ? errno
            : 0;
    char go;
    if (read(gate_fd, &go, sizeof(go)) != sizeof(go))
        _exit(STATUS_UNKNOWN);
    if (!error) {
        (void)execvp(command[0], command);
        error = errno;
    }
    (void)!write(gate_fd, &error, sizeof(error));
    _exit(error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

int launch_prepare(struct launch *launch, char **command, bool diverts_output, struct text *why)
{
    *launch = (struct launch){.program = command[0], .pid_fd = -1, .gate_fd = -1};
    (void)signal(SIGCHLD, SIG_DFL); /* if it were ignored, the status would be lost */
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return EXPLAIN(why, -EMFILE, "cannot start %s: %s", command[0], strerror(errno));
    AUTO_CLOSE int child_end = ends[1];
    launch->gate_fd = ends[0];
    launch->pid = fork();
    if (launch->pid == 0) {
        close_fd(&launch->gate_fd);
        run_child(child_end, command, diverts_output);
    }
    if (launch->pid > 0)
        launch->pid_fd = (int)syscall(SYS_pidfd_open, launch->pid, 0);
    return launch->pid_fd < 0 ? EXPLAIN(why, -EAGAIN, "cannot start %s: %s", command[0], strerror(errno)) : 0;
}

int launch_release(struct launch *launch, struct text *why)
{
    int error = 0;
    launch->is_released = write(launch->gate_fd, "", 1) == 1;
    if (read(launch->gate_fd, &error, sizeof(error)) != sizeof(error))
        return 0;
    const bool was_searched = error == ENOENT && !strchr(launch->program, '/');
    return EXPLAIN(why, -error, "cannot run %s: %s%s", launch->program, strerror(error),
                   was_searched ? "; sudo changes PATH, so give the full path" : "");
}

bool launch_has_ended(const struct launch *launch)
{
    return io_is_readable(launch->pid_fd);
}

void launch_signal(const struct launch *launch, int signal)
{
    (void)syscall(SYS_pidfd_send_signal, launch->pid_fd, signal, NULL, 0);
}

int launch_wait(struct launch *launch)
{
    close_fd(&launch->gate_fd);
    if (launch->is_released && !launch_has_ended(launch)) {
        sigset_t none;
        (void)sigemptyset(&none);
        (void)sigprocmask(SIG_SETMASK, &none, NULL);
    }
    if (!launch->is_reaped && waitpid(launch->pid, &launch->wait_status, 0) < 0)
        return STATUS_UNKNOWN;
    const int status = launch->wait_status;
    return WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

void launch_done(struct launch *launch)
{
    close_fd(&launch->gate_fd);
    close_fd(&launch->pid_fd);
}
