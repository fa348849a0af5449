/* Chooses a finding's next steps. */
#include "base/sudo.h"
#include "diagnose/engine/finding_builder.h"

#define MAX_STEPS 6
#define MAX_TESTS 3

/* Whether the job already ran with the variable that the command begins by setting. */
static bool was_taken(const struct evidence *evidence, const char *command)
{
    struct str rest = str_of(command ? command : "");
    bool is_rerun = str_starts(rest, "gpuwhy rerun "); /* its variables follow the id */
    struct str first = str_split(&rest, ' ');
    while (is_rerun && rest.len && !str_has(first, "="))
        first = str_split(&rest, ' ');
    LIST_EACH(fact, evidence->facts[FACT_SETTINGS])
        for (struct str settings = str_of(fact->value); settings.len;)
            if (str_equal(str_split(&settings, ' '), first))
                return true;
    return false;
}

/* A notebook has none, and its running kernel cannot be put in the queue. */
static bool starts_a_script(const char *command)
{
    static struct pattern script = {.source = "^gpuwhy run -n |YOUR_(?:SCRIPT|COMMAND)"};
    return pattern_in(&script, str_or_empty(command));
}

static bool is_listed(const struct finding *finding, struct step_text step)
{
    LIST_EACH(known, finding->steps)
        if (strcmp(known->action, step.action) == 0 ||
            (known->command && step.command && strcmp(known->command, step.command) == 0))
            return true;
    return false;
}

static void add_step(struct finding_builder *builder, struct step_text step)
{
    if (step.action && !is_listed(builder->finding, step) &&
        !was_taken(builder->diagnosis->evidence, step.command))
        *LIST_NEW(builder->arena, &builder->finding->steps) = step;
}

static void add_steps(struct finding_builder *builder, const struct step_text *steps)
{
    for (; steps->action && builder->finding->steps.count < MAX_STEPS; steps++) {
        struct step_text step = {
            template_text(builder->arena, steps->action, &builder->values),
            template_command(builder->arena, steps->command, &builder->values)};
        if (step.command || !steps->command)
            add_step(builder, step);
    }
}

/* Leftovers on other GPUs may be other people's, so each has a command of its own. */
static void add_steps_for_others(struct finding_builder *builder)
{
    LIST_EACH(symptom, builder->group->symptoms) {
        if (!symptom->command || !builder_is_supported_by(builder, symptom))
            continue;
        const char *action =
            builder_format_symptom(builder, symptom, symptom->signature->wording.steps[0].action);
        add_step(builder, (struct step_text){
                              arena_printf(builder->arena, "%s. %s",
                                           builder_format_symptom(builder, symptom, NULL), action),
                              symptom->command});
    }
}

static void add_annotated_step(struct finding_builder *builder, const struct symptom *annotation)
{
    const struct step_text *step = annotation->signature->wording.steps;
    const char *command = annotation->command;
    if (!command)
        command = template_command(builder->arena, step->command, &builder->values);
    if (step->action && (command || !step->command))
        add_step(builder, (struct step_text){
                              builder_format_symptom(builder, annotation, step->action), command});
}

/* A test for each of the leading suspects, in their order. */
static void add_steps_for_suspects(struct finding_builder *builder, size_t most_suspects)
{
    for (size_t i = 0; i < MIN(builder->finding->suspects.count, most_suspects); i++) {
        size_t before = builder->finding->steps.count;
        LIST_EACH(annotation, builder->diagnosis->annotations)
            if (builder->finding->steps.count == before && before < MAX_TESTS &&
                lists_suspect(annotation->signature->wording.suspects, builder->suspects[i]))
                add_annotated_step(builder, annotation);
    }
}

static void add_suggestions(struct finding_builder *builder)
{
    LIST_EACH(annotation, builder->diagnosis->annotations)
        if (!annotation->signature->wording.suspects[0].why &&
            (builder_is_unexplained(builder) ||
             annotation->signature != &signatures[SIG_OFFER_STRESS]))
            add_annotated_step(builder, annotation);
}

/* Makes each command fit the place where the reader will type it. */
static void adapt_commands(struct finding_builder *builder)
{
    const struct job *job = builder->diagnosis->evidence->job;
    audience_set readers = builder->values.audiences;
    LIST_EACH(step, builder->finding->steps) {
        if (readers & AUDIENCE_BIT(AUDIENCE_WSL))
            step->command = wsl_command(builder->arena, step->command);
        if (job && job->notebook && starts_a_script(step->command))
            step->command = NULL;
        if (uses_powershell(readers))
            step->command = powershell_command(builder->arena, step->command);
        else
            step->command = sudo_expand_path(builder->arena, step->command);
    }
}

void builder_add_steps(struct finding_builder *builder)
{
    const struct symptom *lead = builder->lead;
    struct finding *finding = builder->finding;
    LIST_EACH(annotation, builder->diagnosis->annotations)
        if (builder->has_annotations && annotation->comes_first && symptom_class(lead) == CLASS_JOB)
            add_annotated_step(builder, annotation);
    if (lead->comes_first)
        add_steps(builder, lead->signature->wording.steps);
    if (builder->has_annotations && builder->diagnosis->evidence->job)
        add_steps_for_suspects(builder, SIZE_MAX);
    add_steps(builder, lead->signature->wording.steps);
    if (lead->command && finding->steps.count)
        finding->steps.items[0]->command = lead->command;
    add_steps_for_others(builder);

    bool has_own_tests = builder->has_annotations && builder_is_unexplained(builder);
    const struct history *history = builder->diagnosis->evidence->history;
    if (has_own_tests)
        add_steps_for_suspects(builder, SIZE_MAX);
    else if (builder->has_annotations && history && history_is_about_a_stop(history))
        add_steps_for_suspects(builder, 1); /* the cause's own steps are for the rest */
    if (lead->severity != SEVERITY_NOTE && !lead->signature->has_all_steps &&
        !(has_own_tests && finding->steps.count))
        add_steps(builder, lead->signature->finding->wording.steps);
    if (builder->has_annotations)
        add_suggestions(builder);
    adapt_commands(builder);
    if (finding->endangers_job) {
        *LIST_NEW(builder->arena, &finding->steps) = (struct step_text){
            .action = "Save a checkpoint now: the job, or the whole machine, may fail next."};
        LIST_MOVE_TO_FRONT(finding->steps, finding->steps.count - 1);
    }
}
