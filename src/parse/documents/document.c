#include "parse/documents/document.h"

#include "parse/documents/flight_recorder.h"
#include "parse/documents/memory_snapshot.h"
#include "parse/documents/redfish_log.h"
#include "parse/input/pickle.h"

/* Jansson needs up to 250 bytes for each. */
#define MAX_JSON_VALUES 4000000

static const struct document_kind *const kinds[] = {&flight_recorder_dump, &memory_snapshot,
                                                    &redfish_log};

struct json_source {
    struct stream *stream;
    struct error *error;
    size_t bytes, values;
    bool has_failed;
};

static size_t produce_json(void *buffer, size_t size, void *context)
{
    struct json_source *source = context;
    ssize_t got = stream_read(source->stream, buffer, size, source->error);
    for (ssize_t i = 0; i < got; i++, source->bytes++)
        source->values += is_one_of(((char *)buffer)[i], ",[{");
    if (source->bytes > DOCUMENT_MAX_JSON_BYTES || source->values > MAX_JSON_VALUES)
        got = fail(source->error, "it is JSON of more than %zu MiB or %d million values",
                   DOCUMENT_MAX_JSON_BYTES / MIB, MAX_JSON_VALUES / 1000000);
    source->has_failed |= got < 0;
    return (size_t)got;
}

static int read_json(struct stream *stream, json_t **value, struct error *error)
{
    struct json_source source = {stream, error};
    json_error_t problem;
    *value = json_load_callback(produce_json, &source, JSON_ALLOW_NUL, &problem);
    if (source.has_failed)
        return -1;
    return *value ? 0 : fail(error, "it is damaged JSON: line %d: %s", problem.line, problem.text);
}

int document_read(struct evidence *evidence, struct stream *stream, enum file_kind form,
                  const char *name, struct buf *lines, struct error *error)
{
    json_auto_t *document = NULL;
    if ((form == FILE_PICKLE ? pickle_read : read_json)(stream, &document, error) < 0 ||
        stream_peek(stream, 1, error) < 0) /* a compressed file ends with its checksum */
        return -1;
    ARRAY_EACH(kind, kinds) {
        if (!(*kind)->matches(document))
            continue;
        if ((*kind)->print)
            (*kind)->print(document, lines);
        else if ((*kind)->read(evidence, document, name, error) < 0)
            return -1;
        evidence->input_count += !lines->len;
        return 0;
    }
    return fail(error, "it is %s, but neither a log nor one of PyTorch's dumps",
                form == FILE_PICKLE ? "a Python pickle" : "JSON");
}
