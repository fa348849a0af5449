/* Lists the names and texts that a shared report must mask. */
#include "diagnose/report/report_parts.h"
#include "diagnose/report/reports.h"
#include "model/secrets.h"

void report_add_private(struct report *report, const struct report *from)
{
    LIST_EACH(name, from->private_names)
        LIST_APPEND(&report->arena, &report->private_names, name);
    LIST_EACH(text, from->private_texts)
        LIST_APPEND(&report->arena, &report->private_texts, text);
}

/* `layout` takes the name and then the value. */
static void add_private_text(struct report *report, const char *layout, struct str name,
                             const char *value)
{
    struct arena *arena = &report->arena;
    *LIST_NEW(arena, &report->private_texts) =
        (struct private_text){arena_printf(arena, layout, STR_ARG(name), value),
                              arena_printf(arena, layout, STR_ARG(name), "VALUE")};
}

/* Masking an ordinary word on its own would also garble our sentences, so it needs its name or
 * quotes. */
void report_add_private_arguments(struct report *report, const struct run *run)
{
    static struct pattern named = {.source = "^(?<name>[-+]*[\\w.-]+)=(?=.)"};
    static struct pattern ordinary = {.source =
                                          "^(?:-|(?:.{0,5}|[A-Za-z]+|b?float\\d+|cuda:\\d+)$)"};
    static struct pattern word = {.source = "^(?!-|b?float\\d+$|cuda\\b|cpu$).{4}"};
    const char *before = NULL;
    SETUP_EACH(part, run->setup) {
        if (part.kind != PART_ARGUMENT)
            continue;
        struct match match;
        bool is_named = pattern_find(&named, str_of(part.value), 0, &match);
        struct str name = is_named ? match_get(&match, "name") : str_or_empty(before);
        const char *value = part.value + (is_named ? match.end : 0);
        bool is_public = !before || secrets_is_harmless(name, str_of(value)) ||
                         pattern_in(patterns[PATTERN_PLAIN_LOCATION], str_of(value));
        before = part.value;
        if (is_public)
            continue;
        if (!pattern_in(&ordinary, str_of(value))) {
            add_private_text(report, "%.*s%s", STR_EMPTY, value);
            continue;
        }
        if (is_named)
            add_private_text(report, "%.*s=%s", name, value);
        if (!pattern_in(&word, str_of(value)))
            continue;
        add_private_text(report, "%.*s'%s'", STR_EMPTY, value);
        if (!is_named && str_starts(name, "-"))
            add_private_text(report, "%.*s %s", name, value);
    }
}

static void add_name(struct report *report, const char *name)
{
    if (name)
        LIST_APPEND(&report->arena, &report->private_names, name);
}

void list_private_names(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    const struct job *job = evidence->job;
    struct report *report = diagnosis->report;
    if (job && job->rerun)
        *LIST_NEW(diagnosis->arena, &report->private_texts) =
            (struct private_text){job->rerun, job->run->command};
    if (job)
        report_add_private_arguments(report, job->run);

    for (size_t i = 0; evidence->hosts && i < EVIDENCE_HOST_SLOTS; i++)
        add_name(report, evidence->hosts[i]);
    if (evidence->machine) {
        LIST_EACH(process, evidence->machine->processes)
            add_name(report, process->user);
        LIST_EACH(waiter, evidence->machine->waiters)
            add_name(report, waiter->user);
    }
    if (evidence->history) {
        add_name(report, evidence->history->host);
        LIST_EACH(usage, evidence->history->usage.users)
            add_name(report, usage->user);
    }
    static const enum fact_id named[] = {FACT_USER, FACT_MACHINE};
    ARRAY_EACH(key, named)
        LIST_EACH(fact, evidence->facts[*key])
            add_name(report, fact->value);
}
