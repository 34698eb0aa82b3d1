/* `dotnet build` hands its work to servers that earlier builds have left running. They are no children of it, so a
 * profile of the command does not see them. */
#pragma once

#include <sys/types.h>

#include "base/array.h"
#include "base/text.h"

struct build_server {
    pid_t pid;
    const char *name;
    uint64_t cpu_time;
};

struct build_servers {
    ARRAY(struct build_server) all;
};

/* Those that run now. */
void build_servers_find(struct build_servers *servers);
/* Appends a line if some of them have worked since. */
void build_servers_describe_work(const struct build_servers *servers, struct text *out);
void build_servers_done(struct build_servers *servers);
