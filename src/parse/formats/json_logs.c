#include "parse/formats/json_logs.h"

#include "parse/formats/parser.h"
#include "parse/input/json_members.h"

/* Programs can write to the kernel's log too, and systemd does so at shutdown. */
static bool is_from_kernel(const json_t *record)
{
    struct str program = member_text(record, "SYSLOG_IDENTIFIER");
    return str_is(member_text(record, "_TRANSPORT"), "kernel") &&
           (!program.len || str_is(program, "kernel"));
}

/* As syslog prints it. The pid distinguishes the system's systemd from a user's. */
static void add_program(const json_t *record, struct buf *message)
{
    struct str program = member_text(record, "SYSLOG_IDENTIFIER");
    struct str pid = member_text(record, json_object_get(record, "_PID") ? "_PID" : "SYSLOG_PID");
    if (!program.len || is_from_kernel(record))
        return;
    buf_add(message, program);
    if (pid.len)
        buf_printf(message, "[%.*s]", STR_ARG(pid));
    buf_puts(message, ": ");
}

/* The journal writes a message that is not printable UTF-8 as an array of bytes. */
static void add_message(const json_t *record, struct buf *message)
{
    add_program(record, message);
    buf_add(message, member_text(record, "MESSAGE"));
    const json_t *bytes = json_object_get(record, "MESSAGE");
    for (size_t i = 0; i < json_array_size(bytes); i++)
        buf_putc(message, (char)json_integer_value(json_array_get(bytes, i)));
}

static double seconds_of(const json_t *record, const char *key)
{
    double seconds = str_number(member_text(record, key)) / 1e6;
    return seconds >= 0 && seconds < 1e10 ? seconds : NAN;
}

/* A program's own record may have a "log" too, and its message under another key. */
static bool is_from_docker(const json_t *record)
{
    return json_is_string(json_object_get(record, "log")) &&
           (json_object_get(record, "stream") || json_object_size(record) == 1);
}

bool journal_read(struct parser *parser, struct line *line, struct buf *message)
{
    struct str text = str_trim(line->raw);
    const char *brace = memchr(text.ptr, '{', MIN(text.len, 8)); /* after quoting */
    if (!brace || !(str_has(text, "\"MESSAGE\"") || str_has(text, "\"log\":")))
        return false;
    text = str_skip(text, (size_t)(brace - text.ptr));
    json_auto_t *record =
        json_loadb(text.ptr, text.len, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);
    if (is_from_docker(record)) {
        buf_add(message, member_text(record, "log"));
        return true;
    }
    if (!json_object_get(record, "MESSAGE"))
        return false;

    line->from_syslog = true;
    line->from_kernel = is_from_kernel(record);
    line->at.host = evidence_host(parser->evidence, member_text(record, "_HOSTNAME"));
    line->at.wall_s = seconds_of(record, "__REALTIME_TIMESTAMP");
    line->at.uptime_s = seconds_of(record, "__MONOTONIC_TIMESTAMP");
    line->at.has_year = line->at.has_zone = true;
    boots_note_id(parser, line, member_text(record, "_BOOT_ID"));
    add_message(record, message);
    return true;
}

double journal_parse_line(struct str line, struct buf *message)
{
    json_auto_t *record = json_loadb(line.ptr, line.len, 0, NULL);
    add_message(record, message);
    return seconds_of(record, "__REALTIME_TIMESTAMP");
}
