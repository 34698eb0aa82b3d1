#include "symbolizer/names/display_name.h"

#include "symbolizer/names/generated_names.h"
#include "symbolizer/names/method_name.h"
#include "symbolizer/names/type_name.h"

#define DYNAMIC_TYPE "dynamicClass"

void display_name_set_stub(struct frame_name *name, const char *kind)
{
    name->kind = FRAME_STUB;
    name->is_placeholder = !kind;
    text_add(&name->display, kind ? "[stub] " : "[stub]");
    text_add(&name->display, kind ? kind : "");
}

void display_name_set_dynamic(struct frame_name *name, const char *method)
{
    text_printf(&name->raw, DYNAMIC_TYPE "::%s", method);
    const char *stub_kind = string_after(method, "IL_STUB_");
    if (stub_kind) {
        display_name_set_stub(name, stub_kind);
        return;
    }
    /* Compiled expressions are numbered in the order in which a process happens to make them. */
    const char *serial = string_after(method, "lambda_method");
    const bool is_numbered = serial && serial[strspn(serial, "0123456789")] == '\0';
    text_printf(&name->display, "[dynamic] %s", is_numbered ? "lambda_method" : method);
}

void display_name_set_method(struct frame_name *name, const char *assembly, const char *type, const char *method)
{
    text_add(&name->module, assembly);
    text_printf(&name->raw, "[%s] %s::%s", assembly, type, method);
    method_name_add(type, method, &name->display);
}

/* Gives what follows `[Assembly] `, if the text starts with that. */
static const char *take_assembly(const char *type, struct text *assembly)
{
    const char *end = type[0] == '[' ? strstr(type, "] ") : NULL;
    if (end)
        text_append(assembly, type + 1, (size_t)(end - type) - 1);
    return end ? end + 2 : type;
}

void display_name_set_type(struct frame_name *name, const char *type)
{
    text_add(&name->raw, type);
    type_name_add(take_assembly(type, &name->module), &name->display);
    if (name->display.length == 0)
        frame_name_set_placeholder(name, FRAME_MANAGED, "unnamed type");
}

void display_name_add_field(const char *type, const char *field, struct text *out)
{
    AUTO_TEXT struct text assembly = {0};
    AUTO_TEXT struct text own = {0};
    type_name_add(take_assembly(type, &assembly), out);
    generated_names_add_field(field, &own);
    if (own.length > 0)
        text_printf(out, ".%s", own.bytes);
}

/* `stub<12> Generator<Kind>` or `stub Generator<Kind>`. Versions differ in their words for the same stub. */
static bool set_listed_stub(struct frame_name *name, const char *text)
{
    static const struct {
        const char *word, *kind;
    } known[] = {
        {"DispatchStub", STUB_DISPATCH},
        {"ResolveStub", STUB_DISPATCH},
        {"LookupStub", STUB_DISPATCH},
        {"VTable", STUB_VIRTUAL_CALL},
        {"PRECODE", STUB_PRECODE},
        {"MethodCallThunk", STUB_PRECODE},
        {"JumpStub", STUB_JUMP},
        {"emitBackToBackJump", STUB_JUMP},
        {"<Unknown>", NULL},
        {"<?>", NULL},
    };
    const char *space = strchr(text, ' ');
    const char *open = space ? strchr(space, '<') : NULL;
    if (!(string_after(text, "stub ") || string_after(text, "stub<")) || !open || !string_ends_with(open, ">"))
        return false;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strstr(space, known[i].word)) {
            display_name_set_stub(name, known[i].kind);
            return true;
        }
    }
    display_name_set_stub(name, open + 1);
    text_truncate(&name->display, name->display.length - 1);
    return true;
}

/* The `(` that opens the parameters. A name may hold parentheses too, so count back from the end if it is there. */
static const char *find_parameters(const char *method)
{
    const char *end = method + strlen(method);
    const char *tier = string_ends_with(method, "]") ? strrchr(method, '[') : NULL;
    if (tier)
        end = tier;
    if (end > method && end[-1] == ')') {
        for (size_t depth = 0; end > method;) {
            end--;
            depth += *end == ')';
            if (*end == '(' && --depth == 0)
                return end;
        }
    }
    return strchr(method, '(');
}

/* The `::` behind a type. An explicit implementation can put another inside the brackets of a generated name. */
static const char *find_method_separator(const char *type)
{
    int depth = 0;
    for (const char *at = type; *at; at++) {
        depth += (*at == '<') - (*at == '>');
        if (depth <= 0 && string_after(at, "::"))
            return at;
    }
    return strstr(type, "::");
}

/* The first `[Assembly] ` that stands alone. Those in the return type touch the name behind them. */
static const char *find_assembly(const char *text)
{
    for (const char *open = strchr(text, '['); open; open = strchr(open + 1, '[')) {
        const char *close = strchr(open, ']');
        if ((open == text || open[-1] == ' ') && close && close[1] == ' ')
            return open;
    }
    return NULL;
}

/* `instance void [Assembly] Type::Method(parameters)[Tier]` */
static bool set_listed_method(struct frame_name *name, const char *text)
{
    const char *assembly_start = find_assembly(text);
    const char *type_start = assembly_start ? strchr(assembly_start, ']') + 2 : NULL;
    const char *separator = type_start ? find_method_separator(type_start) : NULL;
    if (!separator)
        return false;
    const char *method_start = separator + 2;
    const char *parameters = find_parameters(method_start);

    AUTO_TEXT struct text assembly = {0};
    AUTO_TEXT struct text type = {0};
    AUTO_TEXT struct text method = {0};
    text_append(&assembly, assembly_start + 1, (size_t)(type_start - assembly_start) - 3);
    text_append(&type, type_start, (size_t)(separator - type_start));
    text_append(&method, method_start, parameters ? (size_t)(parameters - method_start) : strlen(method_start));
    text_add(&method, parameters ? "" : "…"); /* the runtime cut the line inside the name */
    if (strcmp(text_string(&type), DYNAMIC_TYPE) == 0)
        display_name_set_dynamic(name, text_string(&method));
    else
        display_name_set_method(name, text_string(&assembly), text_string(&type), text_string(&method));
    return true;
}

/* Mono: `Namespace.Outer/Inner`1<Arguments>:Method<Arguments> (parameters)`, perhaps behind `(wrapper kind) `. */
static bool set_listed_by_mono(struct frame_name *name, const char *text)
{
    const char *wrapper = string_after(text, "(wrapper ");
    const char *type_start = wrapper && strstr(wrapper, ") ") ? strstr(wrapper, ") ") + 2 : text;
    const char *colon = strchr(type_start, ':');
    const char *parameters = colon ? strstr(colon, " (") : NULL;
    if (!parameters || colon[1] == ':' || !string_ends_with(parameters, ")"))
        return false;

    AUTO_TEXT struct text type = {0};
    AUTO_TEXT struct text method = {0};
    method_name_add_from_mono(type_start, colon, &type);
    method_name_add_from_mono(colon + 1, parameters, &method);
    if (wrapper)
        display_name_set_stub(name, text_string(&method));
    else
        method_name_add(text_string(&type), text_string(&method), &name->display);
    return true;
}

void display_name_set_listed(struct frame_name *name, const char *text)
{
    if (!set_listed_stub(name, text) && !set_listed_method(name, text) && !set_listed_by_mono(name, text))
        text_add(&name->display, text);
    text_clear(&name->raw);
    text_add(&name->raw, text);
}
