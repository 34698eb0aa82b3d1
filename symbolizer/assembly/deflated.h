/* Raw DEFLATE data, as embedded PDBs and compressed single files hold it. */
#pragma once

#include "base/blob.h"

/* -EBADMSG unless it comes to exactly `size` bytes. The caller sets the limit on that. */
int deflated_unpack(struct cursor packed, uint32_t size, struct blob **ret_bytes);
