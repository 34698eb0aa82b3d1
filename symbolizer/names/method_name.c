#include "symbolizer/names/method_name.h"

#include "symbolizer/names/generated_names.h"

/* Gives whether `method` is the body of that level, and so needs no name of its own. */
static bool end_level(const struct type_level *level, const char *method, struct text *out)
{
    const bool resumes = strcmp(method, "MoveNext") == 0;
    if (level->kind != LEVEL_FUNCTION)
        return level->kind == LEVEL_STATE_MACHINE && resumes;
    const char *number = text_string(&level->number);
    const bool is_called = strcmp(method, "Invoke") == 0;
    if (is_called || level->name.length == 0)
        text_printf(out, ".lambda#%s", number);
    else if (strcmp(number, "0") != 0)
        text_printf(out, "#%s", number);
    return is_called || resumes || strcmp(method, "GenerateNext") == 0;
}

void method_name_add(const char *type, const char *method, struct text *out)
{
    AUTO(type_level_done) struct type_level level = {0};
    for (bool has_more = true; has_more;) {
        has_more = type_level_take(&type, &level);
        text_add(out, level.count > 1 && level.name.length > 0 ? "." : "");
        text_add(out, text_string(&level.name));
        generated_names_add_arity(level.kind == LEVEL_TYPE ? level.arity : 0, out);
    }
    if (end_level(&level, method, out))
        return;
    text_add_char(out, '.');
    generated_names_add_method(method, level.has_owner, out);
}

void method_name_add_from_mono(const char *start, const char *end, struct text *out)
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
