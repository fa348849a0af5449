/* What changed since the job last worked. It adds to the lead finding, so it runs once that is
 * built. */
#include "diagnose/classify/change_blame.h"
#include "diagnose/rules/rules.h"
#include "model/secrets.h"

#define MAX_CHANGES_LISTED 4
#define MAX_FILES_LISTED 2
#define SHORT_COMMIT_DIGITS 10

/* A change, with the values for its wording. */
struct described {
    const struct change *change;
    enum suspicion suspicion;
    struct symptom *wording;
};

struct comparison {
    struct diagnosis *diagnosis;
    const struct run *good, *run;
    LIST(struct described) changes; /* likeliest first */
};

static const char *value_in(const struct group *group, const char *name)
{
    const struct symptom *found = LIST_FIND(symptom, group->symptoms, symptom_get(symptom, name));
    return found ? symptom_get(found, name) : NULL;
}

static struct failure failure_of(const struct diagnosis *diagnosis, const struct finding *finding)
{
    const struct group *group = LIST_FIND(
        each, diagnosis->groups, each->symptoms.items[0]->signature->finding == finding->kind);
    if (!group)
        return (struct failure){finding->kind};
    const struct symptom *lead = group->symptoms.items[0];
    return (struct failure){
        finding->kind,
        lead->event.message.text,
        value_in(group, "raised_in"),
        value_in(group, "called_from"),
        value_in(group, "place"),
        .is_about_a_path = value_in(group, "missing_path") || value_in(group, "denied_path"),
        .is_plain_exception = symptom_has_signature(lead, SIG_PYTHON_EXCEPTION)};
}

/* Only a value that every output prints unchanged can be masked again in a shared report. */
static bool is_quotable(const char *value)
{
    static struct pattern plain = {.source =
                                       "\\A[\\w+./:,@][\\w+./:,@-]{0,63}\\z|\\A-[\\d.e-]+\\z"};
    return pattern_in(&plain, str_of(value));
}

static const char *keep_private(struct diagnosis *diagnosis, const char *text, const char *masked)
{
    *LIST_NEW(diagnosis->arena, &diagnosis->report->private_texts) =
        (struct private_text){text, masked};
    return text;
}

/* An argument or a variable as it is typed. NULL if `value` is. */
static const char *quote_setting(struct diagnosis *diagnosis, const struct change *change,
                                 const char *name, const char *value)
{
    struct arena *arena = diagnosis->arena;
    bool is_option = name[0] == '-';
    if (!value || (is_option && !value[0] && !change->is_secret))
        return value ? name : NULL;
    const char *link = change->kind == CHANGE_VARIABLE ? "=" : "";
    link = is_option ? " " : link;
    const char *masked = arena_printf(arena, "%s%sVALUE", name, link);
    if (change->is_secret || (value[0] && !is_quotable(value)))
        return masked;
    const char *text = arena_printf(arena, "%s%s%s", name, link, value);
    return !value[0] || secrets_is_harmless(str_of(name), str_of(value))
               ? text
               : keep_private(diagnosis, text, masked);
}

static void describe_setting(struct diagnosis *diagnosis, const struct change *change,
                             struct symptom *wording)
{
    static struct pattern has_value = {.source = "^-[^-]."}; /* as in -pPASSWORD */
    const char *name = arena_printf(diagnosis->arena, "%.60s", change->name);
    if (pattern_in(&has_value, str_of(name)))
        keep_private(diagnosis, name, arena_printf(diagnosis->arena, "%.2sVALUE", name));
    const char *old = quote_setting(diagnosis, change, name, change->old);
    const char *new = quote_setting(diagnosis, change, name, change->new);
    symptom_set(wording, "name", name);
    symptom_set(wording, "old", old);
    symptom_set(wording, "new", new);
    symptom_set(wording, "is_alike", old && new &&strcmp(old, new) == 0 ? "yes" : NULL);
    symptom_set(wording, "is_secret", change->is_secret ? "yes" : NULL);
    if (change->kind == CHANGE_VARIABLE && change->old && is_quotable(change->old))
        symptom_set(wording, "old_value", change->old);
}

static void describe_code(const struct comparison *both, const struct change *change,
                          struct symptom *wording)
{
    struct arena *arena = both->diagnosis->arena;
    const char *files = NULL;
    for (size_t i = 0; i < MIN(change->files.count, MAX_FILES_LISTED); i++)
        files = join(arena, files, ", ", "%s", path_name(str_of(change->files.items[i])).ptr);
    if (change->files.count > MAX_FILES_LISTED)
        files = join(arena, files, " ", "and %zu more", change->files.count - MAX_FILES_LISTED);
    symptom_set(wording, "files", files);
    if (!change->old || !change->new)
        return;

    symptom_printf(wording, "old", "%.*s", SHORT_COMMIT_DIGITS, change->old);
    if (strcmp(change->old, change->new) != 0)
        symptom_printf(wording, "new", "%.*s", SHORT_COMMIT_DIGITS, change->new);
    if (str_is(str_or_empty(setup_find(both->good->setup, PART_EDITED, NULL).value), "yes"))
        symptom_set(wording, "was_dirty", "yes");
    if (str_is(str_or_empty(setup_find(both->run->setup, PART_EDITED, NULL).value), "yes"))
        symptom_set(wording, "is_dirty", "yes");
    const char *dir = setup_find(both->run->setup, PART_COMMIT, NULL).name;
    bool is_here = strcmp(dir, ".") == 0;
    if (both->diagnosis->evidence->history && dir[0] != '/')
        symptom_printf(wording, "repository", "%s%s%s", both->run->dir, is_here ? "" : "/",
                       is_here ? "" : dir);
    else if (!is_here)
        symptom_set(wording, "repository", dir);
}

static void describe_version(const struct comparison *both, const struct change *change,
                             struct symptom *wording)
{
    static struct pattern wheel = {.source = "\\+(?<wheel>cu\\d+|cpu|rocm[\\d.]+)$"};
    struct str old = str_or_empty(change->old), new = str_or_empty(change->new);
    struct match match;
    symptom_set(wording, "old", change->old);
    symptom_set(wording, "new", change->new);
    if (change->kind == CHANGE_DRIVER && str_int(old, 0) != str_int(new, 0))
        symptom_printf(wording, "old_branch", "%d", str_int(old, 0));
    if (change->kind == CHANGE_PYTHON && !str_equal(str_take(old, old.len - path_name(old).len),
                                                    str_take(new, new.len - path_name(new).len)))
        symptom_set(wording, "is_elsewhere", "yes");
    if (change->kind != CHANGE_PACKAGE)
        return;
    symptom_set(wording, "name", change->name);
    symptom_set(wording, "interpreter", setup_find(both->run->setup, PART_PYTHON, NULL).name);
    if (str_starts(str_of(change->name), "torch") && pattern_find(&wheel, old, 0, &match))
        symptom_printf(wording, "old_wheel", "%.*s", STR_ARG(match_get(&match, "wheel")));
}

static struct symptom *wording_of(const struct comparison *both, enum signature_id id)
{
    struct symptom *wording = annotation_add(both->diagnosis, id);
    symptom_set(wording, "good", run_id(both->good, both->diagnosis->arena));
    symptom_set(wording, "box", both->diagnosis->evidence->job->named_box);
    symptom_set_duration(wording, "age",
                         fmax(both->run->started.wall_s - both->good->started.wall_s, 0));
    return wording;
}

static struct symptom *describe(const struct comparison *both, const struct change *change)
{
    static const enum signature_id ids[] = {
        [CHANGE_ARGUMENT] = SIG_CHANGED_ARGUMENT, [CHANGE_VARIABLE] = SIG_CHANGED_VARIABLE,
        [CHANGE_PYTHON] = SIG_CHANGED_PYTHON,     [CHANGE_PACKAGE] = SIG_CHANGED_PACKAGE,
        [CHANGE_CODE] = SIG_CHANGED_CODE,         [CHANGE_DRIVER] = SIG_CHANGED_DRIVER,
        [CHANGE_KERNEL] = SIG_CHANGED_KERNEL};
    struct symptom *wording = wording_of(both, ids[change->kind]);
    if (change->kind == CHANGE_ARGUMENT || change->kind == CHANGE_VARIABLE)
        describe_setting(both->diagnosis, change, wording);
    else if (change->kind == CHANGE_CODE)
        describe_code(both, change, wording);
    else
        describe_version(both, change, wording);
    return wording;
}

/* An error in the code comes again on each run, so if only one change can explain it, it does. */
static void blame_only_change(struct comparison *both, const struct failure *failure)
{
    struct described *first = both->changes.count ? both->changes.items[0] : NULL;
    if (!first || first->suspicion != SUSPICION_POSSIBLE ||
        failure->kind != &finding_kinds[FINDING_JOB_CODE_ERROR] ||
        (both->changes.count > 1 && both->changes.items[1]->suspicion))
        return;
    enum change_kind kind = first->change->kind;
    first->suspicion =
        kind == CHANGE_ARGUMENT || kind == CHANGE_VARIABLE ? SUSPICION_FITS : SUSPICION_LIKELY;
}

/* `failure` may be NULL. */
static void rank_changes(struct comparison *both, const struct failure *failure)
{
    struct arena *arena = both->diagnosis->arena;
    struct change_list all = list_changes(both->good, both->run, arena);
    LIST(struct described) judged = {0};
    struct described *python = NULL;
    LIST_EACH(change, all.changes) {
        struct described *next = LIST_NEW(arena, &judged);
        *next = (struct described){change,
                                   failure ? blame_change(change, failure, both->good, both->run)
                                           : SUSPICION_NONE};
        python = change->kind == CHANGE_PYTHON ? next : python;
        /* In another environment, the way back to a package is the way back to that environment. */
        if (python && change->kind == CHANGE_PACKAGE)
            python->suspicion = MAX(python->suspicion, next->suspicion);
    }
    for (int suspicion = SUSPICION_NAMED; suspicion >= SUSPICION_NONE; suspicion--)
        LIST_EACH(each, judged)
            if ((int)each->suspicion == suspicion)
                LIST_APPEND(arena, &both->changes, each);
    for (size_t i = 0; i < MIN(both->changes.count, MAX_CHANGES_LISTED); i++)
        both->changes.items[i]->wording = describe(both, both->changes.items[i]->change);
}

static const char *list_in_words(const struct comparison *both, enum signature_id heading)
{
    struct diagnosis *diagnosis = both->diagnosis;
    const char *list = NULL;
    LIST_EACH(each, both->changes)
        if (each->wording)
            list = join(diagnosis->arena, list, "; ", "%s",
                        annotation_title(diagnosis, each->wording));
    if (both->changes.count > MAX_CHANGES_LISTED)
        list = join(diagnosis->arena, list, "; ", "and %zu more",
                    both->changes.count - MAX_CHANGES_LISTED);
    return arena_printf(diagnosis->arena, "%s: %s",
                        annotation_title(diagnosis, wording_of(both, heading)), list);
}

/* NULL if too little was recorded to say so. */
static const char *say_unchanged(const struct comparison *both)
{
    if (!setup_has_software(both->good->setup) || !setup_has_software(both->run->setup))
        return NULL;
    struct symptom *wording = wording_of(both, SIG_RUN_UNCHANGED);
    if (setup_find(both->run->setup, PART_FILE, NULL).name)
        symptom_set(wording, "has_code", "yes");
    if (setup_find(both->run->setup, PART_PACKAGE, NULL).name)
        symptom_set(wording, "has_packages", "yes");
    if (run_driver(both->good) && run_driver(both->run))
        symptom_set(wording, "has_driver", "yes");
    return annotation_title(both->diagnosis, wording);
}

void compare_with_good_run(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    struct comparison both = {diagnosis, last_good_run(job), job->run};
    struct finding *lead = LIST_FIND(
        finding, diagnosis->report->findings,
        finding->kind && (finding->severity == SEVERITY_FAULT ||
                          (job->run->status == 0 && finding->severity == SEVERITY_WARNING)));
    if (!both.good || (lead && finding_is(lead, FINDING_JOB_CANCELLED)))
        return;
    struct failure failure = lead ? failure_of(diagnosis, lead) : (struct failure){0};
    rank_changes(&both, lead ? &failure : NULL);
    if (!lead) {
        if (both.changes.count && job->run->status > 0)
            diagnosis->report->changes = list_in_words(&both, SIG_RUN_CHANGED);
        return;
    }

    blame_only_change(&both, &failure);
    enum suspicion suspicion =
        both.changes.count ? both.changes.items[0]->suspicion : SUSPICION_NONE;
    const char *text =
        both.changes.count
            ? list_in_words(&both, suspicion ? SIG_RUN_CHANGED : SIG_RUN_CHANGED_HARMLESSLY)
            : say_unchanged(&both);
    if (text)
        finding_cite(lead, diagnosis->arena, text)->is_essential = true;
    if (suspicion)
        annotation_insert(diagnosis, both.changes.items[0]->wording, lead,
                          suspicion < SUSPICION_LIKELY, suspicion < SUSPICION_FITS);
}
