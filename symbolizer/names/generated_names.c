#include "symbolizer/names/generated_names.h"

#define DIGITS "0123456789"

enum {
    MAX_GENERATED_DEPTH = 16,
    MAX_SHOWN_ARITY = 64,
};

/* `<inner>suffix`, the form of every name that the C# compiler makes up. */
struct bracketed_name {
    const char *inner;
    size_t inner_length;
    const char *suffix;
};

static bool split_bracketed(const char *name, struct bracketed_name *ret_name)
{
    if (name[0] != '<')
        return false;
    size_t depth = 0;
    for (const char *at = name; *at; at++) {
        depth += *at == '<';
        if (*at == '>' && --depth == 0) {
            *ret_name = (struct bracketed_name){name + 1, (size_t)(at - name) - 1, at + 1};
            return true;
        }
    }
    return false;
}

/* F# ends a name in `@line`, and from the second of that name on in `@line-number`. A `T` may follow. Only the number
 * is kept, as any edit may change the line. */
static bool split_fsharp(const char *name, struct text *base, struct text *number)
{
    const char *mark = strrchr(name, '@');
    if (!mark || mark == name)
        return false;
    const char *digits = mark + 1 + strspn(mark + 1, DIGITS);
    digits += *digits == '-';
    const size_t length = strspn(digits, DIGITS);
    if (digits[length] && strcmp(digits + length, "T") != 0)
        return false;
    text_append(base, name, (size_t)(mark - name));
    text_append(number, digits, length);
    return true;
}

static const char *after_last(const char *text, char mark)
{
    const char *found = strrchr(text, mark);
    return found ? found + 1 : text;
}

/* An explicit implementation is named `alias::Namespace.IFace<Namespace.Argument>.Method`. */
static void add_without_namespaces(const char *method, struct text *out)
{
    const char *own_dot = strrchr(method, '.');
    size_t word_start = out->length;
    for (const char *at = method; *at; at++) {
        const bool ends_alias = at[0] == ':' && at[1] == ':';
        if (own_dot && at < own_dot && out->length > word_start && (*at == '.' || ends_alias)) {
            text_truncate(out, word_start);
            at += ends_alias;
            continue;
        }
        text_add_char(out, *at);
        if (strchr("<>(),. ", *at))
            word_start = out->length;
    }
}

static void add_plain_method(const char *method, bool has_owner, struct text *out)
{
    AUTO_TEXT struct text number = {0};
    const char *lambda = string_after(method, BASIC_LAMBDA);
    if (lambda)
        text_printf(out, "lambda#%s", has_owner ? after_last(lambda, '-') : lambda);
    else if (split_fsharp(method, out, &number))
        text_printf(out, "%s%s", number.length > 0 ? "#" : "", text_string(&number));
    else if (strcmp(method, ".ctor") == 0 || strcmp(method, ".cctor") == 0)
        text_add(out, method + 1);
    else
        add_without_namespaces(method, out);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_method(const char *name, size_t length, unsigned depth, bool has_owner, struct text *out)
{
    AUTO_TEXT struct text copy = {0};
    text_append(&copy, name, length);
    name = text_string(&copy);

    struct bracketed_name generated;
    if (depth < MAX_GENERATED_DEPTH && split_bracketed(name, &generated) && generated.inner_length > 0) {
        const char *lambda = string_after(generated.suffix, "b__");
        const char *local = string_after(generated.suffix, "g__");
        const bool is_entry_point = !generated.suffix[0] || strcmp(generated.suffix, "$") == 0;
        if (lambda || local || is_entry_point) {
            add_method(generated.inner, generated.inner_length, depth + 1, has_owner, out);
            /* In `b__3_1`, 3 is the position of the method in its class, which any edit may change. */
            if (lambda)
                text_printf(out, ".lambda#%s", after_last(lambda, '_'));
            if (local)
                text_printf(out, ".%.*s", (int)strcspn(local, "|"), local);
            return;
        }
    }
    add_plain_method(name, has_owner, out);
}

void generated_names_add_method(const char *method, bool has_owner, struct text *out)
{
    add_method(method, strlen(method), 0, has_owner, out);
}

void generated_names_add_field(const char *field, struct text *out)
{
    AUTO_TEXT struct text number = {0};
    struct bracketed_name generated;
    if (split_bracketed(field, &generated)) {
        if (generated.inner_length > 0 && !is_digit(generated.inner[0]))
            add_method(generated.inner, generated.inner_length, 0, false, out);
    } else if (!string_after(field, "$I") && strcmp(field, "@_instance") != 0 && !split_fsharp(field, out, &number)) {
        text_add(out, field);
    }
}

bool generated_names_add_owner(const char *method, struct text *out)
{
    struct bracketed_name generated;
    if (!split_bracketed(method, &generated) || generated.inner_length == 0)
        return false;
    text_append(out, generated.inner, generated.inner_length);
    return true;
}

void generated_names_add_arity(unsigned arity, struct text *out)
{
    for (unsigned i = 0; i < arity; i++)
        text_add_char(out, i == 0 ? '<' : ',');
    text_add(out, arity > 0 ? ">" : "");
}

/* Copies one level without the backslashes, and gives what follows it. */
static const char *copy_level(const char *at, struct text *out)
{
    for (size_t depth = 0;; at++) {
        const size_t plain = strcspn(at, depth > 0 ? "<>\\" : "<\\+[],*&");
        text_append(out, at, plain);
        at += plain;
        if (*at == '<' || *at == '>')
            depth = *at == '<' ? depth + 1 : depth - 1;
        else if (*at == '\\' && at[1])
            at++;
        else
            return at;
        text_add_char(out, *at);
    }
}

static unsigned take_arity(struct text *name)
{
    const char *tick = strrchr(text_string(name), '`');
    char *end = NULL;
    const unsigned long arity = tick && is_digit(tick[1]) ? strtoul(tick + 1, &end, 10) : 0;
    if (arity == 0 || arity > MAX_SHOWN_ARITY || *end)
        return 0;
    text_truncate(name, (size_t)(tick - name->bytes));
    return (unsigned)arity;
}

/* A file-local type is `<File>F…checksum…__Name`. What is in no type of F# is in `<StartupCode$Assembly>.$File`. */
static void add_outermost(const char *name, struct text *out)
{
    const char *bracket = strchr(name, '<');
    const char *kept = NULL;
    struct bracketed_name generated;
    if (bracket && (bracket == name || bracket[-1] == '.') && split_bracketed(bracket, &generated)) {
        if (generated.suffix[0] == 'F')
            kept = string_after(generated.suffix + strspn(generated.suffix, DIGITS "ABCDEF"), "__");
        else if (string_after(generated.inner, "StartupCode$"))
            kept = string_after(generated.suffix, ".$");
    }
    if (kept)
        text_append(out, name, (size_t)(bracket - name));
    text_add(out, kept ? kept : name);
}

static void set_closure(struct type_level *level, const char *numbers, char separator)
{
    level->kind = strchr(numbers, separator) ? LEVEL_CLOSURE : LEVEL_LAMBDAS;
    text_add(&level->number, level->has_owner ? after_last(numbers, separator) : numbers);
}

static bool read_csharp_level(char *name, struct type_level *level)
{
    struct bracketed_name generated;
    if (!split_bracketed(name, &generated))
        return false;
    if (generated.inner_length == 0) {
        const char *numbers = string_after(name, CSHARP_CLOSURE);
        set_closure(level, numbers ? numbers : "", '_');
        return generated.suffix[0] == 'c' || generated.suffix[0] == 'O';
    }
    if (generated.suffix[0] && generated.suffix[0] != 'd')
        return false;
    /* A type's name cannot hold the dots of an explicit interface implementation. */
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '.';
    level->kind = generated.suffix[0] ? LEVEL_STATE_MACHINE : LEVEL_OWNER;
    level->has_owner |= level->kind == LEVEL_OWNER;
    add_method(generated.inner, generated.inner_length, 0, false, &level->name);
    return true;
}

/* `VB$StateMachine_4_Method`, without the number for a lambda; `_Closure$__4-0`. */
static bool read_basic_level(const char *name, struct type_level *level)
{
    const char *machine = string_after(name, BASIC_STATE_MACHINE);
    const char *closure = string_after(name, BASIC_CLOSURE);
    if (machine && strchr(machine, '_')) {
        level->kind = LEVEL_STATE_MACHINE;
        add_plain_method(strchr(machine, '_') + 1, level->has_owner, &level->name);
        return true;
    }
    if (!closure)
        return false;
    set_closure(level, closure, '-');
    /* Without the owner, only this number tells its lambdas from those of another method. */
    if (level->kind == LEVEL_CLOSURE && !level->has_owner)
        text_printf(&level->name, "closure#%s", closure);
    return true;
}

static bool read_fsharp_level(const char *name, struct type_level *level)
{
    if (!split_fsharp(name, &level->name, &level->number))
        return false;
    level->kind = LEVEL_FUNCTION;
    if (strcmp(text_string(&level->name), "clo") == 0) /* it is bound to no name */
        text_clear(&level->name);
    text_add(&level->number, level->number.length > 0 ? "" : "0");
    return true;
}

bool type_level_take(const char **type, struct type_level *level)
{
    AUTO_TEXT struct text name = {0};
    const char *end = copy_level(*type, &name);
    *type = end + (*end == '+');
    text_clear(&level->name);
    text_clear(&level->number);
    level->arity = take_arity(&name);
    const bool is_nested = level->count++ > 0;
    if (!is_nested || name.length == 0 ||
        !(read_csharp_level(name.bytes, level) || read_basic_level(name.bytes, level) ||
          read_fsharp_level(name.bytes, level))) {
        level->kind = LEVEL_TYPE;
        add_outermost(text_string(&name), &level->name);
    }
    return *end == '+';
}

void type_level_done(struct type_level *level)
{
    text_done(&level->name);
    text_done(&level->number);
}
