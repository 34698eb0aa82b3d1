#include "symbolizer/names/type_name.h"

#include "symbolizer/names/generated_names.h"

#define COMPILER "System.Runtime.CompilerServices."
#define STATE_MACHINE "state machine"
#define MAX_DEPTH 32

/* Where the parts of one type are, in a text that may go on after it. */
struct outline {
    const char *arguments; /* the first, or NULL */
    const char *suffix;    /* of an array or a pointer */
    size_t suffix_length;
    enum level_kind last_kind;
};

/* Passed by value. */
struct writer {
    struct text *out;
    unsigned depth;
    bool is_argument;
    const char *machine_word; /* NULL unless the type is a state machine that stands for its box */
};

bool type_name_is_box(const char *type)
{
    return string_after(type, COMPILER "AsyncTaskMethodBuilder`1+AsyncStateMachineBox`1") ||
           string_after(type, COMPILER "AsyncTaskMethodBuilder`1+DebugFinalizableAsyncStateMachineBox`1") ||
           string_after(type, COMPILER "PoolingAsyncValueTaskMethodBuilder`1+StateMachineBox`1");
}

/* The comma or the bracket behind an argument, or the end of the text. */
static const char *pass_argument(const char *at)
{
    for (size_t depth = 0; *at && (depth > 0 || (*at != ',' && *at != ']')); at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (*at == '[' || *at == '<')
            depth++;
        else if (depth > 0 && (*at == ']' || *at == '>'))
            depth--;
    }
    return at;
}

static const char *next_argument(const char *argument)
{
    const char *end = pass_argument(argument);
    return *end == ',' ? end + 1 : NULL;
}

/* The length of the `[]`, `[,]` or `*` that the text starts with, or 0. */
static size_t measure_suffix(const char *at)
{
    if (*at != '[')
        return *at == '*' || *at == '&';
    const size_t inside = strspn(at + 1, ",*");
    return at[1 + inside] == ']' ? inside + 2 : 0;
}

static struct outline outline_of(const char *at)
{
    AUTO(type_level_done) struct type_level level = {0};
    while (type_level_take(&at, &level))
        continue;
    struct outline outline = {.last_kind = level.kind};
    if (*at == '[' && measure_suffix(at) == 0) {
        outline.arguments = at + 1;
        do
            at = pass_argument(at + 1);
        while (*at == ',');
        at += *at == ']';
    }
    outline.suffix = at;
    for (size_t length; (length = measure_suffix(at + outline.suffix_length)) > 0;)
        outline.suffix_length += length;
    return outline;
}

/* An argument of the framework's goes without its namespace. Those of an application are more often alike. */
static const char *shorten(const char *name)
{
    static const char *const keywords[][2] = {
        {"Boolean", "bool"},  {"Byte", "byte"},     {"SByte", "sbyte"},     {"Char", "char"},     {"Int16", "short"},
        {"UInt16", "ushort"}, {"Int32", "int"},     {"UInt32", "uint"},     {"Int64", "long"},    {"UInt64", "ulong"},
        {"Single", "float"},  {"Double", "double"}, {"Decimal", "decimal"}, {"String", "string"}, {"Object", "object"},
        {"IntPtr", "nint"},   {"UIntPtr", "nuint"},
    };
    const char *own = string_after(name, "System.");
    for (size_t i = 0; own && i < COUNT_OF(keywords); i++)
        if (strcmp(own, keywords[i][0]) == 0)
            return keywords[i][1];
    return own || string_after(name, "Microsoft.") ? strrchr(name, '.') + 1 : name;
}

static void add_level_name(struct writer writer, const struct type_level *level)
{
    const char *name = text_string(&level->name);
    if (level->count == 1)
        text_add(writer.out, writer.is_argument ? shorten(name) : name);
    else if (name[0] && level->kind != LEVEL_CLOSURE)
        text_printf(writer.out, ".%s", name);
}

static void add_role(struct writer writer, const struct type_level *level)
{
    if (writer.machine_word || level->kind == LEVEL_STATE_MACHINE)
        text_printf(writer.out, ".{%s}", writer.machine_word ? writer.machine_word : STATE_MACHINE);
    else if (level->kind == LEVEL_LAMBDAS)
        text_add(writer.out, ".{lambdas}");
    else if (level->kind == LEVEL_CLOSURE || level->kind == LEVEL_FUNCTION)
        text_printf(writer.out, ".{closure#%s}", text_string(&level->number));
}

// NOLINTBEGIN(misc-no-recursion): arguments nest, to a depth that add_type() limits
static void add_type(struct writer writer, const char *type);

/* It is cut off from the next. With brackets that do not match, it would take those for its own as well, and the work
 * would multiply at each depth. */
static void add_argument(struct writer writer, const char *argument)
{
    AUTO_TEXT struct text alone = {0};
    text_append(&alone, argument, (size_t)(pass_argument(argument) - argument));
    writer.depth++;
    add_type(writer, text_string(&alone));
}

/* Gives the first argument that is left. */
static const char *add_arguments(struct writer writer, const char *argument, unsigned count)
{
    for (unsigned i = 0; i < count && argument; i++, argument = next_argument(argument)) {
        text_add_char(writer.out, i == 0 ? '<' : ',');
        add_argument((struct writer){writer.out, writer.depth, .is_argument = true}, argument);
    }
    text_add(writer.out, count > 0 ? ">" : "");
    return argument;
}

/* The runtime lists the arguments of all levels at the end. */
static void add_levels(struct writer writer, const char *type, const char *argument)
{
    AUTO(type_level_done) struct type_level level = {0};
    for (bool has_more = true; has_more;) {
        has_more = type_level_take(&type, &level);
        add_level_name(writer, &level);
        if (argument)
            argument = add_arguments(writer, argument, has_more ? level.arity : UINT32_MAX);
        else
            generated_names_add_arity(level.arity, writer.out);
    }
    add_role(writer, &level);
}

static void add_type(struct writer writer, const char *type)
{
    if (writer.depth >= MAX_DEPTH) {
        text_add(writer.out, "…");
        return;
    }
    const struct outline outline = outline_of(type);
    const char *machine = outline.arguments && type_name_is_box(type) ? next_argument(outline.arguments) : NULL;
    const enum level_kind kind = machine ? outline_of(machine).last_kind : LEVEL_TYPE;
    if (kind == LEVEL_STATE_MACHINE || kind == LEVEL_FUNCTION)
        add_argument((struct writer){writer.out, writer.depth, writer.is_argument, "task"}, machine);
    else
        add_levels(writer, type, outline.arguments);
    text_append(writer.out, outline.suffix, outline.suffix_length);
}
// NOLINTEND(misc-no-recursion)

void type_name_add(const char *type, struct text *out)
{
    add_type((struct writer){.out = out}, type);
}
