#include "blackbox/stress_records.h"

#include "model/history.h"

int stages_write(struct box *box, struct stage *stage, struct boot_time now, struct error *error)
{
    struct ring *ring = &box->rings[RING_STAGES];
    const struct load *load = &stage->load;
    struct entry entry;
    stage->seen_s = now.uptime_s;
    ENTRY_MAKE(&entry, now, stage_entry, .session_s = stage->session_s,
               .began_s = stage->began.uptime_s, .gpu_count = (int)stage->gpu_count,
               .kind = (int)load->kind, .purpose = (int)load->purpose, .planned_s = load->planned_s,
               .rate_hz = load->rate_hz, .ceiling_c = load->ceiling_c,
               .outcome = (int)stage->outcome, .ran_s = stage->ran_s, .rested_s = stage->rested_s,
               .peak_w = stage->peak_w, .names = str_or_empty(stage->names));
    ring_append(ring, &entry);
    for (size_t place = 0; place < stage->gpu_count; place++) {
        const struct stage_gpu *gpu = &stage->gpus[place];
        ENTRY_MAKE(&entry, now, stage_gpu_entry, .place = (int)place,
                   .source = pci_number(gpu->id.pci), .uuid = str_of(gpu->id.uuid),
                   .index = gpu->id.index, .power_limit_w = gpu->power_limit_w,
                   .slowdown_c = gpu->slowdown_c, .peak_c = gpu->peak_c, .peak_mhz = gpu->peak_mhz,
                   .speed_gb_s = gpu->speed_gb_s, .stage_error = (int)gpu->stage_error,
                   .peer = gpu->peer, .call = str_of(gpu->call), .detail = str_of(gpu->detail));
        ring_append(ring, &entry);
    }
    return ring_commit(ring, error);
}

/* Returns the stage that the entry is about, which may be `last`; or NULL. */
static struct stage *take_stage(struct evidence *evidence, struct stage *last, struct entry *entry)
{
    struct stage_entry stored = ENTRY_READ(stage_entry, entry);
    double began_s = stored.began_s;
    if (stored.gpu_count < 1 || stored.gpu_count > EVIDENCE_MAX_GPUS ||
        (unsigned)stored.kind >= STAGE_PROBE || (unsigned)stored.purpose >= PURPOSE_COUNT ||
        (unsigned)stored.outcome >= OUTCOME_CRASHED ||
        !isfinite(stored.session_s + began_s + stored.planned_s + stored.rate_hz +
                  stored.ceiling_c))
        return NULL;

    struct stage *stage = last;
    if (!last || last->began.boot != entry->at.boot || last->began.uptime_s != began_s) {
        if (evidence->results.stages.count >= STRESS_MAX_STAGES)
            return NULL;
        stage = stress_results_add_stage(&evidence->results, &evidence->arena,
                                         (size_t)stored.gpu_count);
        stage->began = (struct boot_time){entry->at.boot, began_s,
                                          entry->at.wall_s - (entry->at.uptime_s - began_s)};
    }
    stage->session_s = stored.session_s;
    stage->seen_s = entry->at.uptime_s;
    stage->load = (struct load){.kind = stored.kind,
                                .purpose = stored.purpose,
                                .planned_s = stored.planned_s,
                                .rate_hz = stored.rate_hz,
                                .ceiling_c = stored.ceiling_c};
    stage->outcome = stored.outcome;
    stage->ran_s = fmax(stored.ran_s, 0);
    stage->rested_s = fmax(stored.rested_s, 0);
    stage->peak_w = stored.peak_w;
    if (stored.names.len && !stage->names)
        stage->names = arena_copy(&evidence->arena, stored.names);
    return stage;
}

static void take_gpu(struct stage *stage, struct stage_gpu_entry stored)
{
    if (stored.place < 0 || stored.place >= (int)stage->gpu_count)
        return;
    struct stage_gpu *gpu = &stage->gpus[stored.place];
    gpu->id.pci = pci_of_number(stored.source);
    STR_COPY(gpu->id.uuid, stored.uuid);
    gpu->id.index = MAX(stored.index, NO_INDEX);
    gpu->power_limit_w = stored.power_limit_w;
    gpu->slowdown_c = stored.slowdown_c;
    gpu->peak_c = stored.peak_c;
    gpu->peak_mhz = stored.peak_mhz;
    gpu->speed_gb_s = stored.speed_gb_s;
    gpu->stage_error =
        (unsigned)stored.stage_error < STAGE_ERROR_COUNT ? stored.stage_error : STAGE_ERROR_CUDA;
    gpu->peer = (unsigned)stored.peer < stage->gpu_count ? stored.peer : NO_PEER;
    STR_COPY(gpu->call, stored.call);
    STR_COPY(gpu->detail, stored.detail);
}

static int compare_stages(const void *a, const void *b)
{
    const struct boot_time *first = &(*(struct stage *const *)a)->began;
    const struct boot_time *second = &(*(struct stage *const *)b)->began;
    return first->boot == second->boot ? compare_numbers(first->uptime_s, second->uptime_s)
                                       : compare_numbers(first->wall_s, second->wall_s);
}

static void link_to_boot(struct evidence *evidence, struct stage *stage)
{
    struct history *history = evidence->history;
    size_t known = history->boots.count;
    bool is_open = stage->outcome == OUTCOME_OPEN;
    /* The boot may have crashed before any recorder wrote an entry in it. */
    struct boot *boot = is_open ? history_boot(history, &evidence->arena, stage->began.boot)
                                : history_find_boot(history, stage->began.boot);
    if (!boot)
        return;
    boot->open_stage = is_open ? stage : NULL;
    if (history->boots.count > known) {
        boot->start_s = stage->began.wall_s - stage->began.uptime_s;
        boot->logged_until_s = boot->start_s + stage->seen_s;
    }
}

void stages_load(struct evidence *evidence, struct box *box)
{
    struct ring_reader reader;
    struct entry entry;
    struct stage *stage = NULL;
    size_t known = evidence->results.stages.count;
    for (ring_read(&reader, &box->rings[RING_STAGES], WINDOW_ALL); ring_next(&reader, &entry);) {
        if (entry.record.type == ENTRY_STAGE && entry.at.boot)
            stage = take_stage(evidence, stage, &entry);
        else if (entry.record.type == ENTRY_STAGE_GPU && stage)
            take_gpu(stage, ENTRY_READ(stage_gpu_entry, &entry));
    }
    /* Within one ring, its order is safer than the clock. */
    if (known && evidence->results.stages.count > known)
        LIST_SORT(evidence->results.stages, compare_stages);
    evidence->results.earlier_count = evidence->results.stages.count;
    LIST_EACH(each, evidence->results.stages)
        link_to_boot(evidence, each);
}
