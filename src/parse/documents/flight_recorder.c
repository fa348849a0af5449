#include "parse/documents/flight_recorder.h"

#include "base/buf.h"

#define MAX_GROUPS_OF_A_RANK 256
#define MAX_FRAMES 200
#define MAX_DIMENSIONS 16

/* The rank's part in a group that its dump has calls for. */
struct membership {
    struct str name, backend;
    struct member *member;
    bool is_idle; /* it has completed all that it began */
};

struct reader {
    struct collectives *collectives;
    const json_t *dump;
    int rank;
    struct error *error;
    size_t membership_count;
    struct membership memberships[MAX_GROUPS_OF_A_RANK];
};

/* The JSON form has some numbers as text. */
static int64_t number_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_string(value) ? str_int(value_text(value), 0) : json_integer_value(value);
}

/* From text such as "[0, 2, 4]". Returns their number, or 0 unless they are valid and distinct. */
static size_t read_ranks(const json_t *config, int ranks[COLLECTIVES_MAX_RANKS])
{
    bool is_listed[COLLECTIVES_MAX_RANKS] = {false};
    size_t count = 0;
    for (struct str rest = str_skip(member_text(config, "ranks"), 1); rest.len;) {
        int rank = str_int(str_trim(str_split(&rest, ',')), NO_RANK);
        if (rank < 0 || rank >= COLLECTIVES_MAX_RANKS || is_listed[rank])
            return 0;
        is_listed[rank] = true;
        ranks[count++] = rank;
    }
    return count;
}

/* gloo lists only one group, under an empty name. That still shows which ranks there are. */
static void read_config(struct reader *reader, const char *name, struct process_group *group)
{
    static int ranks[COLLECTIVES_MAX_RANKS];
    struct collectives *collectives = reader->collectives;
    size_t count =
        read_ranks(json_object_get(json_object_get(reader->dump, "pg_config"), name), ranks);
    for (size_t i = 0; i < count; i++)
        collectives->rank_count = MAX(collectives->rank_count, ranks[i] + 1);
    if (group && count)
        collectives_set_ranks(collectives, group, ranks, count);
}

static bool is_idle(const struct reader *reader, const json_t *entry)
{
    AUTO(arena_free) struct arena scratch = {0};
    const char *id = arena_printf(&scratch, "%lld", (long long)number_at(entry, "pg_id"));
    const json_t *status = json_object_get(json_object_get(reader->dump, "pg_status"), id);
    int64_t enqueued = number_at(status, "last_enqueued_collective");
    return enqueued > 0 && enqueued == number_at(status, "last_completed_collective");
}

/* NULL on failure. */
static struct membership *find_membership(struct reader *reader, const json_t *entry,
                                          struct str backend)
{
    struct collectives *collectives = reader->collectives;
    const json_t *names = json_object_get(entry, "process_group");
    struct str name = value_text(json_array_get(names, 0));
    struct membership *found = reader->memberships;
    for (; found < reader->memberships + reader->membership_count; found++)
        if (str_equal(found->name, name) && str_equal(found->backend, backend))
            return found;
    if (reader->membership_count == MAX_GROUPS_OF_A_RANK) {
        fail(reader->error, "it has calls in more than %d process groups", MAX_GROUPS_OF_A_RANK);
        return NULL;
    }

    struct process_group *group = collectives_group(collectives, name, backend);
    if (LIST_ANY(member, group->members, member->rank == reader->rank)) {
        fail(reader->error, "it is a second dump of rank %d; give one job's dumps at a time",
             reader->rank);
        return NULL;
    }
    group->description = collectives_text(collectives, value_text(json_array_get(names, 1)));
    if (!group->ranks)
        read_config(reader, group->name, group);
    *found = (struct membership){name, backend, LIST_NEW(&collectives->arena, &group->members),
                                 is_idle(reader, entry)};
    found->member->rank = reader->rank;
    reader->membership_count++;
    return found;
}

static enum call_state state_of(const json_t *entry, const struct membership *membership)
{
    if (str_is(member_text(entry, "state"), "completed"))
        return CALL_COMPLETED;
    if (!membership->is_idle && !member_is_true(entry, "retired"))
        return CALL_PENDING;
    return str_is(membership->backend, "gloo") ? CALL_RETIRED : CALL_COMPLETED;
}

/* The name by which the user called it. */
static struct str public_name(struct str operation)
{
    static const char *const names[][2] = {{"_all_gather_base", "all_gather_into_tensor"},
                                           {"_reduce_scatter_base", "reduce_scatter_tensor"},
                                           {"all_reduce_barrier", "barrier"}};
    ARRAY_EACH(name, names)
        if (str_is(operation, (*name)[0]))
            return str_of((*name)[1]);
    return operation;
}

/* Its name is as "nccl:all_reduce", "nccl:send 0->3" or "nccl:recv 0<-3". */
static int read_entry(struct reader *reader, const json_t *entry, size_t index)
{
    struct str name = str_take(member_text(entry, "profiling_name"), KIB);
    struct str backend = str_split(&name, ':');
    struct str operation = str_split(&name, ' ');
    if (!operation.len)
        return 0;
    const struct membership *membership = find_membership(reader, entry, backend);
    if (!membership)
        return -1;

    bool has_peer = str_is(operation, "send") || str_is(operation, "recv");
    bool is_numbered = !has_peer && !member_is_true(entry, "is_p2p");
    int64_t number = number_at(entry, "collective_seq_id");
    str_split(&name, str_is(operation, "send") ? '>' : '-');
    struct call call = {.number = is_numbered ? MAX(number, 0) : 0,
                        .created_ns = number_at(entry, "time_created_ns"),
                        .state = state_of(entry, membership),
                        .peer = has_peer ? str_int(name, NO_RANK) : NO_RANK,
                        .entry = index,
                        .operation = collectives_text(reader->collectives, public_name(operation))};
    collectives_add_call(reader->collectives, membership->member, &call);
    reader->collectives->dumps[reader->rank]->has_finished_calls |=
        member_is_true(entry, "retired");
    return collectives_check_size(reader->collectives, reader->error);
}

static void read_tensor(struct collectives *collectives, const json_t *entry, struct call *call)
{
    const json_t *sizes = json_array_get(json_object_get(entry, "input_sizes"), 0);
    struct str type = value_text(json_array_get(json_object_get(entry, "input_dtypes"), 0));
    if (!sizes || !type.len)
        return;
    AUTO(buf_free) struct buf text = {0};
    call->type = collectives_text(collectives, type);
    call->elements = 1;
    for (size_t i = 0; i < MIN(json_array_size(sizes), MAX_DIMENSIONS); i++) {
        json_int_t size = json_integer_value(json_array_get(sizes, i));
        call->elements *= (double)size;
        buf_printf(&text, "%s%" JSON_INTEGER_FORMAT, i ? "x" : "", size);
    }
    buf_printf(&text, "%s %s", text.len ? "" : "1", call->type);
    call->tensor = collectives_text(collectives, buf_str(&text));
}

static void read_places(struct collectives *collectives, const json_t *entry, struct call *call)
{
    AUTO(arena_free) struct arena scratch = {0};
    const json_t *frames = json_object_get(entry, "frames");
    size_t count = 0;
    for (size_t i = 0; i < MIN(json_array_size(frames), MAX_FRAMES) && count < CALL_MAX_PLACES;
         i++) {
        const json_t *frame = json_array_get(frames, i);
        struct str file = str_take(member_text(frame, "filename"), KIB);
        if (!str_ends(file, ".py") || pattern_in(patterns[PATTERN_PYTHON_LIBRARY], file))
            continue;
        const char *place = arena_printf(&scratch, "%.*s:%lld", STR_ARG(path_name(file)),
                                         (long long)number_at(frame, "line"));
        call->places[count++] = collectives_text(collectives, str_of(place));
    }
}

int flight_recorder_read(struct collectives *collectives, const json_t *dump, int rank,
                         const char *source, struct error *error)
{
    if (rank < 0 || rank >= COLLECTIVES_MAX_RANKS)
        return fail(error, "its rank is not between 0 and %d", COLLECTIVES_MAX_RANKS - 1);
    struct reader reader = {collectives, dump, rank, error};
    collectives_dump(collectives, rank, source);
    read_config(&reader, "", NULL);
    const json_t *entries = json_object_get(dump, "entries");
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (read_entry(&reader, json_array_get(entries, i), i) < 0)
            return -1;

    /* The details take most of the time, so they are read only for the calls that were kept. */
    for (size_t i = 0; i < reader.membership_count; i++) {
        LIST_EACH(call, reader.memberships[i].member->calls) {
            read_tensor(collectives, json_array_get(entries, call->entry), call);
            read_places(collectives, json_array_get(entries, call->entry), call);
        }
    }
    return 0;
}

static bool is_dump(const json_t *document)
{
    return json_is_object(json_object_get(document, "pg_config"));
}

static int read_dump(struct evidence *evidence, const json_t *dump, const char *name,
                     struct error *error)
{
    struct match match;
    if (!pattern_find(patterns[PATTERN_RANK_OF_DUMP], str_of(name), 0, &match))
        return fail(error, "it is a flight recorder's dump, but its name does not end with its "
                           "rank, as trace_3 does");
    return flight_recorder_read(&evidence->collectives, dump,
                                str_int(match_get(&match, "rank"), NO_RANK), name, error);
}

const struct document_kind flight_recorder_dump = {is_dump, read_dump};
