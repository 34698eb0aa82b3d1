#include "userspace/support/signals.h"

#include <stddef.h>
#include <sys/signalfd.h>

sigset_t signals_block(bool wants_hang_up)
{
    struct sigaction hang_up;
    sigset_t ending;
    (void)sigemptyset(&ending);
    (void)sigaddset(&ending, SIGINT);
    (void)sigaddset(&ending, SIGTERM);
    (void)sigaddset(&ending, SIGQUIT);
    if (wants_hang_up || (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN))
        (void)sigaddset(&ending, SIGHUP);
    (void)sigprocmask(SIG_BLOCK, &ending, NULL);
    return ending;
}

int signals_catch(bool wants_hang_up)
{
    const sigset_t ending = signals_block(wants_hang_up);
    return signalfd(-1, &ending, SFD_NONBLOCK | SFD_CLOEXEC);
}
