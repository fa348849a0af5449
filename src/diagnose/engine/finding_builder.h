/* Builds a finding from its group of symptoms. Internal to the engine. */
#pragma once

#include "diagnose/engine/diagnosis.h"

#define MAX_SUSPECTS 5

/* The values for templates, looked up in this order: `own`, the symptoms, the facts, and
 * the audiences, each of which is a value if it is in the set. */
struct values {
    struct fields own;
    struct symptom *const *symptoms; /* ends with NULL */
    const struct evidence *evidence;
    audience_set audiences;
};

/* Both return NULL if the template is NULL, or needs a value that is not known. */
const char *template_text(struct arena *arena, const char *template, const struct values *values);
/* Values come from logs, so each is quoted as one word for the shell. */
const char *template_command(struct arena *arena, const char *template,
                             const struct values *values);

/* Windows quotes differently, so a value goes into a command for it only if it needs no escape. */
bool uses_powershell(audience_set readers);
bool is_safe_on_windows(const char *value);
/* Returns `command` itself, which may be NULL, if it needs no change. */
const char *powershell_command(struct arena *arena, const char *command);
/* Only Windows can change a GPU's settings. Any other command, and NULL, is returned as it is. */
const char *wsl_command(struct arena *arena, const char *command);

struct finding_builder {
    struct diagnosis *diagnosis;
    struct arena *arena;
    const struct group *group;
    const struct symptom *lead;
    struct finding *finding;
    struct values values;
    enum suspect_id suspects[MAX_SUSPECTS]; /* those of the finding */
    bool has_annotations;                   /* the annotations are about one of its symptoms */
};

/* Whether a symptom is evidence for the finding itself, and not for one of its consequences. */
bool builder_is_supported_by(const struct finding_builder *builder, const struct symptom *symptom);
/* Whether the finding is an abrupt stop that nothing on record explains. */
bool builder_is_unexplained(const struct finding_builder *builder);
/* Fills a template with the values of that symptom only. With no template, returns its title. NULL
 * if a value is missing. */
const char *builder_format_symptom(const struct finding_builder *builder,
                                   const struct symptom *symptom, const char *template);

/* The parts of the finding, in this order. */
void builder_cite(struct finding_builder *builder);
void builder_rank_suspects(struct finding_builder *builder);
void builder_add_steps(struct finding_builder *builder);

void group_symptoms(struct diagnosis *diagnosis);
/* Whether a kernel message and a job's failure share no clock, so that a link is only assumed. */
bool link_is_assumed(const struct evidence *evidence, const struct symptom *message,
                     const struct symptom *failure);
/* Sets the values about GPUs that knowledge/README.md lists. The finding must have its GPUs. */
void gpu_values_set(const struct diagnosis *diagnosis, const struct finding *finding,
                    const struct symptom *lead, struct fields *own);
