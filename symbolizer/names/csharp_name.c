#include "symbolizer/names/csharp_name.h"

enum {
    MAX_GENERATED_DEPTH = 16,
    MAX_SHOWN_ARITY = 64,
};

/* `<inner>suffix`, the form of every name that the compiler makes up. */
struct generated_name {
    const char *inner;
    size_t inner_length;
    const char *suffix;
};

static bool split_generated(const char *name, struct generated_name *ret_name)
{
    if (name[0] != '<')
        return false;
    size_t depth = 0;
    for (const char *at = name; *at; at++) {
        depth += *at == '<';
        if (*at == '>' && --depth == 0) {
            *ret_name = (struct generated_name){name + 1, (size_t)(at - name) - 1, at + 1};
            return true;
        }
    }
    return false;
}

static void add_member(const char *name, size_t length, unsigned depth, struct text *out) // NOLINT(misc-no-recursion)
{
    AUTO_TEXT struct text copy = {0};
    text_append(&copy, name, length);
    name = text_string(&copy);

    struct generated_name generated;
    if (depth < MAX_GENERATED_DEPTH && split_generated(name, &generated) && generated.inner_length > 0) {
        const char *lambda = string_after(generated.suffix, "b__");
        const char *local = string_after(generated.suffix, "g__");
        const bool is_entry_point = !generated.suffix[0] || strcmp(generated.suffix, "$") == 0;
        if (lambda || local || is_entry_point) {
            add_member(generated.inner, generated.inner_length, depth + 1, out);
            /* In `b__3_1`, 3 is the position of the method in its class, which any edit may change. */
            if (lambda)
                text_printf(out, ".lambda#%s", strchr(lambda, '_') ? strchr(lambda, '_') + 1 : lambda);
            if (local)
                text_printf(out, ".%.*s", (int)strcspn(local, "|"), local);
            return;
        }
    }
    text_add(out, name + (strcmp(name, ".ctor") == 0 || strcmp(name, ".cctor") == 0));
}

/* Appends a type's name with `<,>` in place of its arity. */
static void add_plain_type(const char *name, struct text *out)
{
    const char *tick = strrchr(name, '`');
    char *end = NULL;
    const unsigned long arity = tick && is_digit(tick[1]) ? strtoul(tick + 1, &end, 10) : 0;
    if (arity == 0 || arity > MAX_SHOWN_ARITY || *end) {
        text_add(out, name);
        return;
    }
    text_append(out, name, (size_t)(tick - name));
    for (unsigned long i = 0; i < arity; i++)
        text_add_char(out, i == 0 ? '<' : ',');
    text_add_char(out, '>');
}

/* A file-local type is `<File>F…checksum…__Name`. */
static const char *file_local_name(const char *name)
{
    struct generated_name generated;
    if (!split_generated(name, &generated) || generated.suffix[0] != 'F')
        return NULL;
    return string_after(generated.suffix + strspn(generated.suffix, "0123456789ABCDEF"), "__");
}

static void add_outermost_type(const char *name, struct text *out)
{
    const char *bracket = strchr(name, '<');
    const char *local = bracket && (bracket == name || bracket[-1] == '.') ? file_local_name(bracket) : NULL;
    if (local)
        text_append(out, name, (size_t)(bracket - name));
    add_plain_type(local ? local : name, out);
}

/* Returns whether the type is the state machine of an async method or an iterator. */
static bool add_nested_type(char *name, struct text *out)
{
    struct generated_name generated;
    const bool is_generated = split_generated(name, &generated);
    if (is_generated && generated.inner_length == 0 && generated.suffix[0] == 'c')
        return false; /* a closure: its methods say whose it is */

    text_add_char(out, '.');
    if (!is_generated || generated.inner_length == 0 || generated.suffix[0] != 'd') {
        add_plain_type(name, out);
        return false;
    }
    /* A type's name cannot hold the dots of an explicit interface implementation. */
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '.';
    add_member(generated.inner, generated.inner_length, 0, out);
    return true;
}

/* Copies the type up to the next `+` or its arguments, without the backslashes. Returns what follows a `+`, or NULL. */
static const char *take_type_part(const char *type, struct text *part)
{
    text_clear(part);
    for (;;) {
        const size_t plain = strcspn(type, "+[\\");
        text_append(part, type, plain);
        type += plain;
        if (type[0] != '\\' || !type[1])
            return type[0] == '+' ? type + 1 : NULL;
        text_add_char(part, type[1]);
        type += 2;
    }
}

void csharp_name_add(const char *type, const char *method, struct text *out)
{
    AUTO_TEXT struct text part = {0};
    const char *rest = take_type_part(type, &part);
    add_outermost_type(text_string(&part), out);
    bool is_state_machine = false;
    while (rest) {
        rest = take_type_part(rest, &part);
        is_state_machine = !part.failed && add_nested_type(part.bytes, out);
    }
    if (is_state_machine && strcmp(method, "MoveNext") == 0)
        return;
    text_add_char(out, '.');
    add_member(method, strlen(method), 0, out);
}

void csharp_name_add_from_mono(const char *start, const char *end, struct text *out)
{
    /* Arguments stand in brackets at the end. Brackets at the start of a part are the compiler's. */
    const char *kept_end = end;
    if (end > start && end[-1] == '>') {
        size_t depth = 0;
        do {
            kept_end--;
            depth += (size_t)((*kept_end == '>') - (*kept_end == '<'));
        } while (depth > 0 && kept_end > start);
        if (kept_end == start || kept_end[-1] == '/')
            kept_end = end;
    }
    for (const char *at = start; at < kept_end; at++)
        text_append(out, *at == '/' ? "+" : at, 1);
}
