/* The names of a pod and its container. The kubelet puts them into the names of its logs, so the API is not needed.
 * Each function appends nothing if it finds nothing. */
#pragma once

#include "base/text.h"

void kubernetes_name_pod(const char *uid, struct text *namespace, struct text *name);
void kubernetes_name_container(const char *id, struct text *name);
