/* The names of a pod and its container. The kubelet puts them into the names of its folders of logs, so the API is not
 * needed. */
#pragma once

#include "userspace/process/process_labels.h"

#define KUBERNETES_LOG_FOLDER "/var/log"

/* Sets the names that are missing, by the labels that hold the ids. */
void kubernetes_find_names(struct process_labels *labels, const char *log_folder);
