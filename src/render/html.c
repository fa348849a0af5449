/* A report as one self-contained web page. Only its charts need JavaScript. */
#include <time.h>

#include "base/clock.h"
#include "base/format.h"
#include "render/grid.h"
#include "render/html_phases.h"
#include "render/html_writer.h"
#include "render/phrases.h"

/* Generated from src/render/assets/ and dygraphs. Without dygraphs, its licence is "". */
extern const char page_style[], page_script[], page_script_hash[], dygraphs_licence[];

static void write_head(struct html_writer *html, const char *title)
{
    /* Even if escaping had a bug, injected markup could not run or fetch anything. */
    buf_printf(
        html->out,
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
        "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; img-src data:; "
        "style-src 'unsafe-inline'; script-src '%s'; base-uri 'none'; form-action 'none'\">\n"
        "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
        "<link rel=icon href=\"data:,\">\n<style>\n%s</style>\n",
        page_script_hash, page_style);
    html_add(html, "<title>gpuwhy: %s</title>\n", title);
}

static void write_command(struct html_writer *html, const char *command)
{
    if (command)
        html_add(html, "<div class=command><code>%s</code></div>", command);
}

static void write_heading(struct html_writer *html, const struct finding *finding, bool is_lead)
{
    html_add(html, "<p class=tags><b class=badge>%s</b> <code>%s</code>",
             phrase_severity(finding->severity), finding->id);
    if (finding->confidence != CONFIDENCE_CERTAIN && finding->severity != SEVERITY_NOTE)
        html_add(html, " <i>%s</i>", confidence_names[finding->confidence]);
    html_add(html, is_lead ? "</p>\n<h1>%s</h1>\n" : "</p>\n<h2>%s</h2>\n", finding->title);
    const char *where = phrase_where(&html->mask.arena, finding);
    if (finding->meaning)
        html_add(html, "<p class=meaning>%s</p>\n", finding->meaning);
    if (where)
        html_add(html, "<p class=quiet>Where: %s</p>\n", where);
}

static void write_advice(struct html_writer *html, const struct finding *finding)
{
    if (finding->suspects.count) {
        html_add(html, "<h3>Suspects, most likely first</h3><ol>\n");
        LIST_EACH(suspect, finding->suspects)
            html_add(html, "<li><b>%s</b>: %s\n", suspect->name, suspect->why);
        html_add(html, "</ol>\n");
    }
    if (finding->steps.count) {
        html_add(html, "<h3>What to do next</h3><ol>\n");
        LIST_EACH(step, finding->steps) {
            html_add(html, "<li>%s\n", step->action);
            write_command(html, step->command);
        }
        html_add(html, "</ol>\n");
    }
}

static void write_evidence(struct html_writer *html, const struct finding *finding)
{
    html_add(html, "<ul class=evidence>\n");
    LIST_EACH(citation, finding->citations)
        html_add(html,
                 citation->line ? "<li><samp>%s</samp> <small>%s</small>\n"
                                : "<li>%s <small>%s</small>\n",
                 citation->text, phrase_citation(&html->mask.arena, citation));
    html_add(html, "</ul>\n");
    if (!finding->consequences.count)
        return;
    html_add(html, "<h3>It led to</h3><ul>\n");
    LIST_EACH(consequence, finding->consequences)
        html_add(html, "<li>%s\n", consequence->text);
    html_add(html, "</ul>\n");
}

static void write_verdict(struct html_writer *html, const struct report *report,
                          const struct finding *lead)
{
    html_add(html, "<header class=\"finding %s\">\n",
             lead ? severity_names[lead->severity] : "none");
    if (lead) {
        write_heading(html, lead, true);
        write_advice(html, lead);
    } else {
        html_add(html, "<p class=tags><b class=badge>NO FAULT FOUND</b></p>\n<h1>%s</h1>\n",
                 report->summary ? report->summary : "");
    }
    html_add(html, "</header>\n");
}

static void write_checks(struct html_writer *html, const struct report *report)
{
    if (report->ruled_out.count) {
        html_add(html, "<section><h2>Ruled out</h2><dl>\n");
        LIST_EACH(item, report->ruled_out)
            html_add(html, "<dt>%s<dd>%s\n", item->what, item->why);
        html_add(html, "</dl></section>\n");
    }
    if (report->not_checked.count) {
        html_add(html, "<section><h2>Not checked</h2><dl>\n");
        LIST_EACH(gap, report->not_checked) {
            html_add(html, "<dt>%s<dd>%s\n", gap->what, gap->why);
            write_command(html, gap->how);
        }
        html_add(html, "</dl></section>\n");
    }
}

static const char *time_text(struct arena *arena, const struct timeline *timeline,
                             const char *pattern, double at_s)
{
    char text[64] = "";
    struct tm date;
    if (gmtime_r(&(time_t){calendar_whole_s(at_s) + timeline->zone_s}, &date))
        strftime(text, sizeof text, pattern, &date);
    return arena_copy(arena, str_of(text));
}

static void write_marks(struct html_writer *html, const struct timeline *timeline)
{
    static const char *const kinds[] = {"event", "trouble", "stop"};
    bool spans_days = timeline->to_s - timeline->from_s > SECONDS_PER_DAY / 2.0;
    html_add(html, "<ol class=marks>\n");
    LIST_EACH(mark, timeline->marks)
        html_add(html, "<li class=\"%s\"><time>%s</time> <span>%s</span>\n", kinds[mark->kind],
                 time_text(&html->mask.arena, timeline, spans_days ? "%b %d %T" : "%T", mark->at_s),
                 mark->text);
    html_add(html, "</ol>\n");
}

static void write_charts(struct html_writer *html, const struct timeline *timeline)
{
    struct arena *arena = &html->mask.arena;
    int minutes = abs(timeline->zone_s) / 60;
    const char *zone = timeline->has_zone ? "UTC" : "by the log's clock";
    if (timeline->has_zone && minutes)
        zone = arena_printf(arena, "UTC%c%02d:%02d", timeline->zone_s < 0 ? '-' : '+', minutes / 60,
                            minutes % 60);
    html_add(
        html, "<section id=timeline>\n<h2>%s of readings, up to %s <small>%s</small></h2>\n",
        format_duration(arena, timeline->to_s - timeline->from_s),
        time_text(arena, timeline, timeline->has_zone ? TO_THE_SECOND : "%b %d %T", timeline->to_s),
        zone);
    if (dygraphs_licence[0]) {
        html_add(html, "<noscript><p class=quiet>The charts need JavaScript.</p></noscript>\n");
        buf_puts(html->out, "<script type=application/json id=readings>");
        render_chart_data(timeline, html->out);
        buf_puts(html->out, "</script>\n");
    } else {
        html_add(
            html,
            "<p class=quiet>This gpuwhy was built without dygraphs, so it has no charts.</p>\n");
    }
    html_add(html, "<div id=charts></div>\n");
    write_marks(html, timeline);
    html_add(html, "</section>\n");
}

static void write_findings(struct html_writer *html, const struct report *report)
{
    const struct finding *lead =
        report->findings.count && !report->summary ? report->findings.items[0] : NULL;
    write_head(html, lead ? lead->title : "no fault found");
    html_add(html, "<main class=\"%s\">\n", report->timeline ? "charted" : "plain");
    write_verdict(html, report, lead);
    if (report->timeline)
        write_charts(html, report->timeline);

    html_add(html, "<div class=details>\n");
    LIST_EACH(job, report->jobs)
        html_add_job(html, job);
    if (lead && (lead->citations.count || lead->consequences.count)) {
        html_add(html, "<section><h2>Evidence</h2>\n");
        write_evidence(html, lead);
        html_add(html, "</section>\n");
    }
    LIST_EACH(finding, report->findings) {
        if (finding == lead)
            continue;
        html_add(html, "<section class=\"finding %s\">\n", severity_names[finding->severity]);
        write_heading(html, finding, false);
        write_evidence(html, finding);
        write_advice(html, finding);
        html_add(html, "</section>\n");
    }
    write_checks(html, report);
    html_add(html, "</div>\n");
}

static void write_grid(struct html_writer *html, const struct grid *grid)
{
    static const char *const classes[] = {[COLOR_PLAIN] = "plain",
                                          [COLOR_BOLD] = "heading",
                                          [COLOR_DIM] = "quiet",
                                          [COLOR_RED] = "alarming"};
    html_add(html, "<section><h2>%s</h2><div class=wide><table>\n", grid->title);
    LIST_EACH(row, grid->rows) {
        ASSERT(row->color < COUNT_OF(classes));
        html_add(html, "<tr class=\"%s\">", classes[row->color]);
        if (!row->cells[0])
            html_add(html, "<td colspan=10>%s", row->line);
        for (size_t i = 0; i < MAX_CELLS && row->cells[i]; i++)
            html_add(html, row->color == COLOR_DIM ? "<th>%s" : "<td>%s", row->cells[i]);
        html_add(html, "\n");
    }
    html_add(html, "</table></div>");
    if (grid->footnote)
        html_add(html, "<p>%s</p>", grid->footnote);
    html_add_phases(grid, html->out);
    html_add(html, "</section>\n");
}

static void write_inventory(struct html_writer *html, const struct report *report)
{
    struct grid gpus = gpu_table(&html->mask.arena, report, !report->keeps_names);
    if (report->gpus.count)
        write_grid(html, &gpus);
    if (!report->inventory.count)
        return;
    html_add(html, "<section><h2>Inventory</h2><dl>\n");
    LIST_EACH(item, report->inventory)
        html_add(html, "<dt>%s<dd>%s\n", item->name, item->value);
    html_add(html, "</dl></section>\n");
}

void render_html_with_tables(const struct report *report, const struct grid *tables, size_t count,
                             struct buf *out)
{
    struct html_writer html = {out, mask_for(report)};
    write_findings(&html, report);
    for (size_t i = 0; i < count; i++)
        write_grid(&html, &tables[i]);
    write_inventory(&html, report);
    html_add(&html, "<footer>%s</footer>\n</main>\n", phrase_credit(report));
    buf_printf(out, "<script>%s</script>\n", page_script);
    if (dygraphs_licence[0])
        buf_printf(out, "<!-- The charts are drawn by dygraphs.\n\n%s-->\n", dygraphs_licence);
    mask_free(&html.mask);
}

void render_html(const struct report *report, struct buf *out)
{
    render_html_with_tables(report, NULL, 0, out);
}
