/* Finds out whether the job made progress before and after each of its errors. */

#include <stdio.h>

#include "parse/formats/parser.h"

/* A job that resumes starts at a high step, so only the rise counts. */
#define STEPS_OF_LONG_TRAINING 100
#define EPOCHS_OF_LONG_TRAINING 2
/* Further on, the error may be from another run in the same log. */
#define LINES_FROM_LOSS_TO_ERROR 150

static void rise_add(struct rise *rise, const char *text)
{
    double count = str_number(str_of(text));
    if (isnan(count))
        return;
    bool goes_on = rise->is_known && count >= rise->to;
    *rise = (struct rise){true, goes_on ? rise->from : count, count};
}

/* Bars that load or prepare data count too, but have no loss. */
static void read_training(struct progress_reader *reader, const struct line *line)
{
    if (!line_has(line, "oss") || !pattern_in(patterns[PATTERN_FINITE_LOSS], line->body))
        return;
    struct job_progress now = {0};
    job_progress_read(&now, line->body);
    rise_add(&reader->trained_steps, now.step);
    rise_add(&reader->trained_epochs, now.epoch);
    reader->last_loss_line = line->at.line;
}

void progress_note_error(struct progress_reader *reader, const struct line *line,
                         struct log_event *event)
{
    reader->wanted = ADVANCES_OF_PROGRESS;
    if (!line_is_near(line, reader->last_loss_line, LINES_FROM_LOSS_TO_ERROR))
        return;
    const struct rise *steps = &reader->trained_steps, *epochs = &reader->trained_epochs;
    char point[48] = "";
    if (steps->to - steps->from >= STEPS_OF_LONG_TRAINING)
        snprintf(point, sizeof point, "step %.0f", steps->to);
    else if (epochs->to - epochs->from >= EPOCHS_OF_LONG_TRAINING)
        snprintf(point, sizeof point, "epoch %g", epochs->to);
    fields_set(&event->fields, "trained_to", str_of(point));
}

/* A redrawn bar repeats its step, and a list of settings has a batch size and a number of epochs.
 * So a line counts only if its number is above that of the last one. */
static bool advances(struct progress_reader *reader, const struct line *line)
{
    struct job_progress now = {0};
    job_progress_read(&now, line->body);
    if (!now.epoch[0] && !now.step[0]) {
        struct match match;
        if (!pattern_find(patterns[PATTERN_OTHER_PROGRESS], line->body, 0, &match))
            return false;
        STR_COPY(now.step, match_get(&match, "step"));
    }
    double epoch = str_number(str_of(now.epoch));
    double step = str_number(str_of(now.step));
    bool is_further = epoch > reader->epoch || step > reader->step;
    reader->epoch = isnan(epoch) ? reader->epoch : epoch;
    reader->step = isnan(step) ? reader->step : step;
    return is_further;
}

void progress_read(struct progress_reader *reader, const struct line *line)
{
    read_training(reader, line);
    if (!reader->wanted || (line->from_kernel && line->from_syslog) || !advances(reader, line))
        return;
    reader->wanted--;
    reader->advances[reader->count++ % KEPT_ADVANCES] = (struct advance){
        .at = line->at, .has_finite_loss = pattern_in(patterns[PATTERN_FINITE_LOSS], line->body)};
}

static struct later_progress progress_after(const struct progress_reader *reader,
                                            const struct log_time *error)
{
    struct later_progress progress = {.has_finite_loss = true};
    size_t seen = 0;
    for (size_t i = reader->count - MIN(reader->count, KEPT_ADVANCES); i < reader->count; i++) {
        const struct advance *advance = &reader->advances[i % KEPT_ADVANCES];
        if (advance->at.line <= error->line)
            continue;
        progress.has_finite_loss &= advance->has_finite_loss;
        if (++seen < ADVANCES_OF_PROGRESS)
            continue;
        progress.line = advance->at.line;
        progress.after_s = error->wall_is_borrowed ? NAN : log_time_delta_s(error, &advance->at);
        return progress;
    }
    return (struct later_progress){.after_s = NAN};
}

void progress_finish(struct parser *parser)
{
    ARRAY_EACH(set, parser->evidence->events) {
        LIST_EACH(event, set->events) {
            if (event->last.source != parser->source || event->last.origin != ORIGIN_JOB)
                continue;
            event->later_progress = progress_after(&parser->progress, &event->last);
            event->lines_after = parser->last_text_line - event->last.line;
        }
    }
}
