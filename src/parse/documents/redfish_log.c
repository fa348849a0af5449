#include "parse/documents/redfish_log.h"

#define MAX_ENTRIES 65536

static bool matches(const json_t *document)
{
    const json_t *members = json_object_get(document, "Members");
    return json_is_array(members) &&
           (!json_array_size(members) || json_object_get(json_array_get(members, 0), "Created"));
}

/* Older iDRACs write an enum as [{"Member": "..."}]. */
static struct str text_of(const json_t *entry, const char *key)
{
    const json_t *value = json_object_get(entry, key);
    if (json_is_array(value))
        value = json_object_get(json_array_get(value, 0), "Member");
    struct str text = value_text(value);
    return str_split(&text, '\n');
}

static void print_entry(const json_t *entry, struct buf *out)
{
    if (!str_is(text_of(entry, "EntryCode"), "Deassert"))
        buf_printf(out, "%.*s %.*s | %.*s | %.*s | Asserted\n", STR_ARG(text_of(entry, "Created")),
                   STR_ARG(text_of(entry, "Severity")), STR_ARG(text_of(entry, "SensorType")),
                   STR_ARG(text_of(entry, "Message")));
}

/* Some BMCs list the newest first. */
static void print(const json_t *document, struct buf *out)
{
    const json_t *members = json_object_get(document, "Members");
    size_t count = MIN(json_array_size(members), (size_t)MAX_ENTRIES);
    struct str first = text_of(json_array_get(members, 0), "Created");
    struct str last = text_of(json_array_get(members, json_array_size(members) - 1), "Created");
    bool is_reversed = memcmp(first.ptr, last.ptr, MIN(first.len, last.len)) > 0;
    for (size_t age = count; age-- > 0;)
        print_entry(json_array_get(members, is_reversed ? age : json_array_size(members) - 1 - age),
                    out);
}

const struct document_kind redfish_log = {.matches = matches, .print = print};
