#include "userspace/awaits/link_types.h"

#include <stddef.h>

#include "symbolizer/assembly/signature.h"

#define MAX_BINDINGS 4
#define MAX_ANCESTORS 16
#define MAX_CACHED 262144
#define MAX_NAME_BYTES (4 * KIB)
#define MAX_LOCALS_IN_FIELDS 8
#define BYTES_AROUND_TYPE 128 /* in the tables here, and in the kernel's */

#define THREADING "System.Threading."
#define TASKS "System.Threading.Tasks."
#define COMPILER "System.Runtime.CompilerServices."
#define KESTREL_CONNECTION "Microsoft.AspNetCore.Server.Kestrel.Core.Internal.Http.HttpProtocol"
#define PROPERTY(name) "<" name ">k__BackingField"

/* What a type adds to the knowledge of its process. */
struct description {
    struct known_link link;
    struct chased_process *process;
    struct text machine;
};

/* A field, and the member that gets its offset. */
struct binding {
    const char *field;
    bool is_of_process;
    size_t member;
};

// clang-format off
#define OF_TYPE(field, member) {field, false, offsetof(struct link_type, member)}
#define OF_PROCESS(field, member) {field, true, offsetof(struct chased_process, member)}
// clang-format on

typedef bool describe_fn(const struct type_reader *reader, const struct managed_type *type, struct description *out);

static describe_fn describe_box, describe_pooled_box, describe_list, describe_locals, describe_locals_array,
    describe_thread, describe_string, describe_dispatcher, describe_feature;

static const struct role {
    const char *name;
    enum link_kind kind;
    bool is_inherited;
    struct binding bindings[MAX_BINDINGS];
    describe_fn *describe;
} roles[] = {
    {"", LINK_NONE, .is_inherited = false},
    {TASKS "Task", LINK_TASK, true,
     .bindings = {OF_PROCESS("m_continuationObject", task_next), OF_PROCESS("m_stateFlags", task_flags)}},
    {COMPILER "AsyncTaskMethodBuilder`1+AsyncStateMachineBox`1", LINK_BOX, true,
     .bindings = {OF_TYPE("StateMachine", box.machine)}, describe_box},
    {COMPILER "PoolingAsyncValueTaskMethodBuilder`1+StateMachineBox`1", LINK_BOX,
     .bindings = {OF_TYPE("StateMachine", box.machine), OF_TYPE("_valueTaskSource", next)}, describe_pooled_box},
    {TASKS "Sources.ManualResetValueTaskSourceCore`1", .bindings = {OF_PROCESS("_continuationState", source_state)}},
    {"System.Action", LINK_STEP, .bindings = {OF_TYPE("_target", next), OF_PROCESS("_target", delegate_target)}},
    {COMPILER "AsyncMethodBuilderCore+ContinuationWrapper", LINK_STEP, .bindings = {OF_TYPE("_continuation", next)}},
    {TASKS "AwaitTaskContinuation", LINK_STEP, true, .bindings = {OF_TYPE("m_action", next)}},
    {TASKS "ContinueWithTaskContinuation", LINK_CALLBACK, .bindings = {OF_TYPE("m_task", next)}},
    {"System.Collections.Generic.List`1", LINK_LIST,
     .bindings = {OF_TYPE("_items", next), OF_TYPE("_size", list.count)}, describe_list},

    {COMPILER "AsyncHelpers+RuntimeAsyncTask`1", LINK_ASYNC_TASK,
     .bindings = {OF_TYPE("m_stateObject", async_task.continuations), OF_TYPE("m_action", async_task.action)}},
    {COMPILER "RuntimeAsyncTaskContinuation", LINK_STEP, .bindings = {OF_TYPE("RuntimeAsyncTask", next)}},
    {COMPILER "AsyncStateMachineDispatcher", LINK_STEP, .bindings = {OF_TYPE("_inner", next)}},
    {COMPILER "Continuation",
     .bindings = {OF_PROCESS("Next", continuation_next), OF_PROCESS("ResumeInfo", continuation_info)}},
    {COMPILER "AsyncDispatcherInfo",
     .bindings = {OF_PROCESS("NextContinuation", dispatcher_continuation), OF_PROCESS("CurrentTask", dispatcher_task)},
     describe_dispatcher},

    {"System.String", .describe = describe_string},
    {THREADING "Thread",
     .bindings = {OF_PROCESS("_DONT_USE_InternalThread", thread_native),
                  OF_PROCESS("_executionContext", thread_context)},
     describe_thread},
    {THREADING "ExecutionContext", .bindings = {OF_PROCESS("m_localValues", context_locals)}},
    {THREADING "AsyncLocalValueMap+OneElementAsyncLocalValueMap", LINK_LOCALS, .describe = describe_locals},
    {THREADING "AsyncLocalValueMap+TwoElementAsyncLocalValueMap", LINK_LOCALS, .describe = describe_locals},
    {THREADING "AsyncLocalValueMap+ThreeElementAsyncLocalValueMap", LINK_LOCALS, .describe = describe_locals},
    {THREADING "AsyncLocalValueMap+FourElementAsyncLocalValueMap", LINK_LOCALS, .describe = describe_locals},
    {THREADING "AsyncLocalValueMap+MultiElementAsyncLocalValueMap", LINK_LOCALS_ARRAY,
     .bindings = {OF_TYPE("_keyValues", next)}, describe_locals_array},
    {"System.Diagnostics.Activity", LINK_ACTIVITY,
     .bindings = {OF_TYPE(PROPERTY("Parent"), next), OF_TYPE("_traceId", activity.trace),
                  OF_TYPE("_spanId", activity.span)}},

    {KESTREL_CONNECTION, LINK_CONNECTION, true,
     .bindings = {OF_TYPE("_endpoint", next), OF_TYPE(PROPERTY("Method"), connection.method),
                  OF_PROCESS("_currentIEndpointFeature", connection_self),
                  OF_PROCESS("_currentIHttpActivityFeature", connection_feature)}},
    {"Microsoft.AspNetCore.Routing.RouteEndpoint", LINK_ENDPOINT,
     .bindings = {OF_TYPE(PROPERTY("RoutePattern"), next), OF_TYPE(PROPERTY("DisplayName"), endpoint.name)}},
    {"Microsoft.AspNetCore.Routing.Patterns.RoutePattern", .bindings = {OF_PROCESS(PROPERTY("RawText"), pattern_text)}},
    {"Microsoft.AspNetCore.Hosting.HttpActivityFeature",
     .bindings = {OF_PROCESS(PROPERTY("Activity"), feature_activity)}, describe_feature},
};

/* Those that define the types above. */
static const char *const wanted_assemblies[] = {
    "System.Private.CoreLib",       "System.Diagnostics.DiagnosticSource", "Microsoft.AspNetCore.Server.Kestrel.Core",
    "Microsoft.AspNetCore.Routing", "Microsoft.AspNetCore.Hosting",
};

/* The fields that the C# and Visual Basic compilers give a state machine. */
struct machine_fields {
    struct known_link *link;
    bool has_state, has_builder, has_this;
};

static bool take_machine_field(void *context, const struct type_field *field)
{
    struct machine_fields *fields = context;
    struct known_link *link = fields->link;
    const uint16_t offset = (uint16_t)field->offset;
    const char *name = field->offset == offset ? field->name : "";
    if (strcmp(name, "<>1__state") == 0 || strcmp(name, "$State") == 0) {
        link->type.box.state = offset;
        fields->has_state = true;
    } else if (strcmp(name, "<>t__builder") == 0 || strcmp(name, "$Builder") == 0) {
        link->type.box.builder = offset;
        fields->has_builder = true;
    } else if (strcmp(name, "<>4__this") == 0) {
        link->type.box.connection = offset;
        fields->has_this = true;
    } else if (strcmp(name, "<>v__promiseOfValueOrEnd") == 0) {
        link->type.next = offset;
        link->type.flags |= BOX_IS_ITERATOR;
    } else if (string_after(name, "<>u__") || string_after(name, "$A")) {
        AUTO_TEXT struct text type = {0};
        struct cursor signature = field->signature;
        signature_read_type((struct signature_scope){.metadata = field->metadata}, &signature, &type);
        if (string_ends_with(text_string(&type), "+YieldAwaiter"))
            link->may_yield = true;
        else if (link->awaiter_count < LINK_TYPES_MAX_AWAITERS && offset % sizeof(uint64_t) == 0)
            link->awaiters[link->awaiter_count++] = offset;
    }
    return true;
}

static bool describe_box(const struct type_reader *reader, const struct managed_type *type, struct description *out)
{
    struct link_type *box = &out->link.type;
    struct managed_type machine;
    AUTO_TEXT struct text name = {0};
    if (!type_read(reader, type_last_argument(reader, type), &machine) ||
        !type_add_name(reader, &machine, &name, &out->machine) || name.length + out->machine.length > MAX_NAME_BYTES)
        return false;
    text_printf(&out->machine, "\n%s", name.bytes);
    struct machine_fields fields = {.link = &out->link};
    if (!type_visit_fields(reader, &machine, take_machine_field, &fields))
        return false;
    box->flags |=
        (machine.is_value ? 0 : BOX_HOLDS_POINTER) | (fields.has_state && fields.has_builder ? BOX_HAS_STATE : 0);
    if (fields.has_this && string_after(name.bytes, KESTREL_CONNECTION "+<ProcessRequests>"))
        box->flags |= BOX_IS_REQUEST;
    return !out->machine.failed;
}

static bool describe_pooled_box(const struct type_reader *reader, const struct managed_type *type,
                                struct description *out)
{
    out->link.type.flags = BOX_IS_POOLED;
    return describe_box(reader, type, out);
}

static bool describe_list(const struct type_reader *reader, const struct managed_type *type, struct description *out)
{
    struct managed_type item;
    if (!type_read(reader, type_last_argument(reader, type), &item) || item.parent) /* only System.Object has none */
        out->link.type.kind = LINK_NONE;
    return true;
}

struct local_fields {
    uint32_t offsets[MAX_LOCALS_IN_FIELDS];
    uint16_t count;
};

/* A value has a field of its own, or is the second word of a pair. */
static bool take_local_field(void *context, const struct type_field *field)
{
    struct local_fields *fields = context;
    const bool is_pair = string_after(field->name, "_item");
    if (is_pair || string_after(field->name, "_value"))
        fields->offsets[fields->count++] = field->offset + (is_pair ? (uint32_t)sizeof(uint64_t) : 0);
    return fields->count < MAX_LOCALS_IN_FIELDS;
}

static bool describe_locals(const struct type_reader *reader, const struct managed_type *type, struct description *out)
{
    struct local_fields fields = {0};
    if (!type_visit_fields(reader, type, take_local_field, &fields) || fields.count == 0)
        return false;
    const uint32_t stride = fields.count > 1 ? fields.offsets[1] - fields.offsets[0] : 0;
    for (uint32_t i = 0; i < fields.count; i++)
        if (fields.offsets[i] != fields.offsets[0] + i * stride || fields.offsets[i] > UINT16_MAX)
            return false;
    out->link.type.next = (uint16_t)fields.offsets[0];
    out->link.type.locals.count = fields.count;
    out->link.type.locals.stride = (uint16_t)stride;
    return true;
}

static bool describe_locals_array(const struct type_reader *reader, const struct managed_type *type,
                                  struct description *out)
{
    (void)reader;
    (void)type;
    out->link.type.locals.stride = 2 * sizeof(uint64_t);
    return true;
}

static bool describe_thread(const struct type_reader *reader, const struct managed_type *type, struct description *out)
{
    out->process->thread_type = type->address;
    out->process->thread_handle = reader->layout->thread_handle;
    return true;
}

static bool describe_string(const struct type_reader *reader, const struct managed_type *type, struct description *out)
{
    (void)reader;
    out->process->string_type = type->address;
    return true;
}

static bool describe_feature(const struct type_reader *reader, const struct managed_type *type, struct description *out)
{
    (void)reader;
    out->process->feature_type = type->address;
    return true;
}

/* A type's thread-static variables are described just before its auxiliary data. */
static bool describe_dispatcher(const struct type_reader *reader, const struct managed_type *type,
                                struct description *out)
{
    const struct clr_layout *layout = reader->layout;
    const uint64_t auxiliary = target_follow(reader->target, type->address, layout->type_auxiliary);
    if (!auxiliary || !layout->thread_statics || !layout->thread_statics_info_size || !layout->resume_address)
        return false;
    out->process->dispatcher_index = auxiliary - layout->thread_statics_info_size;
    out->process->thread_statics = layout->thread_statics;
    out->process->info_address = layout->resume_address;
    return true;
}

static uint64_t remember(struct hash_map *cache, uint64_t key, uint64_t value)
{
    if (cache->count < MAX_CACHED)
        (void)hash_map_set_number(cache, key, value + 1);
    return value;
}

static bool is_in_wanted_assembly(struct link_types *types, const struct managed_type *type)
{
    const uint64_t known = hash_map_number(&types->is_wanted_module, type->module);
    if (known)
        return known - 1;
    const struct type_reader *reader = &types->reader;
    char buffer[64] = {0};
    const uint64_t name = target_follow(reader->target, type->module, reader->layout->module_simple_name);
    bool is_wanted = false;
    if (name && !target_read_up_to(reader->target, name, buffer, sizeof(buffer) - 1).failed)
        for (size_t i = 0; i < COUNT_OF(wanted_assemblies); i++)
            is_wanted |= strcmp(buffer, wanted_assemblies[i]) == 0;
    return remember(&types->is_wanted_module, type->module, is_wanted);
}

/* This and the next give an index of `roles`. */
static size_t find_own_role(struct link_types *types, const struct managed_type *type)
{
    if (!is_in_wanted_assembly(types, type))
        return 0;
    const uint64_t key = hash_mix(type->module) ^ type->row;
    const uint64_t known = hash_map_number(&types->role_by_definition, key);
    if (known)
        return known - 1;
    AUTO_TEXT struct text name = {0};
    size_t role = type_add_name(&types->reader, type, &name, NULL) ? COUNT_OF(roles) - 1 : 0;
    while (role > 0 && strcmp(name.bytes, roles[role].name) != 0)
        role--;
    return remember(&types->role_by_definition, key, role);
}

static size_t find_inherited_role(struct link_types *types, uint64_t parent)
{
    const uint64_t known = parent ? hash_map_number(&types->role_by_parent, parent) : 1;
    if (known)
        return known - 1;
    struct managed_type ancestor = {.parent = parent};
    size_t role = 0;
    bool may_go = false;
    for (unsigned depth = 0; depth < MAX_ANCESTORS && ancestor.parent && !roles[role].is_inherited; depth++) {
        if (!type_read(&types->reader, ancestor.parent, &ancestor))
            return 0;
        may_go |= ancestor.is_collectible;
        role = find_own_role(types, &ancestor);
    }
    role = roles[role].is_inherited ? role : 0;
    return may_go ? role : remember(&types->role_by_parent, parent, role);
}

static const struct role *find_role(struct link_types *types, const struct managed_type *type)
{
    const size_t own = find_own_role(types, type);
    return &roles[own || type->is_value ? own : find_inherited_role(types, type->parent)];
}

bool link_types_want(struct link_types *types, const struct managed_type *candidate)
{
    const struct known_link *known = hash_map_pointer(&types->by_address, candidate->address);
    if (known)
        return known->is_collectible;
    return (candidate->instantiation && candidate->has_other_module) ||
           (is_in_wanted_assembly(types, candidate) && find_role(types, candidate) != roles);
}

struct binder {
    const struct binding *bindings;
    struct description *out;
    unsigned missing; /* a bit for each binding */
};

static bool bind_field(void *context, const struct type_field *field)
{
    struct binder *binder = context;
    for (unsigned i = 0; i < MAX_BINDINGS; i++) {
        const struct binding *binding = &binder->bindings[i];
        if (!(binder->missing >> i & 1) || strcmp(field->name, binding->field) != 0 || field->offset > UINT16_MAX)
            continue;
        char *whole = binding->is_of_process ? (char *)binder->out->process : (char *)&binder->out->link.type;
        *(uint16_t *)(whole + binding->member) = (uint16_t)field->offset;
        binder->missing &= ~(1U << i);
    }
    return binder->missing != 0;
}

/* What holds for the process is read from the first type that has it. */
static bool describe(struct link_types *types, const struct managed_type *type, struct description *out)
{
    const struct role *role = find_role(types, type);
    struct binder binder = {role->bindings, out, 0};
    for (unsigned i = 0; i < MAX_BINDINGS && role->bindings[i].field; i++) {
        const struct binding *binding = &role->bindings[i];
        if (!binding->is_of_process || !*(const uint16_t *)((const char *)out->process + binding->member))
            binder.missing |= 1U << i;
    }
    out->link.type.kind = (uint8_t)role->kind;
    if (binder.missing && (!type_visit_fields(&types->reader, type, bind_field, &binder) || binder.missing))
        return false;
    return !role->describe || role->describe(&types->reader, type, out);
}

static bool is_same(const struct known_link *known, const struct description *found)
{
    const struct link_type *one = &known->type;
    const struct link_type *other = &found->link.type;
    /* A box has the largest of the alternatives. */
    return one->kind == other->kind && one->flags == other->flags && one->next == other->next &&
           memcmp(&one->box, &other->box, sizeof(one->box)) == 0 &&
           strcmp(known->machine ? known->machine : "", text_string(&found->machine)) == 0;
}

static bool keep(struct link_types *types, uint64_t address, struct description *found)
{
    struct known_link *known = hash_map_pointer(&types->by_address, address);
    if (known && is_same(known, found)) {
        known->read_at = found->link.read_at;
        return true;
    }
    const bool is_used = known || found->link.type.kind != LINK_NONE;
    if ((!known && types->by_address.count >= LINK_TYPES_MAX) ||
        !allowance_take(&types->allowance, sizeof(*known) + found->machine.length + BYTES_AROUND_TYPE) ||
        (is_used && ARRAY_PUSH(&types->changed, address) < 0))
        return false;
    if (found->machine.length > 0 &&
        !(found->link.machine = arena_copy(&types->storage, found->machine.bytes, found->machine.length)))
        return false;
    known = arena_copy(&types->storage, &found->link, sizeof(*known));
    if (!known || hash_map_set_pointer(&types->by_address, address, known) < 0)
        return false;
    const enum link_kind kind = known->type.kind;
    if (kind == LINK_BOX || kind == LINK_CONNECTION || kind == LINK_ASYNC_TASK) {
        const uint32_t bit = chain_filter_bit(address);
        types->process.filter[bit / 64] |= (uint64_t)1 << bit % 64;
        types->has_process_changed = true;
        types->lowest_box = types->lowest_box ? MIN(types->lowest_box, address) : address;
        types->highest_box = MAX(types->highest_box, address);
    }
    return true;
}

bool link_types_learn(struct link_types *types, uint64_t address, uint64_t now)
{
    struct managed_type type;
    const bool is_type = type_read(&types->reader, address, &type);
    if (!is_type && !hash_map_pointer(&types->by_address, address))
        return false;
    /* A type that has only some of its fields must leave no trace. */
    struct chased_process process;
    const size_t offsets_size = offsetof(struct chased_process, filter);
    memcpy(&process, &types->process, offsets_size);
    struct description found = {.process = &process};
    const bool is_described = is_type && describe(types, &type, &found);
    if (is_described && memcmp(&process, &types->process, offsets_size) != 0) {
        memcpy(&types->process, &process, offsets_size);
        types->has_process_changed = true;
    }
    if (!is_described) {
        found.link = (struct known_link){0};
        text_clear(&found.machine);
    }
    found.link.is_collectible = !is_type || type.is_collectible;
    found.link.read_at = now;
    types->has_collectible |= found.link.is_collectible;
    const bool is_kept = keep(types, address, &found);
    text_done(&found.machine);
    return is_kept;
}

bool link_types_confirm(struct link_types *types, uint64_t address, uint64_t time, uint64_t now)
{
    const struct known_link *known = link_types_find(types, address);
    if (!known || !known->is_collectible || time <= known->read_at)
        return known;
    return link_types_learn(types, address, now) && link_types_find(types, address) == known;
}

void link_types_done(struct link_types *types)
{
    hash_map_done(&types->by_address);
    hash_map_done(&types->role_by_definition);
    hash_map_done(&types->role_by_parent);
    hash_map_done(&types->is_wanted_module);
    ARRAY_DONE(&types->changed);
    arena_done(&types->storage);
    allowance_done(&types->allowance);
}
