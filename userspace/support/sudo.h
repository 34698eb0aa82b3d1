/* The user who called sudo, to whom new files belong and as whom a launched command runs. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/* Each is -1 without sudo, which chown() takes to mean "as it is". */
struct sudo_caller {
    uid_t uid;
    gid_t gid;
};

static inline unsigned sudo_id(const char *variable)
{
    const char *value = getenv(variable);
    return value && is_digit(value[0]) ? (unsigned)strtoul(value, NULL, 10) : (unsigned)-1;
}

static inline struct sudo_caller sudo_caller(void)
{
    return (struct sudo_caller){sudo_id("SUDO_UID"), sudo_id("SUDO_GID")};
}
