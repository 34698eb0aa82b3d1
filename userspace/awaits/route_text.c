#include "userspace/awaits/route_text.h"

/* Kestrel's enum HttpMethod. The last stands for any that it does not know. */
static const char *const methods[] = {"GET",   "PUT",   "DELETE",  "POST",    "HEAD",
                                      "TRACE", "PATCH", "CONNECT", "OPTIONS", "OTHER"};

static bool add_characters(struct text *text, const uint16_t *characters, size_t count)
{
    for (size_t i = 0; i < MIN(count, CHAIN_ROUTE_CHARACTERS); i++)
        if (characters[i] < ' ')
            return false;
    return count <= CHAIN_ROUTE_CHARACTERS &&
           text_add_utf16(text, (const uint8_t *)characters, 2 * count, false) == 2 * count;
}

/* One conventional route serves all of MVC's actions. An action is called `Shop.HomeController.Index (Shop)`. */
static void add_action(struct text *text, const struct route_record *route)
{
    AUTO_TEXT struct text name = {0};
    if (!add_characters(&name, route->name, route->name_length))
        return;
    const char *start = text_string(&name);
    const char *end = strstr(start, " (");
    const char *method = end ? memrchr(start, '.', (size_t)(end - start)) : NULL;
    const char *type = method ? memrchr(start, '.', (size_t)(method - start)) : NULL;
    start = type ? type + 1 : start;
    if (method)
        text_printf(text, " (%.*s)", (int)(end - start), start);
}

bool route_text_is_shared(const char *endpoint)
{
    return strcasestr(endpoint, "{controller") || strcasestr(endpoint, "{action");
}

const char *route_text_of_endpoint(const struct route_record *route, struct text *text)
{
    if (route->method >= COUNT_OF(methods) || route->pattern_length > CHAIN_ROUTE_CHARACTERS)
        return NULL;
    size_t skipped = route->pattern_length > 1 && route->pattern[0] == '~' && route->pattern[1] == '/';
    skipped += route->pattern_length > skipped && route->pattern[skipped] == '/'; /* MVC's have none */
    text_clear(text);
    text_add(text, methods[route->method]);
    text_add(text, " /");
    if (!add_characters(text, route->pattern + skipped, route->pattern_length - skipped) || text->failed)
        return NULL;
    if (route_text_is_shared(text->bytes))
        add_action(text, route);
    return text->failed ? NULL : text->bytes;
}

bool route_text_of_id(const uint16_t *characters, size_t count, char *out)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_digit(characters[i]) && (characters[i] < 'a' || characters[i] > 'f'))
            return false;
        out[i] = (char)characters[i];
    }
    out[count] = '\0';
    return true;
}
