/* The labels of a request, from the characters that were copied from a heap. */
#include "tests/unit/support.h"
#include "userspace/awaits/route_text.h"

enum {
    GET = 0,
    POST = 3,
    IDLE = 255,
};

static uint16_t widen(const char *text, uint16_t *out)
{
    for (size_t i = 0; text[i]; i++)
        out[i] = (uint8_t)text[i];
    return (uint16_t)strlen(text);
}

static void assert_endpoint(uint16_t method, const char *pattern, const char *name, const char *wanted)
{
    struct route_record route = {.method = method};
    route.pattern_length = widen(pattern, route.pattern);
    route.name_length = widen(name, route.name);
    AUTO_TEXT struct text text = {0};
    const char *endpoint = route_text_of_endpoint(&route, &text);
    assert_string_equal(endpoint ? endpoint : "none", wanted);
}

static void each_spelling_of_a_route_has_one_leading_slash(void **state)
{
    assert_endpoint(GET, "/orders/{id}", "", "GET /orders/{id}");
    assert_endpoint(POST, "api/orders", "Shop.Orders.Post (Shop)", "POST /api/orders");
    assert_endpoint(GET, "~/about", "", "GET /about");
    assert_endpoint(GET, "", "", "GET /");
    assert_endpoint(GET, "/caf\xe9", "", "GET /café");
}

static void a_conventional_route_has_its_action(void **state)
{
    assert_endpoint(GET, "{Controller=Home}/{action}", "Shop.Web.HomeController.Index (Shop.Web)",
                    "GET /{Controller=Home}/{action} (HomeController.Index)");
    assert_endpoint(GET, "x/{action}", "Home.Index (Shop)", "GET /x/{action} (Home.Index)");
    assert_endpoint(GET, "x/{action}", "anything", "GET /x/{action}");
}

static void what_cannot_be_a_route_gives_none(void **state)
{
    assert_endpoint(IDLE, "/orders", "", "none");
    assert_endpoint(GET, "/a\nb", "", "none");
    AUTO_TEXT struct text text = {0};
    assert_null(route_text_of_endpoint(&(struct route_record){.pattern_length = UINT16_MAX}, &text));
}

static void an_id_has_only_hexadecimal_digits(void **state)
{
    uint16_t characters[8];
    char id[5];
    assert_true(route_text_of_id(characters, widen("09af", characters), id));
    assert_string_equal(id, "09af");
    assert_false(route_text_of_id(characters, widen("pass", characters), id));
    characters[0] = 0x161; /* whose low byte is a digit of those */
    assert_false(route_text_of_id(characters, 1, id));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_spelling_of_a_route_has_one_leading_slash),
        cmocka_unit_test(a_conventional_route_has_its_action),
        cmocka_unit_test(what_cannot_be_a_route_gives_none),
        cmocka_unit_test(an_id_has_only_hexadecimal_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
