/* Tells a stub by its instructions, where nothing else says what some code is. */
#pragma once

#include "base/cursor.h"

#define STUB_CODE_MAX_BYTES 160U

/* Whether the code at `address` jumps away within a few instructions, with no call and no loop. With `may_return`, it
 * may instead return without having used the stack, as a write barrier does. */
bool stub_code_recognise(struct cursor code, uint64_t address, bool may_return);
