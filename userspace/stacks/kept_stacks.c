#include "userspace/stacks/kept_stacks.h"

static uint64_t key_of(const struct process_model *model, uint32_t number)
{
    return hash_mix((uintptr_t)model) + number;
}

static const char *keep_string(struct text *text, const char *string)
{
    text_clear(text);
    text_add(text, string ? string : "");
    return string ? text->bytes : NULL;
}

/* `to` keeps its own arrays, which are left empty. */
static void copy_all_but_frames(struct stack *to, const struct stack *from)
{
    const struct walk own = to->user;
    *to = *from;
    to->user.frames = own.frames;
    to->user.bottoms = own.bottoms;
    to->user.frames.count = 0;
}

static int append(struct stack *to, struct frame *const *frames, size_t count)
{
    if (ARRAY_RESERVE(&to->user.frames, to->user.frames.count + count) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        to->user.frames.items[to->user.frames.count++] = frames[i];
    return 0;
}

static void keep(struct kept_stacks *kept, uint64_t key, const struct sample *sample, const struct stack *stack)
{
    struct kept_stack *slot = hash_map_pointer(&kept->by_key, key);
    if (!slot) {
        slot = kept->by_key.count < KEPT_STACKS_MAX ? calloc(1, sizeof(*slot)) : NULL;
        if (!slot || hash_map_set_pointer(&kept->by_key, key, slot) < 0) {
            free(slot);
            return;
        }
    }
    copy_all_but_frames(&slot->stack, stack);
    slot->time = append(&slot->stack, stack->user.frames.items, stack->user.frames.count) == 0 ? sample->time : 0;
    slot->stack.request = (struct sample_request){keep_string(&slot->endpoint, stack->request.endpoint),
                                                  keep_string(&slot->trace, stack->request.trace),
                                                  keep_string(&slot->span, stack->request.span)};
    (void)keep_string(&slot->thread_name, sample->thread_name);
}

static void describe_text(const struct frame *frame, struct frame_name *name)
{
    name->kind = FRAME_MARKER;
    text_add(&name->display, frame->owner);
}

static void describe_cut(const struct frame *frame, struct frame_name *name)
{
    name->kind = FRAME_MARKER;
    text_printf(&name->display, "[cut] %s", walk_cut_reason((enum walk_cut)frame->key));
}

static int append_marker(struct stack *to, struct frame *marker, const char *text)
{
    marker->describe = describe_text;
    marker->owner = (void *)text;
    return append(to, &marker, 1);
}

static int append_holder(struct kept_stacks *kept, const struct stack *holder)
{
    struct stack *joined = &kept->joined;
    struct frame *cut = &kept->cuts[holder->user.cut];
    cut->describe = describe_cut;
    cut->key = holder->user.cut;
    joined->leaf = holder->leaf;
    joined->kernel_depth = holder->kernel_depth;
    memcpy(joined->kernel, holder->kernel, sizeof(joined->kernel));
    joined->user.is_inexact |= holder->user.is_inexact || holder->user.cut;
    const int result = append(joined, holder->user.frames.items, holder->user.frames.count);
    return result < 0 ? result : append(joined, &cut, holder->user.cut != CUT_NONE);
}

/* The request and the cut are the waiter's. Its kernel frames would say the same in every sample, and are left out. */
static const struct stack *join(struct kept_stacks *kept, const struct stack *waiter, const struct stack *holder)
{
    struct stack *joined = &kept->joined;
    copy_all_but_frames(joined, waiter);
    joined->leaf = NULL;
    joined->kernel_depth = 0;
    if ((holder ? append_holder(kept, holder) : append_marker(joined, &kept->unknown, "[unknown]")) < 0 ||
        append_marker(joined, &kept->held_by, FRAME_HELD_BY) < 0 ||
        append(joined, waiter->user.frames.items, waiter->user.frames.count) < 0)
        return NULL;
    return joined;
}

static const struct stack *find_stack(const struct kept_stacks *kept, const struct process_model *model,
                                      uint32_t number)
{
    const struct kept_stack *found = number ? hash_map_pointer(&kept->by_key, key_of(model, number)) : NULL;
    return found && found->time ? &found->stack : NULL;
}

const struct stack *kept_stacks_take(struct kept_stacks *kept, const struct process_model *model,
                                     const struct sample *sample, const struct stack *unwound)
{
    if (sample->form == SAMPLE_COPIED && sample->kept_as && model && unwound)
        keep(kept, key_of(model, sample->kept_as), sample, unwound);
    if (sample->form != SAMPLE_JOINED)
        return unwound;
    const struct stack *waiter = find_stack(kept, model, sample->waiter);
    return waiter ? join(kept, waiter, find_stack(kept, model, sample->holder)) : NULL;
}

const struct kept_stack *kept_stacks_find(const struct kept_stacks *kept, const struct process_model *model,
                                          uint32_t number, uint64_t time)
{
    const struct kept_stack *found = hash_map_pointer(&kept->by_key, key_of(model, number));
    return found && time && found->time == time ? found : NULL;
}

void kept_stacks_done(struct kept_stacks *kept)
{
    HASH_MAP_FOREACH(slot, &kept->by_key) {
        struct kept_stack *one = slot->pointer;
        ARRAY_DONE(&one->stack.user.frames);
        text_done(&one->thread_name);
        text_done(&one->endpoint);
        text_done(&one->trace);
        text_done(&one->span);
        free(one);
    }
    hash_map_done(&kept->by_key);
    hash_map_done(&kept->lock_entry_by_frames);
    ARRAY_DONE(&kept->joined.user.frames);
}
