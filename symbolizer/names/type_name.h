/* The name of an object's type as in C#, with what a compiler has generated under the method that it is for. */
#pragma once

#include "base/text.h"

/* Each `type` is in the notation that generated_names.h describes. */
void type_name_add(const char *type, struct text *out);
/* Whether it starts with the task that holds the state machine of an async method, which is its last argument. */
bool type_name_is_box(const char *type);
