#include "parse/probes/collectives_message.h"

#include "parse/documents/flight_recorder.h"

#define MAX_KEYS 32

static json_t *entry_of(const json_t *row, const json_t *keys, const json_t *values)
{
    json_t *entry = json_object();
    for (size_t i = 0; i < MIN(json_array_size(keys), MAX_KEYS); i++) {
        size_t index = (size_t)json_integer_value(json_array_get(row, i));
        json_object_set(entry, json_string_value(json_array_get(keys, i)),
                        json_array_get(values, index));
    }
    return entry;
}

void read_collectives(struct evidence *evidence, int rank, json_t *message)
{
    struct collectives *collectives = &evidence->collectives;
    collectives->has_failed |= member_is_true(message, "has_failed");
    const char *lacking = json_string_value(json_object_get(message, "lacking"));
    if (lacking) {
        collectives->lacking = collectives_text(collectives, str_of(lacking));
        return;
    }

    const json_t *rows = json_object_get(message, "rows");
    json_t *entries = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_append_new(entries,
                              entry_of(json_array_get(rows, i), json_object_get(message, "keys"),
                                       json_object_get(message, "values")));
    json_object_set_new(message, "entries", entries);

    /* A launcher that restarts the job gives each rank to a new process. */
    struct error ignored;
    if (flight_recorder_read(collectives, message, rank, NULL, &ignored) == 0)
        collectives->dumps[rank]->is_from_exit = member_is_true(message, "is_from_exit");
    else
        collectives->are_mixed = true;
}
