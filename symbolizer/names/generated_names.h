/* Undoes what the compilers of C#, Visual Basic and F# do to names, for one member or one level of a type at a time.
 *
 * A type is in the runtime's notation: Namespace.Outer`1+Inner[Arguments]. Where the name of a closure does not tell
 * whose it is, assembly/closure_owner.h has put a level `<Method>` before it. */
#pragma once

#include "base/text.h"

#define BASIC_LAMBDA "_Lambda$__"
#define BASIC_CLOSURE "_Closure$__"
#define BASIC_STATE_MACHINE "VB$StateMachine_"
#define CSHARP_CLOSURE "<>c__DisplayClass"

enum level_kind {
    LEVEL_TYPE,          /* as it was written */
    LEVEL_OWNER,         /* the method that the next level belongs to */
    LEVEL_STATE_MACHINE, /* of the async method or the iterator `name` */
    LEVEL_LAMBDAS,       /* the lambdas of a type that capture nothing, and their delegates */
    LEVEL_CLOSURE,
    LEVEL_FUNCTION, /* F# has one form for the closures and the state machines of the function `name` */
};

/* Use one for all levels of a type, zeroed at first. */
struct type_level {
    enum level_kind kind;
    struct text name;   /* may be empty */
    struct text number; /* of a closure or a function, among those of its owner if that is known */
    unsigned arity;
    unsigned count; /* of the levels so far */
    bool has_owner; /* one of those was LEVEL_OWNER */
};

/* Reads the level that `*type` starts with, and passes it. Gives whether another follows. */
bool type_level_take(const char **type, struct type_level *level);
void type_level_done(struct type_level *level);
/* Appends `<,>`, or nothing for an arity of 0. */
void generated_names_add_arity(unsigned arity, struct text *out);
void generated_names_add_method(const char *method, bool has_owner, struct text *out);
/* Appends nothing for a field that stands for nothing in the source, such as a cached delegate. */
void generated_names_add_field(const char *field, struct text *out);
/* Appends what is between the first brackets of `<Method>b__0`, and gives whether that is anything. */
bool generated_names_add_owner(const char *method, struct text *out);
