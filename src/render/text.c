/* A report as text for a terminal: first the culprit and the cure, then as much as fits. */
#include "base/utf8.h"
#include "render/grid.h"
#include "render/phrases.h"
#include "render/text_blocks.h"
#include "render/text_layout.h"

#define LABEL_COLUMN 2
#define BODY_COLUMN 13
#define ITEM_COLUMN (BODY_COLUMN + 3)
/* However long the tables are, they leave this much to the findings. */
#define MIN_VERDICT_LINES 16
#define ALWAYS 0
#define NOTE_PRIORITY 5
#define LAST_PRIORITY 20

/* A labelled list. The priorities decide which of its items a short report keeps. */
struct part {
    const char *label;
    size_t first, second;   /* under the main finding; each further item is one less important */
    size_t first_elsewhere; /* under the other findings, whose further items come last */
    size_t third;           /* if it does not follow from `second` */
};

static const struct part part_where = {"Where", ALWAYS, .first_elsewhere = 2};
static const struct part part_suspect = {"Suspect", ALWAYS, .first_elsewhere = 7};
/* The first step may be only a way around the fault, and the second its cure. */
static const struct part part_next = {"Next", ALWAYS, 2, 2, .third = 5};
static const struct part part_evidence = {"Evidence", 1, 3, 6};
static const struct part part_led_to = {"Led to", 2, 8, 10};
static const struct part part_ruled_out = {"Ruled out", 2, 6};
static const struct part part_unchecked = {"Unchecked", 2, 7};
static const struct part part_meaning = {"Meaning", 4, .first_elsewhere = 10};
static const struct part part_other_suspects = {"Suspects", 4, 5, LAST_PRIORITY};
static const struct part part_last_minute = {"Last 60 s", 5, 9};
static const struct part part_stacks = {"Stacks", 6, 6, LAST_PRIORITY};
static const struct part part_run = {"Run", ALWAYS};

struct writer {
    struct text_blocks blocks;
    struct text_layout layout;
    struct arena arena;
    size_t table_lines;
    LIST(const char) commands, first_commands; /* suggested so far */

    const struct text_block *title; /* of the finding that is being written, or NULL */
    bool is_other_finding;          /* than the main one */
    const struct part *part;
    size_t item_count;
    const struct text_block *first_item, *last_item;
};

static const struct text_block *begin_block(struct writer *writer, size_t priority,
                                            const struct text_block *needs)
{
    return text_blocks_begin(&writer->blocks, &writer->arena, priority, needs);
}

static void begin_part(struct writer *writer, const struct part *part)
{
    writer->part = part;
    writer->item_count = 0;
    writer->first_item = writer->last_item = writer->title;
}

static size_t item_priority(const struct writer *writer)
{
    const struct part *part = writer->part;
    if (writer->is_other_finding)
        return writer->item_count ? LAST_PRIORITY : part->first_elsewhere;
    if (writer->item_count < 2)
        return writer->item_count ? part->second : part->first;
    size_t third = part->third ? part->third : part->second + 1;
    return MIN(third + writer->item_count - 2, LAST_PRIORITY);
}

static void write_label(struct text_layout *layout, const char *label)
{
    layout_move_to(layout, LABEL_COLUMN);
    layout_write(layout, COLOR_BOLD, label);
    layout_move_to(layout, BODY_COLUMN);
}

/* A list is cut only at its end, but an essential item stays with the first. */
static void begin_item(struct writer *writer, bool is_essential)
{
    if (!writer->item_count) {
        writer->first_item = begin_block(writer, item_priority(writer), writer->title);
        writer->last_item = writer->first_item;
        write_label(&writer->layout, writer->part->label);
    } else if (is_essential) {
        begin_block(writer, writer->first_item->priority, writer->first_item);
    } else {
        writer->last_item = begin_block(writer, item_priority(writer), writer->last_item);
    }
    writer->item_count++;
    layout_move_to(&writer->layout, BODY_COLUMN);
}

/* A part with one item, or nothing if `text` is NULL. */
static void write_part(struct writer *writer, const struct part *part, const char *text)
{
    if (!text)
        return;
    begin_part(writer, part);
    begin_item(writer, false);
    layout_paragraph(&writer->layout, COLOR_PLAIN, BODY_COLUMN, text);
}

static void write_item_text(struct writer *writer, size_t number, const char *text,
                            const char *command)
{
    layout_write(&writer->layout, COLOR_PLAIN,
                 number ? arena_printf(&writer->arena, "%zu. ", number) : "-  ");
    layout_paragraph(&writer->layout, COLOR_PLAIN, ITEM_COLUMN, text);
    if (command) {
        layout_move_to(&writer->layout, ITEM_COLUMN + 2);
        layout_write(&writer->layout, COLOR_CYAN, command);
        layout_end_line(&writer->layout);
    }
}

static void write_item(struct writer *writer, size_t number, const char *text, const char *command)
{
    begin_item(writer, false);
    write_item_text(writer, number, text, command);
}

static void write_heading(struct writer *writer, const struct finding *finding)
{
    static const enum text_color colors[] = {COLOR_BLUE, COLOR_YELLOW, COLOR_RED};
    struct text_layout *layout = &writer->layout;
    layout_write(layout, colors[finding->severity], phrase_severity(finding->severity));
    layout_write(layout, COLOR_PLAIN, "  ");
    layout_flow(layout, COLOR_BOLD, layout->column, finding->title);

    const char *tag = finding->id;
    if (finding->confidence != CONFIDENCE_CERTAIN && finding->severity != SEVERITY_NOTE)
        tag = arena_printf(&writer->arena, "%s (%s)", tag, confidence_names[finding->confidence]);
    size_t tag_column = layout->style.columns - MIN(strlen(tag), layout->style.columns);
    if (layout->column + 2 > tag_column)
        layout_end_line(layout);
    layout_move_to(layout, tag_column);
    layout_write(layout, COLOR_DIM, tag);
    layout_end_line(layout);
}

static void write_last_minute(struct writer *writer, const struct timeline *timeline)
{
    struct text_style style = writer->layout.style;
    struct grid grid =
        sparklines(&writer->arena, timeline, style.columns - BODY_COLUMN, style.has_utf8);
    begin_part(writer, &part_last_minute);
    LIST_EACH(row, grid.rows) {
        begin_item(writer, false);
        layout_write(&writer->layout, COLOR_PLAIN, row->line);
        layout_end_line(&writer->layout);
    }
}

/* Two findings about one GPU often suggest the same command. A short report keeps first steps
 * before later ones, so only a first step can stand for another. */
static bool is_new(struct writer *writer, const char *command)
{
    if (!command)
        return true;
    bool is_first = !writer->item_count;
    if (is_first ? LIST_ANY(each, writer->first_commands, strcmp(each, command) == 0)
                 : LIST_ANY(each, writer->commands, strcmp(each, command) == 0))
        return false;
    if (is_first)
        LIST_APPEND(&writer->arena, &writer->first_commands, command);
    LIST_APPEND(&writer->arena, &writer->commands, command);
    return true;
}

static void write_citations(struct writer *writer, const struct finding *finding, bool are_stacks)
{
    begin_part(writer, are_stacks ? &part_stacks : &part_evidence);
    LIST_EACH(citation, finding->citations) {
        if (citation->is_stack != are_stacks)
            continue;
        begin_item(writer, citation->is_essential && !are_stacks);
        layout_flow(&writer->layout, COLOR_PLAIN, BODY_COLUMN + 2, citation->text);
        const char *place = phrase_citation(&writer->arena, citation);
        if (place[0]) {
            if (writer->layout.column + utf8_width(str_of(place)) + strlen(" ()") >
                writer->layout.style.columns)
                layout_move_to(&writer->layout, BODY_COLUMN + 1);
            layout_flow(&writer->layout, COLOR_DIM, BODY_COLUMN + 2,
                        arena_printf(&writer->arena, " (%s)", place));
        }
        layout_end_line(&writer->layout);
    }
}

static const char *describe_suspect(struct writer *writer, const struct suspect *suspect)
{
    return arena_printf(&writer->arena, "%s: %s", suspect->name, suspect->why);
}

static void begin_section(struct writer *writer, size_t priority)
{
    writer->title = begin_block(writer, priority, NULL);
    if (writer->layout.out->len)
        layout_end_line(&writer->layout);
}

/* `timeline` may be NULL. The title of a fault or a warning is never left out. */
static void write_finding(struct writer *writer, const struct finding *finding,
                          const struct timeline *timeline)
{
    bool is_minor = writer->is_other_finding && finding->severity == SEVERITY_NOTE;
    begin_section(writer, is_minor ? NOTE_PRIORITY : ALWAYS);
    write_heading(writer, finding);
    write_part(writer, &part_where, phrase_where(&writer->arena, finding));
    if (finding->suspects.count)
        write_part(writer, &part_suspect, describe_suspect(writer, finding->suspects.items[0]));
    begin_part(writer, &part_next);
    LIST_EACH(step, finding->steps)
        if (is_new(writer, step->command))
            write_item(writer, writer->item_count + 1, step->action, step->command);

    write_part(writer, &part_meaning, finding->meaning);
    write_citations(writer, finding, false);
    if (timeline)
        write_last_minute(writer, timeline);
    begin_part(writer, &part_led_to);
    LIST_EACH(consequence, finding->consequences)
        write_item(writer, 0, consequence->text, NULL);
    begin_part(writer, &part_other_suspects);
    for (size_t i = 1; i < finding->suspects.count; i++)
        write_item(writer, i + 1, describe_suspect(writer, finding->suspects.items[i]), NULL);
    write_citations(writer, finding, true);
}

static void write_findings(struct writer *writer, const struct report *report)
{
    const struct timeline *timeline = report->timeline;
    begin_section(writer, ALWAYS);
    if (report->summary && !report->jobs.count)
        layout_paragraph(&writer->layout, COLOR_BOLD, 0, report->summary);
    if (report->summary && timeline)
        write_last_minute(writer, timeline);
    LIST_EACH(finding, report->findings) {
        write_finding(writer, finding, report->summary ? NULL : timeline);
        if (!writer->is_other_finding)
            write_part(writer, &part_run, report->run_id);
        timeline = NULL;
        writer->is_other_finding = true;
    }
    writer->is_other_finding = false;
}

static void write_table(struct writer *writer, struct grid table)
{
    if (table.rows.count)
        begin_section(writer, ALWAYS);
    grid_write(&table, &writer->layout);
}

static void write_tables(struct writer *writer, const struct report *report)
{
    size_t start = writer->blocks.text.len;
    LIST_EACH(job, report->jobs) {
        begin_section(writer, ALWAYS);
        layout_paragraph(&writer->layout, COLOR_BOLD, 0, job->headline);
        write_table(writer, time_table(&writer->arena, job));
        write_table(writer, memory_table(&writer->arena, job));
    }
    write_table(writer, gpu_table(&writer->arena, report, false));
    writer->table_lines = text_blocks_count_lines(str_skip(buf_str(&writer->blocks.text), start));
}

static void write_checks(struct writer *writer, const struct report *report)
{
    if (report->ruled_out.count || report->not_checked.count)
        begin_section(writer, ALWAYS);
    begin_part(writer, &part_ruled_out);
    LIST_EACH(item, report->ruled_out)
        write_item(writer, 0, arena_printf(&writer->arena, "%s: %s", item->what, item->why), NULL);
    begin_part(writer, &part_unchecked);
    LIST_EACH(gap, report->not_checked) {
        begin_item(writer, !gap->how); /* then something is broken, such as the black box */
        write_item_text(writer, 0, arena_printf(&writer->arena, "%s: %s", gap->what, gap->why),
                        gap->how);
    }
}

static void add_what_fits(struct writer *writer, struct text_style style, struct buf *out)
{
    size_t max_lines = MAX(style.max_lines, writer->table_lines + MIN_VERDICT_LINES);
    struct str whole = buf_str(&writer->blocks.text);
    if (!style.max_lines || text_blocks_count_lines(whole) <= max_lines) {
        buf_add(out, whole);
        return;
    }
    size_t left_out = text_blocks_fit(&writer->blocks, max_lines - 1, out);
    struct text_layout layout = {out, style};
    if (!left_out)
        return;
    write_label(&layout, "More");
    layout_paragraph(&layout, COLOR_PLAIN, BODY_COLUMN,
                     arena_printf(&writer->arena, "add --verbose for %zu more line%s", left_out,
                                  left_out == 1 ? "" : "s"));
}

void render_text(const struct report *report, struct text_style style, struct buf *out)
{
    struct writer writer = {.layout = {&writer.blocks.text, style}};
    write_findings(&writer, report);
    write_tables(&writer, report);
    write_checks(&writer, report);
    add_what_fits(&writer, style, out);
    buf_free(&writer.blocks.text);
    arena_free(&writer.arena);
}
