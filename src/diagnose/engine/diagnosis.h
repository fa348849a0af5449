/* What the rules share. Internal to diagnose/.
 *
 * Each known message, and each thing that a rule observes, is a symptom. Symptoms are then grouped
 * under the ones that explain them, and each group becomes one finding. */
#pragma once

#include "base/clock.h"
#include "model/report.h"

#define SYMPTOM_MAX_FACTS 3

struct symptom {
    const struct signature *signature;
    enum severity severity;
    enum confidence confidence;
    struct log_event event; /* for a rule's symptom, only the moment, the GPU and the fields */
    const struct fact *facts[SYMPTOM_MAX_FACTS]; /* cited along with it */
    const char *command; /* made by its rule, for the first step of its wording */
    const char *age;     /* of a message in a live machine's log */
    const char *remark;  /* for the end of the title, such as why it is less severe */
    double needed_mib;   /* by the job that it is about, or 0 */
    bool is_from_log;    /* a known message, as opposed to what a rule observed */
    bool is_assumed;     /* to belong to the job, as it has no pid to compare */
    bool stands_alone;   /* it is reported by itself, even if another may explain it */
    bool comes_first;    /* it leads the job's other GPU errors, and its steps lead the rest */
    bool is_placed;      /* in a group, or dismissed */
};

struct group {
    LIST(struct symptom) symptoms; /* the lead first */
};

struct diagnosis {
    const struct evidence *evidence;
    struct report *report;
    struct arena *arena; /* the report's */
    LIST(struct symptom) symptoms;
    LIST(struct group) groups;
    bool has_hot_gpu;

    /* What the history adds to the finding of one symptom. An annotation raises no finding, but has
     * evidence, suspects and steps. The higher its confidence, the earlier those are listed. */
    struct symptom *annotated;
    LIST(struct symptom) annotations;
    bool is_ruled_out[SUSPECT_COUNT];
};

struct symptom *symptom_add(struct diagnosis *diagnosis, enum signature_id id,
                            const struct log_time *at);
/* A symptom about a GPU, citing the line where `reading` had its latest value, or its peak. */
struct symptom *symptom_on_gpu(struct diagnosis *diagnosis, enum signature_id id,
                               const struct gpu *gpu, enum reading reading);
struct symptom *symptom_on_peak(struct diagnosis *diagnosis, enum signature_id id,
                                const struct gpu *gpu, enum reading reading);
struct symptom *annotation_add(struct diagnosis *diagnosis, enum signature_id id);
/* For an annotation that is made after the findings. Both use the first wording that has its
 * values. The second adds a suspect and a step, at those places of the finding's lists. */
const char *annotation_title(const struct diagnosis *diagnosis, struct symptom *annotation);
void annotation_insert(struct diagnosis *diagnosis, struct symptom *annotation,
                       struct finding *finding, size_t suspect_place, size_t step_place);
/* Gives a symptom the wording, severity and confidence of another signature. */
void symptom_set_signature(struct symptom *symptom, const struct signature *signature);

/* Values for the templates. NULL, an empty string and NAN leave a value unknown. */
void symptom_set(struct symptom *symptom, const char *name, const char *value);
void symptom_printf(struct symptom *symptom, const char *name, const char *format, ...)
    PRINTF_LIKE(3);
void symptom_set_count(struct symptom *symptom, const char *name, double count);
void symptom_set_mib(struct symptom *symptom, const char *name, double mib);
void symptom_set_duration(struct symptom *symptom, const char *name, double seconds);
/* As "train.py:14". */
void symptom_set_place(struct symptom *symptom, const char *name, struct code_place place);
/* Sets "span": a duration, or a count of samples if the GPU's readings have no real times. */
void symptom_set_span(struct symptom *symptom, const struct gpu *gpu, double span_s);
const char *symptom_get(const struct symptom *symptom, const char *name);
/* A size that the symptom has as text, such as "1.5 GiB"; or NAN. */
double symptom_get_mib(const struct symptom *symptom, const char *name);

bool symptom_is(const struct symptom *symptom, enum finding_id finding);
bool symptom_has_signature(const struct symptom *symptom, enum signature_id id);
bool symptom_has_trait(const struct symptom *symptom, enum trait trait);
enum origin symptom_origin(const struct symptom *symptom);
enum finding_class symptom_class(const struct symptom *symptom);
bool symptom_asks_for_reboot(const struct symptom *symptom);
/* Who advice is for. `symptoms` starts with the lead, and ends with NULL. */
audience_set audience_of(const struct evidence *evidence, struct symptom *const *symptoms);
/* A recording shows every idle notebook and every pause, so rules are stricter about one. */
bool diagnosis_is_of_recording(const struct diagnosis *diagnosis);
/* Whether any symptom for that finding is a warning or a fault. */
bool diagnosis_has(const struct diagnosis *diagnosis, enum finding_id finding);

/* Whether there are faults, and none of their findings has that suspect. It is then of no use to
 * say that the suspect was ruled out, or was not checked. */
bool diagnosis_points_away_from(const struct diagnosis *diagnosis, enum suspect_id suspect);
bool lists_suspect(const struct suspect_text *suspects, enum suspect_id id);

/* Whether a symptom of at least that severity concerns the health of this GPU. */
bool diagnosis_blames(const struct diagnosis *diagnosis, const struct gpu *gpu,
                      enum severity at_least);

/* Appends a finding with no title and no details. `id` may be one that this version lacks. */
struct finding *report_add_finding(struct report *report, const char *id, enum severity severity,
                                   enum confidence confidence);
/* Appends a line of evidence with no source or time. */
struct citation *finding_cite(struct finding *finding, struct arena *arena, const char *text);

void note_unchecked(struct diagnosis *diagnosis, const char *what, const char *why,
                    const char *how);
/* The same, with the wording from knowledge/unchecked.txt. */
void note_unchecked_text(struct diagnosis *diagnosis, enum unchecked_id id);
/* Lists what could not be read as not checked. */
void note_evidence_gaps(struct diagnosis *diagnosis);
void rule_out(struct diagnosis *diagnosis, const char *what, const char *format, ...)
    PRINTF_LIKE(3);

/* Returns `list` with one more item. An empty list is NULL, and takes no separator. */
const char *join(struct arena *arena, const char *list, const char *separator, const char *format,
                 ...) PRINTF_LIKE(4);

/* "both", or "all 3". */
const char *all_of(struct arena *arena, double count);

/* `command`, made to use the same black box. */
const char *command_on_box(const struct history *history, const char *command, struct arena *arena);

/* What a log has after some line of it. */
struct log_rest {
    double span_s; /* NAN if the log has no times */
    bool has_reboot;
};

/* A message older than this does not explain a job's failure. The job may have died on Friday, and
 * its owner have copied the log on Monday. */
#define STALE_AFTER_S (3.5 * SECONDS_PER_DAY)
struct log_rest log_rest_after(const struct evidence *evidence, const struct log_time *at);

#define TOO_CLOSE_TO_CALL                                                                          \
    "failed within %.0f s of it, too close for their clocks to show which was first"

/* Groups the symptoms that are not dismissed, and adds a finding for each group to the report. */
void build_findings(struct diagnosis *diagnosis);
