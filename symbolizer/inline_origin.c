#include "symbolizer/inline_origin.h"

#include "base/macros.h"

#define MAX_VISITS 200000 /* of steps and nodes, for one answer */

/* The places that the code can have come from, as the innermost one that leads to them all. */
struct suspects {
    struct inline_place place;
    bool has_any;
};

struct search {
    const struct inline_source *source;
    const struct inline_node *nodes;
    struct il_name callee;
    uint32_t indirect_key;
    unsigned visits;
    unsigned depth;    /* of the visit */
    bool is_in_merged; /* the visit is in an earlier statement than the one that the runtime names */
    unsigned own_weight, merged_weight;
    struct suspects work, merged_work, divisions, stores, helpers, calls, named, indirect;
};

static struct inline_place call_of(const struct search *search, uint32_t node)
{
    return inline_tree_call_of(search->source->tree, node);
}

/* Of two places in one method the later is kept, as what reaches a caller's statement is the end of a method. */
static void add_place(const struct search *search, struct suspects *suspects, struct inline_place place)
{
    struct inline_place other = suspects->has_any ? suspects->place : place;
    while (place.node != other.node) {
        if (place.node > other.node)
            place = call_of(search, place.node);
        else
            other = call_of(search, other.node);
    }
    *suspects = (struct suspects){{place.node, MAX(place.il_offset, other.il_offset)}, true};
}

static void add_all(const struct search *search, struct suspects *suspects, struct suspects more)
{
    if (more.has_any)
        add_place(search, suspects, more.place);
}

static void add_step(struct search *search, uint32_t node, const struct il_step *step)
{
    const struct inline_place place = {node, step->offset};
    if (step->effect > IL_KEEPS_RESULT)
        add_place(search, &search->work, place);
    if (step->effect > IL_KEEPS_RESULT && search->is_in_merged)
        add_place(search, &search->merged_work, place);
    *(search->is_in_merged ? &search->merged_weight : &search->own_weight) += step->weight;
    if (step->may_divide)
        add_place(search, &search->divisions, place);
    if (step->effect == IL_STORES)
        add_place(search, &search->stores, place);
    if (step->effect >= IL_USES_HELPER)
        add_place(search, &search->helpers, place);
    if (step->callee.method)
        add_place(search, &search->calls, place);
    if (il_step_names(step, search->callee, true))
        add_place(search, &search->named, place);
    if (step->callee.method == search->indirect_key)
        add_place(search, &search->indirect, place);
}

static const struct il_outline *outline_of(const struct search *search, uint32_t node)
{
    return search->source->outline_of(search->source->context, node);
}

/* Where the JIT has only guessed the target, it tests the guess, and keeps the call for when that fails. */
static bool may_remain(const struct search *search, const struct il_step *call, uint32_t child)
{
    const struct il_outline *inlined = outline_of(search, child);
    return call->effect == IL_DISPATCHES &&
           (!inlined || inlined->is_virtual || call->callee.method == search->indirect_key);
}

/* The JIT merges a statement that only sets a variable into the next one, if that alone uses it. Gives where the IL
 * starts that may have gone into the span so. */
static uint32_t find_merged_start(struct search *search, const struct il_outline *outline, struct inline_span span)
{
    const struct il_step *last = NULL;
    uint32_t start = span.earlier == DEBUG_INFO_UNMAPPED ? 0 : span.start;
    ARRAY_FOREACH(step, &outline->steps) {
        if (step->offset >= span.start || ++search->visits > MAX_VISITS)
            break;
        const bool has_ended =
            last && last->offset >= span.earlier && last->effect != IL_COMPUTES && step->effect != IL_KEEPS_RESULT;
        if (has_ended)
            start = MIN(start, step->offset);
        last = step;
    }
    return last && last->effect <= IL_ASSIGNS ? start : span.start;
}

/* Adds the steps in the span around a place, or with `is_whole` all of its node; and the same for the methods that are
 * inlined there. Of those, only the last span can have code in their caller's. */
static void visit(struct search *search, struct inline_place place, bool is_whole) /* NOLINT(misc-no-recursion) */
{
    const struct il_outline *outline = outline_of(search, place.node);
    if (!outline) {
        add_step(search, place.node,
                 &(struct il_step){
                     place.il_offset, {search->indirect_key, 0}, IL_CALLS, .may_divide = true, .weight = IL_HEAVY});
        return;
    }
    is_whole |= place.il_offset == INLINE_SOMEWHERE;
    const struct inline_span span = inline_tree_find_span(search->source->tree, place);
    const uint32_t start = is_whole ? 0 : find_merged_start(search, outline, span);
    ARRAY_FOREACH(step, &outline->steps) {
        if ((!is_whole && step->offset >= span.end) || ++search->visits > MAX_VISITS)
            break;
        if (step->offset < start)
            continue;
        if (search->depth == 0)
            search->is_in_merged = step->offset < span.start;
        bool is_inlined = false;
        bool remains = false;
        for (uint32_t child = step->callee.method ? search->nodes[place.node].first_child : 0;
             child && ++search->visits <= MAX_VISITS; child = search->nodes[child].next_sibling) {
            const struct inline_node *node = &search->nodes[child];
            const bool is_sure = node->call_offset == node->last_call_offset;
            if (step->offset < node->call_offset || step->offset > node->last_call_offset ||
                (!is_sure && !inline_calls_fit(step, outline_of(search, child))))
                continue;
            is_inlined |= is_sure;
            remains |= may_remain(search, step, child);
            search->depth++;
            visit(search, (struct inline_place){child, DEBUG_INFO_UNMAPPED}, is_whole);
            search->depth--;
        }
        if (!is_inlined || remains)
            add_step(search, place.node, step);
        else if (step->effect == IL_CREATES)
            add_step(search, place.node, &(struct il_step){step->offset, .effect = IL_USES_HELPER, .weight = IL_HEAVY});
    }
}

static struct search search_at(const struct inline_source *source, struct inline_place place, struct il_name callee)
{
    struct search search = {source, source->tree->nodes.items, callee, .indirect_key = il_indirect_key()};
    visit(&search, place, false);
    return search;
}

static void search_again(struct search *search, struct inline_place place, bool is_whole)
{
    *search =
        (struct search){search->source, search->nodes, search->callee, search->indirect_key, .visits = search->visits};
    visit(search, place, is_whole);
}

/* In the statement's own method, or one around it, the runtime's line is the better one. A search that was given up
 * confirms no inlined method at all. */
static struct inline_place conclude(const struct search *search, struct inline_place statement, struct suspects found)
{
    const uint32_t node = search->visits > MAX_VISITS ? 0 : found.place.node;
    while (statement.node > node)
        statement = call_of(search, statement.node);
    return statement.node == node ? statement : found.place;
}

struct inline_place inline_origin_of_work(const struct inline_source *source, struct inline_place statement,
                                          bool is_division)
{
    struct search search = search_at(source, statement, (struct il_name){0});
    if (is_division && search.divisions.has_any && search.visits <= MAX_VISITS)
        return search.divisions.place;
    if (search.own_weight < IL_HEAVY && search.merged_weight >= IL_HEAVY * MAX(search.own_weight, 1) &&
        search.visits <= MAX_VISITS)
        return search.merged_work.place; /* the statement itself is only a few quick instructions beside it */
    if (!search.work.has_any)
        add_place(&search, &search.work, statement);
    return conclude(&search, statement, search.work);
}

/* The calls that name the callee, in the nearest statement around this one that has any. If none has, the search ends
 * with the whole method in it. */
static void search_outwards(struct search *search, struct inline_place statement)
{
    while (statement.node > 0 && !search->named.has_any) {
        statement = call_of(search, statement.node);
        search_again(search, statement, false);
    }
    if (!search->named.has_any)
        search_again(search, statement, true);
}

struct inline_place inline_origin_of_call(const struct inline_source *source, struct inline_place statement,
                                          struct il_name callee, bool may_be_helper)
{
    struct search search = search_at(source, statement, callee);
    if (search.named.has_any && search.visits <= MAX_VISITS) {
        add_all(&search, &search.named, search.indirect);
        return search.named.place;
    }

    /* The callee is a helper, or was reached through a delegate or a tail call. Or the statement is the wrong one. */
    const struct suspects *possible = may_be_helper ? &search.helpers : &search.calls;
    struct suspects found = *possible;
    if (found.has_any && !callee.method)
        add_all(&search, &found, search.stores);
    if (callee.method) {
        search_outwards(&search, statement);
        if (search.named.has_any && !found.has_any && search.visits <= MAX_VISITS)
            return search.named.place;
        add_all(&search, &found, search.named);
        if (!search.named.has_any && (search.indirect.has_any || !may_be_helper)) /* nothing bears the statement out */
            add_all(&search, &found, search.indirect.has_any ? search.indirect : search.calls);
    }
    for (struct inline_place around = statement; !found.has_any;) {
        around = around.node > 0 ? call_of(&search, around.node) : around;
        search_again(&search, around, false);
        found = (struct suspects){around, possible->has_any || around.node == 0};
    }
    return conclude(&search, statement, found);
}
