#include "tests/unit/support.h"

#include <regex.h>

#include "userspace/support/pattern.h"

static int match(const char *expression, const char *text)
{
    AUTO(pattern_done) struct pattern pattern = {0};
    AUTO_TEXT struct text why = {0};
    const int result = pattern_add(&pattern, expression, &why);
    return result < 0 ? result : pattern_match(&pattern, text, &why);
}

static void add_random_pieces(uint64_t *seed, const char *const *pieces, size_t count, struct text *out)
{
    for (uint64_t left = 1 + random_below(seed, 6); left > 0; left--)
        text_add(out, pieces[random_below(seed, count)]);
}

/* The C library is the judge. */
static void a_posix_expression_keeps_its_meaning(void **state)
{
    static const char *const syntax[] = {
        "a",           "b",
        "1",           "ö",
        ".",           "*",
        "+",           "?",
        "{2}",         "{,2}",
        "{1,}",        "{,}",
        "}",           "(",
        ")",           "(a|b)",
        "()",          "|",
        "]",           "-",
        " ",           "#",
        "\\.",         "\\\\",
        "\\w",         "\\W",
        "\\s",         "\\(",
        "\\i",         "\\0",
        "[ab]",        "[^a]",
        "[\\.]",       "[]a]",
        "[^]a]",       "[a-]",
        "[--1]",       "[ --]",
        "[öa]",        "[[a]",
        "[:a:]",       "[a\\-b]",
        "[[.-.]]",     "[[=a=]b]",
        "[[:alpha:]]", "[^[:digit:].]",
    };
    static const char *const starts[] = {"", "", "^", "\\<", "\\>", "\\b", "\\B", "\\`"};
    static const char *const ends[] = {"", "", "$", "\\<", "\\>", "\\b", "\\B", "\\'"};
    static const char *const letters[] = {"a", "a", "b", "1", "0", "i", "ö", ".", "\\", "-", " ", ")", "]", "[", ":"};
    uint64_t seed = 3;
    unsigned outcomes[2] = {0};
    for (unsigned round = 0; round < 10000; round++) {
        AUTO_TEXT struct text expression = {0};
        text_add(&expression, starts[random_below(&seed, COUNT_OF(starts))]);
        add_random_pieces(&seed, syntax, COUNT_OF(syntax), &expression);
        text_add(&expression, ends[random_below(&seed, COUNT_OF(ends))]);
        regex_t judge;
        if (regcomp(&judge, expression.bytes, REG_EXTENDED | REG_NOSUB) != 0)
            continue;
        for (unsigned i = 0; i < 20; i++) {
            AUTO_TEXT struct text name = {0};
            add_random_pieces(&seed, letters, COUNT_OF(letters), &name);
            const int expected = regexec(&judge, name.bytes, 0, NULL, 0) == 0;
            if (match(expression.bytes, name.bytes) != expected)
                fail_msg("'%s' on '%s' does not give %d", expression.bytes, name.bytes, expected);
            outcomes[expected]++;
        }
        regfree(&judge);
    }
    assert_true(outcomes[0] > 10000 && outcomes[1] > 10000);
}

static void what_dotnet_users_type(void **state)
{
    static const char *const cases[][3] = {
        /* the expression, what it matches, and what it does not */
        {"^Worker\\d+?$", "Worker12", "Worker"},
        {"^[\\w.]+$", "Shop.Cart", "Shop<A>"},
        {"(?i)\\<größe\\>", "Shop.GRÖßE", "Shop.Größen"},
        {"^\\[[^\\]]*\\]$", "[libc.so.6]", "[a]b]"},
        {"Shop\\.(?!Tests)", "Shop.Cart", "Shop.Tests"},
        {"\\QA\\<[\\E\\d", "A\\<[1", "A[1"},
        {"^a[\\]$", "a\\", "a]"},
        {"(a)\\10", "aa0", "aa"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (match(cases[i][0], cases[i][1]) != 1 || match(cases[i][0], cases[i][2]) != 0)
            fail_msg("'%s' is misread", cases[i][0]);
    static const char *const refused[] = {"[stub", "(a", "*a", "a\\", "[[:nothing:]]", "\\p{Nothing}", "\\2"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(match(refused[i], ""), -EINVAL);
}

static void no_expression_runs_for_ever(void **state)
{
    static const char name[] = "Microsoft.AspNetCore.Server.Kestrel.Core.Internal.HttpProtocol<T>";
    assert_int_equal(match("^(\\w+\\.?)+$", name), 0);
    AUTO(pattern_done) struct pattern slow = {0};
    AUTO_TEXT struct text why = {0};
    assert_int_equal(pattern_add(&slow, "(?i)^(\\w+\\.?)+$", &why), 0);
    assert_int_equal(pattern_match(&slow, name, &why), -EINVAL);
    assert_non_null(strstr(text_string(&why), "too many steps"));
    assert_int_equal(match("(|)(\\1\\1)*", name), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_posix_expression_keeps_its_meaning),
        cmocka_unit_test(what_dotnet_users_type),
        cmocka_unit_test(no_expression_runs_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
