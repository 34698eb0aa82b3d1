/* Inline trees, and the search for the method that some code came from. */
#include "tests/unit/support.h"

#include "symbolizer/inline_origin.h"

#define MAX_NODES 4
#define NO_IL DEBUG_INFO_UNMAPPED

struct nibbles {
    uint8_t bytes[256];
    size_t count;
};

static void put_nibble(struct nibbles *out, unsigned nibble)
{
    out->bytes[out->count / 2] |= (uint8_t)(nibble << out->count % 2 * 4);
    out->count++;
}

static void put_number(struct nibbles *out, uint32_t value)
{
    for (int shift = 30; shift > 0; shift -= 3)
        if (value >> shift)
            put_nibble(out, 8 | (value >> shift & 7));
    put_nibble(out, value & 7);
}

static void put_step(struct nibbles *out, uint32_t last, uint32_t value)
{
    const int32_t step = (int32_t)(value - last);
    put_number(out, 2 * (uint32_t)abs(step) + (step < 0));
}

static struct cursor finish(const struct nibbles *out)
{
    return cursor_over(out->bytes, (out->count + 1) / 2);
}

struct method {
    struct inline_node nodes[MAX_NODES];
    size_t node_count;
    struct inline_stretch statements[8], bounds[8];
    size_t statement_count, bound_count;
    struct il_step steps[MAX_NODES][6]; /* each list ends in a zeroed one */
    struct il_outline outlines[MAX_NODES];
    bool is_division;
};

static struct il_step call(uint32_t offset, const char *callee, enum il_effect effect)
{
    return (struct il_step){offset, il_name_of_raw(callee), .effect = effect};
}

static int parse(const struct method *method, struct inline_tree *tree)
{
    struct nibbles out = {0};
    put_number(&out, (uint32_t)method->node_count);
    put_number(&out, (uint32_t)method->statement_count);
    struct inline_node node = {.call_offset = DEBUG_INFO_PROLOGUE};
    for (size_t i = 0; i < method->node_count; node = method->nodes[i++]) {
        for (unsigned shift = 0; shift < 64; shift += 4)
            put_nibble(&out, method->nodes[i].method_desc >> shift & 15);
        put_step(&out, node.call_offset, method->nodes[i].call_offset);
        put_step(&out, node.first_child, method->nodes[i].first_child);
        put_step(&out, node.next_sibling, method->nodes[i].next_sibling);
    }
    struct inline_stretch last = {0, {0, DEBUG_INFO_PROLOGUE}};
    for (size_t i = 0; i < method->statement_count; last = method->statements[i++]) {
        put_number(&out, method->statements[i].start - last.start);
        put_step(&out, last.statement.node, method->statements[i].statement.node);
        put_step(&out, last.statement.il_offset, method->statements[i].statement.il_offset);
        put_number(&out, 0);
    }
    struct nibbles bounds = {0};
    put_number(&bounds, (uint32_t)method->bound_count);
    for (size_t i = 0; i < method->bound_count; i++) {
        put_number(&bounds, method->bounds[i].start - (i > 0 ? method->bounds[i - 1].start : 0));
        put_number(&bounds, method->bounds[i].statement.il_offset + 3);
        put_number(&bounds, 0);
    }
    return inline_tree_parse(finish(&out), finish(&bounds), DEBUG_INFO_IN_NIBBLES, tree);
}

static const struct il_outline *outline_of(void *context, uint32_t node)
{
    struct method *method = context;
    struct il_outline *outline = &method->outlines[node];
    outline->steps.items = method->steps[node];
    while (method->steps[node][outline->steps.count].effect != IL_NOTHING)
        outline->steps.count++;
    return outline;
}

/* The node for the code at an offset, which is a call if `callee` is set; -1 if it has no statement. */
static int origin(struct method *method, uint32_t offset, const char *callee)
{
    AUTO(inline_tree_done) struct inline_tree tree = {0};
    assert_int_equal(parse(method, &tree), 0);
    const struct inline_source source = {&tree, outline_of, method};
    const struct inline_stretch *stretch = inline_tree_find_stretch(&tree, offset);
    if (!stretch)
        return -1;
    if (!callee)
        return (int)inline_origin_of_work(&source, stretch->statement, method->is_division).node;
    return (int)inline_origin_of_call(&source, stretch->statement, il_name_of_raw(callee), !callee[0]).node;
}

/* x = First(); Second(); where the code at 4 is of the first statement, and that at 10 of Second's only one. */
static struct method two_inlined(void)
{
    return (struct method){
        .nodes = {{0x7f0000001000, NO_IL, .first_child = 2},
                  {0x7f0000002000, .call_offset = 1},
                  {0x7f0000003000, 8, .next_sibling = 1}},
        .node_count = 3,
        .statements = {{4, {0, 0}}, {10, {0, 7}}, {10, {2, 0}}},
        .statement_count = 3,
        .bounds = {{0, {0, DEBUG_INFO_PROLOGUE}}, {4, {0, 0}}, {10, {0, 7}}, {20, {0, DEBUG_INFO_EPILOGUE}}},
        .bound_count = 4,
        .steps = {{call(1, "A::First", IL_CALLS), {6, .effect = IL_KEEPS_RESULT}, call(8, "A::Second", IL_CALLS)},
                  {call(1, "A::Inner", IL_CALLS)},
                  {{2, .effect = IL_STORES}}},
    };
}

static void a_prologue_and_an_epilogue_are_of_no_inlined_method(void **state)
{
    struct method method = two_inlined();
    assert_int_equal(origin(&method, 3, NULL), -1);
    assert_int_equal(origin(&method, 10, NULL), 2);
    assert_int_equal(origin(&method, 19, NULL), 2);
    assert_int_equal(origin(&method, 20, NULL), -1);
}

static void what_is_returned_counts_for_its_method_if_nothing_else_can_have_done_it(void **state)
{
    struct method method = two_inlined();
    assert_int_equal(origin(&method, 4, NULL), 1);
    method.steps[0][1].effect = IL_COMPUTES;
    assert_int_equal(origin(&method, 4, NULL), 0);
    assert_int_equal(origin(&method, 4, "A::Inner"), 1);
    method.steps[0][1] = call(6, "A::Inner", IL_CALLS);
    assert_int_equal(origin(&method, 4, "A::Inner"), 0);
}

static void a_call_is_never_put_under_a_method_that_makes_none(void **state)
{
    struct method method = two_inlined();
    method.steps[0][3] = call(13, "A::Outer", IL_CALLS);
    assert_int_equal(origin(&method, 12, "A::Outer"), 0);
    assert_int_equal(origin(&method, 12, "A::Elsewhere"), 0);
    assert_int_equal(origin(&method, 12, ""), 0);
    method.steps[2][0] = call(2, "Action::Invoke", IL_DISPATCHES);
    assert_int_equal(origin(&method, 12, "A::Elsewhere"), 2);
    assert_int_equal(origin(&method, 12, "A::Outer"), 0);
}

static void a_guessed_target_may_still_be_called(void **state)
{
    struct method method = two_inlined();
    method.steps[0][0] = call(1, "A::Inner", IL_DISPATCHES);
    assert_int_equal(origin(&method, 4, "A::Inner"), 1);
    method.outlines[1].is_virtual = true;
    assert_int_equal(origin(&method, 4, "A::Inner"), 0);
}

static void a_method_of_the_same_name_in_another_type_bears_nothing_out(void **state)
{
    struct method method = two_inlined();
    method.steps[2][0] = call(2, "B::Inner", IL_CALLS);
    assert_int_equal(origin(&method, 12, "B::Inner"), 2);
    assert_int_equal(origin(&method, 12, "A::Inner"), 0);
}

static void a_division_counts_for_the_only_method_that_divides(void **state)
{
    struct method method = two_inlined();
    method.steps[0][1].effect = IL_COMPUTES;
    method.steps[1][0] = (struct il_step){1, .effect = IL_COMPUTES, .may_divide = true};
    assert_int_equal(origin(&method, 4, NULL), 0);
    method.is_division = true;
    assert_int_equal(origin(&method, 4, NULL), 1);
    method.steps[0][1].may_divide = true;
    assert_int_equal(origin(&method, 4, NULL), 0);
}

static void calls_are_placed_by_name_and_order(void **state)
{
    static const struct {
        const char *callees[3];
        uint32_t of_first, of_second;
    } cases[] = {{{"A::First", "A::Other", "A::Second"}, 10, 30},
                 {{"A::Second", "A::First", "A::Second"}, 20, 30},
                 {{"A::First", "A::First", "A::Second"}, INLINE_SOMEWHERE, 30},
                 {{"A::Second", "B::First", "A::First"}, 30, 10},
                 {{"A::Other", "A::Other", "A::Second"}, INLINE_SOMEWHERE, 30}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct method method = two_inlined();
        for (uint32_t step = 0; step < 3; step++)
            method.steps[0][step] = call(10 * (step + 1), cases[i].callees[step], IL_CALLS);
        method.outlines[1].name = il_name_of_raw("A::First");
        method.outlines[2].name = il_name_of_raw("A::Second");
        AUTO(inline_tree_done) struct inline_tree tree = {0};
        assert_int_equal(parse(&method, &tree), 0);
        inline_calls_place(&tree, outline_of, &method);
        assert_int_equal(inline_tree_call_of(&tree, 1).il_offset, cases[i].of_first);
        assert_int_equal(inline_tree_call_of(&tree, 2).il_offset, cases[i].of_second);
    }
}

static void what_is_no_tree_is_refused(void **state)
{
    struct method methods[] = {two_inlined(), two_inlined(), two_inlined(), two_inlined(), two_inlined()};
    methods[0].nodes[1].next_sibling = 2;
    methods[1].nodes[1].first_child = 1;
    methods[2].nodes[2].next_sibling = 0;
    methods[3].nodes[2].first_child = 3;
    methods[4].statements[1].statement.node = 3;
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        AUTO(inline_tree_done) struct inline_tree tree = {0};
        assert_int_equal(parse(&methods[i], &tree), -EBADMSG);
    }
}

static void a_name_has_one_key_however_it_is_written(void **state)
{
    assert_int_equal(il_name_key("MoveNext"), il_name_key("System.Collections.IEnumerator.MoveNext()[Optimized]"));
    assert_int_equal(il_name_key("Sort"), il_name_key("Sort[System.Int32](!!0[])"));
    assert_int_equal(il_name_key("Sort"), il_name_key("Sort<int32>(System.Span`1<!!0>)"));
    assert_int_equal(il_name_of_raw("Page`1::Get").type,
                     il_name_of_raw("instance !0 [Shop] Shop.Cart+Page`1[System.Int32[]]::Get()[Optimized]").type);
    assert_int_not_equal(il_name_key("<Main>g__A|0_0"), il_name_key("<Main>g__B|0_1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prologue_and_an_epilogue_are_of_no_inlined_method),
        cmocka_unit_test(what_is_returned_counts_for_its_method_if_nothing_else_can_have_done_it),
        cmocka_unit_test(a_call_is_never_put_under_a_method_that_makes_none),
        cmocka_unit_test(a_guessed_target_may_still_be_called),
        cmocka_unit_test(a_method_of_the_same_name_in_another_type_bears_nothing_out),
        cmocka_unit_test(a_division_counts_for_the_only_method_that_divides),
        cmocka_unit_test(calls_are_placed_by_name_and_order),
        cmocka_unit_test(what_is_no_tree_is_refused),
        cmocka_unit_test(a_name_has_one_key_however_it_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
