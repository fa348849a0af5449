/* Ends a report on logs or on a live machine: its summary, unknown errors, and what to collect
 * next. */
#include "base/format.h"
#include "diagnose/report/report_parts.h"

#define MAX_UNKNOWN_LINES 5

static void cite_unknown(struct diagnosis *diagnosis, struct finding *finding,
                         const struct event_set *set)
{
    /* The first and the last errors matter most: where the problem began, and where the program
     * exited. */
    for (size_t i = 0; i < set->events.count && finding->citations.count < MAX_UNKNOWN_LINES; i++) {
        if (i >= MAX_UNKNOWN_LINES / 2 &&
            i + MAX_UNKNOWN_LINES - finding->citations.count < set->events.count)
            continue;
        const struct log_event *event = set->events.items[i];
        if (event->later_progress.line)
            continue;
        *LIST_NEW(diagnosis->arena, &finding->citations) =
            (struct citation){.source = event->first.source,
                              .line = event->first.line,
                              .time = log_time_format(&event->first, diagnosis->arena),
                              .text = event->message.text,
                              .count = event->count};
    }
}

static void show_unknown_errors(struct diagnosis *diagnosis)
{
    const struct finding_kind *kind = &finding_kinds[FINDING_LOG_UNKNOWN_ERRORS];
    struct finding finding = {.id = kind->id,
                              .kind = kind,
                              .title = kind->wording.titles[0],
                              .meaning = kind->wording.meanings[0],
                              .rank = NO_RANK};
    for (size_t id = 0; id < SIGNATURE_COUNT; id++)
        if (signatures[id].role == ROLE_UNKNOWN && id != SIG_GPU_REMARK)
            cite_unknown(diagnosis, &finding, &diagnosis->evidence->events[id]);
    if (finding.citations.count)
        *LIST_NEW(diagnosis->arena, &diagnosis->report->findings) = finding;
}

static void ask_for_evidence(struct diagnosis *diagnosis)
{
    const struct evidence *evidence = diagnosis->evidence;
    if (evidence_fact(evidence, FACT_MACHINE_STOPS)) {
        note_unchecked_text(diagnosis, UNCHECKED_MACHINE_STOPS);
        return;
    }
    if (evidence_fact(evidence, FACT_JOB_HANGS))
        note_unchecked_text(diagnosis, UNCHECKED_JOB_HANGS);
    if (!evidence->boots_seen)
        note_unchecked_text(diagnosis, UNCHECKED_NO_KERNEL_LOG);
    if (!LIST_ANY(gpu, evidence->gpus, gpu->readings[GPU_LOAD].present))
        note_unchecked_text(diagnosis, UNCHECKED_NO_READINGS);
    note_unchecked_text(diagnosis, UNCHECKED_ALWAYS);
}

void summarize_logs(struct diagnosis *diagnosis)
{
    struct arena *arena = diagnosis->arena;
    /* After only a launcher's notice or a vague symptom, an unknown line may be the real cause. */
    bool names_a_cause =
        LIST_ANY(symptom, diagnosis->symptoms,
                 symptom->severity == SEVERITY_FAULT && symptom->signature->role > ROLE_CARRIER &&
                     (symptom->is_from_log || !symptom->signature->is_topic));
    if (!names_a_cause)
        show_unknown_errors(diagnosis);
    note_evidence_gaps(diagnosis);
    if (report_reaches(diagnosis->report, SEVERITY_WARNING))
        return;

    double count = (double)diagnosis->evidence->line_count;
    const char *lines = count == 1
                            ? "this line"
                            : arena_printf(arena, "these %s lines", format_count(arena, count));
    int dumps = diagnosis->evidence->collectives.dump_count;
    if (dumps && !count)
        lines =
            arena_printf(arena, "the collective calls of %d rank%s", dumps, dumps > 1 ? "s" : "");
    diagnosis->report->summary = arena_printf(
        arena, "No known fault was found in %s. That does not prove that nothing is wrong.", lines);
    ask_for_evidence(diagnosis);
}

void summarize_machine(struct diagnosis *diagnosis)
{
    struct report *report = diagnosis->report;
    bool only_holders = diagnosis->evidence->machine->only_holders;
    note_evidence_gaps(diagnosis);
    bool has_none = !diagnosis->evidence->gpus.count &&
                    !diagnosis->evidence->machine->other_gpus.count &&
                    !report_reaches(report, SEVERITY_FAULT);
    if (has_none && diagnosis->evidence->machine->in_wsl)
        report->summary = "WSL sees no NVIDIA GPU, and gpuwhy reads no other kind there.";
    else if (has_none)
        report->summary =
            only_holders ? "This machine has no NVIDIA or AMD GPU."
                         : "This machine has no NVIDIA or AMD GPU, so only the host was checked.";
    else if (!only_holders && !report_reaches(report, SEVERITY_WARNING))
        report->summary = "No fault was found in what could be checked.";
}
