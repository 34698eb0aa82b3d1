/* The part of the kernel's BTF that a BPF object refers to. Given all of it, libbpf spends a quarter of a whole
 * profile's CPU time on copying it and searching it again for each type. */
#pragma once

#include <bpf/btf.h>

#include "base/cursor.h"

#define KERNEL_TYPES_PATH "/sys/kernel/btf/vmlinux"

/* Writes to `fd` the kernel's layout of each struct that `wanted` has, with the members that it names. */
int kernel_types_extract(const struct btf *wanted, int fd);
/* The same from the content of that file, which must be aligned. */
int kernel_types_extract_from(struct cursor all, const struct btf *wanted, int fd);
