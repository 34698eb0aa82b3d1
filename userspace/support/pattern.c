#include "userspace/support/pattern.h"

#include <ctype.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define DIGITS "0123456789"
/* Behind a backslash these mean something to PCRE2 or .NET, and to POSIX only themselves. */
#define PERL_ESCAPES "acdefghknoprtuvxzACDEGHKNPQRVXZ"
#define PERL_ESCAPES_IN_A_SET "dpsuwxDPSW"
#define UNICODE_OPTIONS (PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF)
#define MAX_BACKTRACKING_KIB (64 * KIB)
#define WORKSPACE_WORDS 1000

struct pattern_choice {
    pcre2_code *code;
    pcre2_match_context *limits;
    pcre2_match_data *result;
    bool is_posix;
};

/* Rewrites a POSIX expression in PCRE2's syntax. The functions give false at what POSIX does not have. */
struct translator {
    const char *at;
    struct text out;
};

static bool is_one_of(char character, const char *characters)
{
    return character && strchr(characters, character);
}

static void add_literal(struct text *out, char character)
{
    text_printf(out, "\\x%02x", (uint8_t)character);
}

/* GNU's marks for the start and the end of a word and of the text. */
static const char *gnu_anchor(char escaped)
{
    switch (escaped) {
    case '<':
        return "\\b(?=\\w)";
    case '>':
        return "\\b(?<=\\w)";
    case '`':
        return "\\A";
    default:
        return escaped == '\'' ? "\\z" : NULL;
    }
}

static bool translate_escape(struct translator *translator)
{
    const char escaped = *translator->at++;
    if (!escaped || is_one_of(escaped, PERL_ESCAPES))
        return false;
    if (gnu_anchor(escaped))
        text_add(&translator->out, gnu_anchor(escaped));
    else if (is_one_of(escaped, "bBsSwW"))
        text_printf(&translator->out, "\\%c", escaped);
    else if (is_one_of(escaped, "123456789"))
        text_printf(&translator->out, "\\g{%c}", escaped); /* a digit may follow */
    else
        add_literal(&translator->out, escaped);
    return true;
}

/* To POSIX a backslash in a set is itself. But nobody means it so in `[\d.]`, or in `[^\]]`, whose set would end early.
 */
static bool is_perl_escape_in_set(const char *at)
{
    return at[0] == '\\' &&
           (is_one_of(at[1], PERL_ESCAPES_IN_A_SET) || (at[1] == ']' && at[2 + strcspn(at + 2, "[]\\")] == ']'));
}

static bool translate_set(struct translator *translator)
{
    struct text *out = &translator->out;
    const char *at = translator->at + (*translator->at == '^');
    text_add(out, at > translator->at ? "[^" : "[");
    for (const char *first = at; *at != ']' || at == first;) {
        const char *class_end = string_after(at, "[:") ? strstr(at, ":]") : NULL;
        if (!*at || is_perl_escape_in_set(at))
            return false;
        if (class_end) {
            text_append(out, at, (size_t)(class_end + 2 - at));
            at = class_end + 2;
        } else if (at[0] == '[' && is_one_of(at[1], ".=") && at[2] && at[3] == at[1] && at[4] == ']') {
            add_literal(out, at[2]);
            at += strlen("[.x.]");
        } else if (*at == '-' && at != first) {
            text_add_char(out, *at++);
        } else {
            add_literal(out, *at++);
        }
    }
    text_add(out, "]");
    translator->at = at + 1;
    return true;
}

/* The length of `*`, `+`, `?`, `{2}`, `{2,}`, `{,3}` or `{2,3}`, or 0. */
static size_t repeat_length(const char *at)
{
    if (*at != '{')
        return is_one_of(*at, "*+?");
    size_t length = 1 + strspn(at + 1, DIGITS);
    if (at[length] == ',')
        length += 1 + strspn(at + length + 1, DIGITS);
    return length > 1 && at[length] == '}' ? length + 1 : 0;
}

/* `a+?` is `(a+)?`, where PCRE2 would read a lazy `a+`. So each repeat but the first gets a group around all before it.
 */
static void translate_repeats(struct translator *translator, size_t item_start)
{
    struct text *out = &translator->out;
    bool is_first = true;
    for (size_t length; (length = repeat_length(translator->at)) > 0; translator->at += length, is_first = false) {
        if (!is_first && !out->failed) {
            AUTO_TEXT struct text item = {0};
            text_add(&item, text_string(out) + item_start);
            text_truncate(out, item_start);
            text_printf(out, "(?:%s)", text_string(&item));
            out->failed |= item.failed;
        }
        text_add_char(out, *translator->at);
        text_add(out, string_after(translator->at, "{,") ? "0" : "");
        text_append(out, translator->at + 1, length - 1);
    }
}

static bool translate_posix(struct translator *translator)
{
    size_t group_starts[250]; /* as deep as PCRE2 goes */
    size_t depth = 0;
    while (*translator->at) {
        size_t item_start = translator->out.length;
        const char character = *translator->at++;
        if (is_one_of(character, "*+?{") || (character == '(' && depth == COUNT_OF(group_starts)))
            return false; /* there is nothing to repeat, as in `(?i)` */
        if (character == '\\' || character == '[') {
            if (!(character == '[' ? translate_set(translator) : translate_escape(translator)))
                return false;
        } else if (character == ')' && depth == 0) {
            add_literal(&translator->out, character);
        } else {
            text_add_char(&translator->out, character);
            if (character == '(')
                group_starts[depth++] = item_start;
            if (character == ')')
                item_start = group_starts[--depth];
        }
        if (!is_one_of(character, "(|^$"))
            translate_repeats(translator, item_start);
    }
    return true;
}

/* Only GNU's anchors are replaced, so that they stay what they were when `(?i)` is put before them. */
static void translate_perl(const char *at, struct text *out)
{
    while (*at) {
        const char *quote_end = string_after(at, "\\Q") ? strstr(at, "\\E") : at + 1 + (at[0] == '\\' && at[1]);
        const size_t length = quote_end ? (size_t)(quote_end - at) : strlen(at);
        if (at[0] == '\\' && is_one_of(at[1], "<>"))
            text_add(out, gnu_anchor(at[1]));
        else
            text_append(out, at, length);
        at += length;
    }
}

static void choice_free(struct pattern_choice *choice)
{
    pcre2_code_free(choice->code);
    pcre2_match_context_free(choice->limits);
    pcre2_match_data_free(choice->result);
    free(choice);
}
DEFINE_AUTO(struct pattern_choice *, choice_free)

static int add_choice(struct pattern *pattern, const char *expression, uint32_t options, struct text *why)
{
    AUTO(choice_free_pointer) struct pattern_choice *choice = calloc(1, sizeof(*choice));
    if (!choice)
        return -ENOMEM;
    int error;
    PCRE2_SIZE offset;
    choice->is_posix = !(options & PCRE2_UTF);
    choice->code = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, options, &error, &offset, NULL);
    if (!choice->code) {
        PCRE2_UCHAR reason[128] = {0};
        (void)pcre2_get_error_message(error, reason, sizeof(reason));
        text_add(why, (const char *)reason);
        return -EINVAL;
    }
    choice->limits = pcre2_match_context_create(NULL);
    choice->result = pcre2_match_data_create(1, NULL);
    if (!choice->limits || !choice->result || ARRAY_PUSH(&pattern->choices, choice) < 0)
        return -ENOMEM;
    (void)pcre2_set_match_limit(choice->limits, PATTERN_MATCH_LIMIT);
    (void)pcre2_set_heap_limit(choice->limits, MAX_BACKTRACKING_KIB);
    choice = NULL;
    return 0;
}

int pattern_add(struct pattern *pattern, const char *expression, struct text *why)
{
    struct translator translator = {.at = expression};
    const bool is_posix = translate_posix(&translator);
    AUTO_TEXT struct text translated = translator.out;
    if (!is_posix) {
        text_clear(&translated);
        translate_perl(expression, &translated);
    }
    text_printf(&pattern->source, "%s%s", pattern->source.length > 0 ? "|" : "", expression);
    return translated.failed ? -ENOMEM
                             : add_choice(pattern, text_string(&translated), is_posix ? 0 : UNICODE_OPTIONS, why);
}

int pattern_add_whole(struct pattern *pattern, const char *expression, struct text *why)
{
    return add_choice(pattern, expression, UNICODE_OPTIONS | PCRE2_ANCHORED | PCRE2_ENDANCHORED, why);
}

/* `^(\w+\.?)+$` has an answer in POSIX, but backtracking would not live to find it. So a POSIX expression goes to the
 * matcher that does not backtrack, and on only if that cannot run it, as for a back-reference. */
static int match_choice(const struct pattern_choice *choice, PCRE2_SPTR text)
{
    if (choice->is_posix) {
        int workspace[WORKSPACE_WORDS];
        const int result = pcre2_dfa_match(choice->code, text, PCRE2_ZERO_TERMINATED, 0, PCRE2_DFA_SHORTEST,
                                           choice->result, choice->limits, workspace, COUNT_OF(workspace));
        if (result >= PCRE2_ERROR_NOMATCH)
            return result;
    }
    return pcre2_match(choice->code, text, PCRE2_ZERO_TERMINATED, 0, 0, choice->result, choice->limits);
}

int pattern_match(const struct pattern *pattern, const char *text, struct text *why)
{
    ARRAY_FOREACH(choice, &pattern->choices) {
        const int result = match_choice(*choice, (PCRE2_SPTR)text);
        if (result != PCRE2_ERROR_NOMATCH)
            return result >= 0
                       ? 1
                       : EXPLAIN(why, -EINVAL,
                                 "takes too many steps on a name: avoid a repeat inside a repeat, such as (\\w+)+");
    }
    return 0;
}

void pattern_done(struct pattern *pattern)
{
    ARRAY_FOREACH(choice, &pattern->choices)
        choice_free(*choice);
    ARRAY_DONE(&pattern->choices);
    text_done(&pattern->source);
}
