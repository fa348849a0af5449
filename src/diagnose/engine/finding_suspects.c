/* Which root causes a finding names, and in what order. */
#include "diagnose/engine/finding_builder.h"

bool lists_suspect(const struct suspect_text *suspects, enum suspect_id id)
{
    while (suspects->why && suspects->id != id)
        suspects++;
    return suspects->why != NULL;
}

bool diagnosis_points_away_from(const struct diagnosis *diagnosis, enum suspect_id suspect)
{
    bool has_fault = false;
    LIST_EACH(symptom, diagnosis->symptoms) {
        if (symptom->is_placed || symptom->severity < SEVERITY_WARNING)
            continue;
        if (lists_suspect(symptom->signature->wording.suspects, suspect) ||
            lists_suspect(symptom->signature->finding->wording.suspects, suspect))
            return false;
        has_fault |= symptom->severity == SEVERITY_FAULT;
    }
    return has_fault;
}

static void append_suspect(struct finding_builder *builder, const struct suspect_text *suspect,
                           const char *why)
{
    size_t count = builder->finding->suspects.count;
    for (size_t i = 0; i < count; i++)
        if (builder->suspects[i] == suspect->id)
            return;
    if (!why || count == MAX_SUSPECTS)
        return;
    const struct suspect_kind *kind = &suspect_kinds[suspect->id];
    builder->suspects[count] = suspect->id;
    *LIST_NEW(builder->arena, &builder->finding->suspects) =
        (struct suspect){kind->id, kind->name, why};
}

static void add_suspect(struct finding_builder *builder, const struct suspect_text *suspect)
{
    if (!builder->has_annotations || !builder->diagnosis->is_ruled_out[suspect->id])
        append_suspect(builder, suspect,
                       template_text(builder->arena, suspect->why, &builder->values));
}

static void add_annotated_suspects(struct finding_builder *builder, enum confidence confidence)
{
    LIST_EACH(annotation, builder->diagnosis->annotations)
        for (const struct suspect_text *suspect = annotation->signature->wording.suspects;
             suspect->why; suspect++)
            if (builder->has_annotations && annotation->confidence == confidence &&
                (builder_is_unexplained(builder) ||
                 lists_suspect(builder->lead->signature->finding->wording.suspects, suspect->id)))
                append_suspect(builder, suspect,
                               builder_format_symptom(builder, annotation, suspect->why));
}

static void add_suspects(struct finding_builder *builder, const struct suspect_text *suspects)
{
    for (; suspects->why; suspects++)
        add_suspect(builder, suspects);
}

/* First those of the messages; then those that the context makes more likely; then the usual ones.
 */
void builder_rank_suspects(struct finding_builder *builder)
{
    /* A pattern over several runs counts for more than one message. */
    if (builder->diagnosis->evidence->job)
        add_annotated_suspects(builder, CONFIDENCE_CERTAIN);
    add_suspects(builder, builder->lead->signature->wording.suspects);
    if (builder->lead->severity == SEVERITY_NOTE)
        return;
    LIST_EACH(symptom, builder->group->symptoms)
        if (builder_is_supported_by(builder, symptom))
            add_suspects(builder, symptom->signature->wording.suspects);

    add_annotated_suspects(builder, CONFIDENCE_CERTAIN);
    add_annotated_suspects(builder, CONFIDENCE_LIKELY);
    if (builder_is_unexplained(builder))
        add_annotated_suspects(builder, CONFIDENCE_POSSIBLE);

    const struct suspect_text *usual = builder->lead->signature->finding->wording.suspects;
    for (size_t id = 0; id < SIGNATURE_COUNT; id++) {
        if (signatures[id].role != ROLE_CONTEXT ||
            !builder->diagnosis->evidence->events[id].events.count)
            continue;
        for (const struct suspect_text *hint = signatures[id].wording.suspects; hint->why; hint++)
            if (lists_suspect(usual, hint->id))
                add_suspect(builder, hint);
    }
    add_suspects(builder, usual);
}
