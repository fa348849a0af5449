/* A document is a file that holds one value, as a pickle or as JSON. Both forms are decoded to the
 * same Jansson value, so each kind of document has one reader. */
#pragma once

#include "base/buf.h"
#include "model/evidence.h"
#include "parse/input/json_members.h"
#include "parse/input/stream.h"

#define DOCUMENT_MAX_JSON_BYTES (32 * MIB)

/* The table in document.c lists the kinds. For a kind's JSON form, also add the way in which it
 * starts to knowledge/tables/file-types.txt. */
struct document_kind {
    bool (*matches)(const json_t *document);
    /* Copies what it keeps. Any part of the document may be missing, or of the wrong type. */
    int (*read)(struct evidence *evidence, const json_t *document, const char *name,
                struct error *error);
    /* Instead of that, for a log: adds its entries to `out` as lines. */
    void (*print)(const json_t *document, struct buf *out);
};

/* `form` is FILE_PICKLE or FILE_JSON. Fails for a document that is damaged, over a limit or of no
 * known kind. A log is added to `lines`, for the caller to scan. */
int document_read(struct evidence *evidence, struct stream *stream, enum file_kind form,
                  const char *name, struct buf *lines, struct error *error);
