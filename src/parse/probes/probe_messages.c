#include "parse/probes/probe_messages.h"

#include "parse/probes/collectives_message.h"
#include "parse/probes/memory_messages.h"
#include "parse/probes/nan_messages.h"

#define MAX_TEXT_BYTES 300

static json_t *decode(struct str line)
{
    return json_loadb(line.ptr, line.len, 0, NULL);
}

static bool have_the_same(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

bool probe_messages_add(struct buf *lines, struct str message, int pid)
{
    json_auto_t *added = decode(message);
    if (!json_is_string(json_object_get(added, "probe")))
        return false;
    json_object_set_new(added, "pid", json_integer(pid));

    AUTO(buf_free) struct buf kept = {0};
    for (struct str rest = buf_str(lines); rest.len;) {
        struct str line = str_split(&rest, '\n');
        json_auto_t *old = decode(line);
        if (!have_the_same(old, added, "pid") || !have_the_same(old, added, "probe"))
            buf_printf(&kept, "%.*s\n", STR_ARG(line));
    }
    AUTO(free_pointer) char *text = json_dumps(added, JSON_COMPACT);
    buf_printf(&kept, "%s\n", text);
    if (kept.len > PROBE_MESSAGES_MAX_BYTES)
        return false;
    lines->len = 0;
    buf_add(lines, buf_str(&kept));
    return true;
}

const char *probe_text(struct probes *probes, const json_t *value)
{
    const char *text = json_string_value(value);
    return text ? arena_copy(&probes->arena, str_take(str_of(text), MAX_TEXT_BYTES)) : NULL;
}

struct code_place probe_place(struct probes *probes, const json_t *value)
{
    return (struct code_place){probe_text(probes, json_object_get(value, "file")),
                               (int)json_integer_value(json_object_get(value, "line"))};
}

static void read_failure(struct evidence *evidence, int rank, json_t *message)
{
    (void)rank;
    struct probes *probes = &evidence->probes;
    struct probe_failure failure = {probe_text(probes, json_object_get(message, "name")),
                                    probe_text(probes, json_object_get(message, "error"))};
    if (failure.probe && failure.error &&
        !LIST_ANY(known, probes->failures, strcmp(known->probe, failure.probe) == 0))
        *LIST_NEW(&probes->arena, &probes->failures) = failure;
}

static void read_odd_index(struct evidence *evidence, int rank, json_t *message)
{
    (void)rank;
    struct probes *probes = &evidence->probes;
    struct odd_index odd = {probe_text(probes, json_object_get(message, "field")),
                            member_number(message, "item"),
                            member_number(message, "batch"),
                            member_number(message, "sample"),
                            member_number(message, "value"),
                            member_number(message, "low"),
                            member_number(message, "high"),
                            member_is_true(message, "is_length")};
    if (odd.batch > 0) /* otherwise the job has gone on past it */
        *LIST_NEW(&probes->arena, &probes->odd_indexes) = odd;
}

static const struct probe_reader {
    const char *name; /* or its start */
    void (*read)(struct evidence *evidence, int rank, json_t *message);
} readers[] = {
    {"collectives", read_collectives},
    {"failed-", read_failure},
    {"growth", read_growth},
    {"nan-loss", read_nan_loss},
    {"nan-origin", read_nan_origin},
    {"odd-index", read_odd_index},
    {"out-of-memory", read_out_of_memory},
};

void probe_messages_read(struct evidence *evidence, struct str lines)
{
    collectives_free(&evidence->collectives);
    arena_free(&evidence->probes.arena);
    evidence->probes = (struct probes){0};
    while (lines.len) {
        json_auto_t *message = decode(str_split(&lines, '\n'));
        struct str name = member_text(message, "probe");
        int rank = NO_RANK;
        json_unpack(message, "{s:i}", "rank", &rank);
        ARRAY_EACH(reader, readers)
            if (str_starts(name, reader->name))
                reader->read(evidence, rank, message);
    }
}
