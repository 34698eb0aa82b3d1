#include "userspace/stacks/splice.h"

#include "symbolizer/names/display_name.h"

#define REQUEST_LOOP "Microsoft.AspNetCore.Server.Kestrel.Core.Internal.Http.HttpProtocol.ProcessRequests"
#define FRAME_UNKNOWN_CALLER "[unknown awaiter]"
#define FRAMES_WITH_MACHINE 4 /* a machine that is not in a box yet lies in the frame that has started it */
#define NO_FRAME SIZE_MAX

enum role {
    ROLE_OTHER = 1,
    ROLE_STUB,
    ROLE_INLINED,    /* it is part of the frame after it, which alone tells what has been resumed */
    ROLE_RESUMER,    /* it calls a suspended machine, or leads to what does */
    ROLE_MACHINE,    /* the MoveNext of a state machine */
    ROLE_RUNNER,     /* of a task's delegate */
    ROLE_DISPATCHER, /* of runtime-async methods */
};

union traits {
    struct {
        uint8_t role;
        bool is_request_loop;
        uint32_t name_hash;
    };
    uint64_t number;
};

static enum role find_role(const struct frame_name *name)
{
    static const char *const resumers[] = {"ExecutionContext.Run", "Tasks.AwaitTaskContinuation.",
                                           "Tasks.Task.RunContinuations", "ThreadPoolWorkQueue."};
    const char *threading = string_after(text_string(&name->display), "System.Threading.");
    const char *compiler = string_after(text_string(&name->display), "System.Runtime.CompilerServices.");
    if (name->kind == FRAME_STUB)
        return ROLE_STUB;
    if (frame_raw_name_is_inlined(text_string(&name->raw)))
        return ROLE_INLINED;
    if (compiler && string_ends_with(compiler, "DispatchContinuations"))
        return ROLE_DISPATCHER;
    if (compiler && strstr(compiler, "StateMachineBox"))
        return ROLE_RESUMER;
    if (threading && strcmp(threading, "Tasks.Task.ExecuteWithThreadLocal") == 0)
        return ROLE_RUNNER;
    for (size_t i = 0; threading && i < COUNT_OF(resumers); i++)
        if (string_after(threading, resumers[i]))
            return ROLE_RESUMER;
    return !compiler && strstr(text_string(&name->raw), "::MoveNext(") ? ROLE_MACHINE : ROLE_OTHER;
}

static union traits traits_of(struct splicer *splicer, const struct frame *frame)
{
    union traits traits = {.number = hash_map_number(&splicer->traits_by_frame, (uintptr_t)frame)};
    if (traits.number)
        return traits;
    AUTO(frame_name_done) struct frame_name name = {0};
    frame_describe(frame, &name);
    traits.role = (uint8_t)find_role(&name);
    traits.is_request_loop = traits.role != ROLE_INLINED && strcmp(text_string(&name.display), REQUEST_LOOP) == 0;
    traits.name_hash = (uint32_t)hash_bytes(name.display.bytes, name.display.length, 0);
    (void)hash_map_set_number(&splicer->traits_by_frame, (uintptr_t)frame, traits.number);
    return traits;
}

static void describe_machine(const struct frame *frame, struct frame_name *name)
{
    const char *text = frame->owner;
    const char *type = strchrnul(text, '\n');
    AUTO_TEXT struct text assembly = {0};
    text_append(&assembly, text, (size_t)(type - text));
    display_name_set_method(name, text_string(&assembly), type + (*type != '\0'), "MoveNext");
    text_add(&name->raw, "()");
}

static void describe_awaiting(const struct frame *frame, struct frame_name *name)
{
    const struct frame *method = frame->owner;
    method->describe(method, name);
    name->is_awaiting = true;
}

static void describe_marker(const struct frame *frame, struct frame_name *name)
{
    name->kind = FRAME_MARKER;
    text_add(&name->display, frame->owner);
}

static struct frame *marker(struct splicer *splicer, const char *text)
{
    return frame_set_get(&splicer->markers, describe_marker, (void *)text, (uintptr_t)text);
}

static struct frame *frame_of_link(struct splicer *splicer, struct process_model *model, uint64_t time,
                                   const struct chain_link *link)
{
    return link->machine ? frame_set_get_text(&splicer->machine_frames, describe_machine, link->machine)
                         : process_walk_resume_point(model, time, link->address);
}

/* A chain as frames, innermost first, with room for the two markers. */
struct callers {
    struct frame *frames[CHAIN_MAX_LINKS + 2];
    size_t count;
    bool is_of_request;
};

/* Appends the links from `first` on, up to the request's loop. `callee` is the machine before those, or NULL. */
static void list_callers(struct splicer *splicer, struct process_model *model, const struct sample *sample,
                         size_t first, const struct frame *callee, struct callers *callers)
{
    const struct sample_chain *chain = sample->chain;
    bool is_cut = chain->is_cut;
    for (size_t i = first; i < MIN(chain->link_count, CHAIN_MAX_LINKS) && !callers->is_of_request; i++) {
        const struct chain_link *link = &chain->links[i];
        struct frame *frame = frame_of_link(splicer, model, sample->time, link);
        if (!frame) {
            is_cut = true;
            break;
        }
        /* Runtime async awaits a state machine through a variant of that same method. */
        const union traits traits = traits_of(splicer, frame);
        if (link->machine || !callee || traits.name_hash != traits_of(splicer, callee).name_hash)
            callers->frames[callers->count++] = frame;
        callee = link->machine ? frame : NULL;
        callers->is_of_request = traits.is_request_loop;
    }
    if (is_cut && !callers->is_of_request) {
        callers->frames[callers->count++] = marker(splicer, FRAME_UNKNOWN_CALLER);
        callers->is_of_request = chain->link_count == CHAIN_MAX_LINKS; /* the chase has gone on without names */
    }
}

/* The last thing that a thread has resumed. The numbers are indexes of the walk's frames. */
struct resumption {
    enum role role;
    size_t resumer;      /* the awaiting callers go before this; NO_FRAME if nothing was resumed */
    size_t method;       /* the machine; else the resumer itself */
    size_t request_loop; /* the innermost below the resumer, or NO_FRAME */
};

static struct resumption find_resumption(struct splicer *splicer, const struct walk *walk)
{
    struct resumption found = {ROLE_OTHER, NO_FRAME, NO_FRAME, NO_FRAME};
    size_t machine = NO_FRAME;
    size_t first_inlined = 0; /* into the frame that comes next */
    for (size_t i = 0; i < walk->frames.count; i++) {
        const union traits traits = traits_of(splicer, walk->frames.items[i]);
        if (traits.role == ROLE_INLINED)
            continue;
        if (traits.role == ROLE_RESUMER && machine != NO_FRAME)
            return (struct resumption){ROLE_MACHINE, machine + 1, machine, found.request_loop};
        if (traits.role == ROLE_RUNNER || traits.role == ROLE_DISPATCHER)
            return (struct resumption){traits.role, first_inlined, i, found.request_loop};
        first_inlined = i + 1;
        if (traits.role != ROLE_STUB)
            machine = traits.role == ROLE_MACHINE ? i : NO_FRAME;
        if (traits.is_request_loop && found.request_loop == NO_FRAME)
            found.request_loop = i;
    }
    return found;
}

static uint64_t bottom_of(const struct walk *walk, size_t frame)
{
    return frame < walk->bottoms.count ? walk->bottoms.items[frame] : UINT64_MAX;
}

/* Whether one of the frames from `first` up to `end` has that word. */
static bool frames_hold(const struct sample *sample, const struct walk *walk, size_t first, size_t end, uint64_t word)
{
    const struct sample_record *record = sample->record;
    struct cursor words = cursor_over(sample->stack_bytes + record->signal_stack_size, record->stack_size);
    cursor_skip(&words, bottom_of(walk, first) - record->stack_start);
    words = cursor_split(&words, MIN(words.left, bottom_of(walk, end) - bottom_of(walk, first)));
    while (words.left >= sizeof(word))
        if (cursor_u64(&words) == word)
            return true;
    return false;
}

/* The root must be of the right kind, and the frame that runs it must have its word. Lower frames have old words too,
 * which may have led the chase to the same method in another request. */
static bool fits(struct splicer *splicer, const struct sample *sample, const struct walk *walk,
                 const struct resumption *resumption)
{
    const struct sample_chain *chain = sample->chain;
    const size_t frame = resumption->method;
    if (resumption->role == ROLE_DISPATCHER)
        return chain->root == ROOT_DISPATCHER && chain->root_word >= bottom_of(walk, frame) &&
               chain->root_word < bottom_of(walk, frame + 1);
    if (!frames_hold(sample, walk, frame, frame + 1, chain->root_word))
        return false;
    if (resumption->role == ROLE_RUNNER)
        return chain->root == ROOT_TASK;
    const bool has_box = chain->root == ROOT_BOX && chain->link_count > 0 && chain->links[0].machine;
    const struct frame *machine = has_box ? frame_of_link(splicer, NULL, 0, &chain->links[0]) : NULL;
    return machine && traits_of(splicer, machine).name_hash == traits_of(splicer, walk->frames.items[frame]).name_hash;
}

static bool has_resumed_request_loop(struct splicer *splicer, const struct walk *walk,
                                     const struct resumption *resumption)
{
    for (size_t i = resumption->request_loop + 1; i < resumption->resumer; i++) {
        const enum role role = traits_of(splicer, walk->frames.items[i]).role;
        if (role != ROLE_STUB && role != ROLE_INLINED)
            return false;
    }
    return true;
}

/* The index behind `count` frames from `first` on. Inlined ones take no room on the stack, and do not count. */
static size_t pass_frames(struct splicer *splicer, const struct walk *walk, size_t first, size_t count)
{
    for (; count > 0 && first < walk->frames.count; first++)
        count -= traits_of(splicer, walk->frames.items[first]).role != ROLE_INLINED;
    return first;
}

/* The loop's frame has its own connection. So the one that was found is that if the scan has passed the whole frame,
 * and has met no other as far out. Otherwise it may be an old word. */
static bool has_connection_of_loop(struct splicer *splicer, const struct sample *sample, const struct walk *walk,
                                   size_t loop)
{
    const struct sample_chain *chain = sample->chain;
    return chain->scanned_to >= bottom_of(walk, loop + 1) && chain->rival_slot < bottom_of(walk, loop) &&
           frames_hold(sample, walk, loop, pass_frames(splicer, walk, loop, FRAMES_WITH_MACHINE),
                       chain->stack_connection);
}

static const char *find_endpoint(struct splicer *splicer, const struct sample *sample, const struct walk *walk,
                                 const struct resumption *resumption, bool has_chain, bool is_of_request)
{
    const char *const *endpoints = sample->chain->endpoints;
    if (resumption->request_loop == NO_FRAME)
        return endpoints[is_of_request ? ROUTE_BY_CHAIN : ROUTE_BY_ACTIVITY];
    if (has_chain && endpoints[ROUTE_BY_CHAIN] && has_resumed_request_loop(splicer, walk, resumption))
        return endpoints[ROUTE_BY_CHAIN];
    if (endpoints[ROUTE_BY_STACK] && has_connection_of_loop(splicer, sample, walk, resumption->request_loop))
        return endpoints[ROUTE_BY_STACK];
    return endpoints[ROUTE_BY_ACTIVITY];
}

static int insert_awaiting(struct splicer *splicer, struct walk *walk, size_t place, const struct callers *callers)
{
    if (ARRAY_RESERVE(&walk->frames, walk->frames.count + callers->count) < 0)
        return -ENOMEM;
    struct frame **inserted = walk->frames.items + place;
    memmove((void *)(inserted + callers->count), (void *)inserted, (walk->frames.count - place) * sizeof(void *));
    walk->frames.count += callers->count;
    for (size_t i = 0; i < callers->count; i++) {
        struct frame *method = callers->frames[i];
        inserted[i] =
            method ? frame_set_get(&splicer->awaiting_frames, describe_awaiting, method, (uintptr_t)method) : NULL;
        if (!inserted[i])
            return -ENOMEM;
    }
    return 0;
}

int splice_into_walk(struct splicer *splicer, struct process_model *model, const struct sample *sample,
                     struct walk *walk, struct splice *ret_splice)
{
    const struct sample_chain *chain = sample->chain;
    const struct resumption resumption = find_resumption(splicer, walk);
    const bool was_resumed = resumption.resumer != NO_FRAME;
    const bool has_chain = was_resumed && fits(splicer, sample, walk, &resumption);
    struct callers callers;
    callers.frames[0] = marker(splicer, FRAME_RESUMED);
    callers.count = 1;
    callers.is_of_request = false;
    const bool is_machine = resumption.role == ROLE_MACHINE;
    if (has_chain)
        list_callers(splicer, model, sample, is_machine, is_machine ? walk->frames.items[resumption.method] : NULL,
                     &callers);
    else
        callers.frames[callers.count++] = marker(splicer, FRAME_UNKNOWN_CALLER);

    *ret_splice = (struct splice){
        {find_endpoint(splicer, sample, walk, &resumption, has_chain, callers.is_of_request), chain->trace,
         chain->span},
        has_chain,
        was_resumed ? walk->frames.items[resumption.method] : NULL,
    };
    return was_resumed ? insert_awaiting(splicer, walk, resumption.resumer, &callers) : 0;
}

int splice_pending(struct splicer *splicer, struct process_model *model, const struct sample *sample, struct walk *walk,
                   struct splice *ret_splice)
{
    const struct sample_chain *chain = sample->chain;
    struct callers callers = {0};
    list_callers(splicer, model, sample, 0, NULL, &callers);
    *ret_splice = (struct splice){.has_chain = true};
    if (callers.is_of_request)
        ret_splice->request = (struct sample_request){chain->endpoints[ROUTE_BY_CHAIN], chain->trace, chain->span};
    walk->frames.count = 0;
    for (size_t i = 0; i < callers.count; i++)
        if (!callers.frames[i] || ARRAY_PUSH(&walk->frames, callers.frames[i]) < 0)
            return -ENOMEM;
    return 0;
}

void splicer_done(struct splicer *splicer)
{
    hash_map_done(&splicer->traits_by_frame);
    frame_set_done(&splicer->machine_frames);
    frame_set_done(&splicer->awaiting_frames);
    frame_set_done(&splicer->markers);
}
