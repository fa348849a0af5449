/* Turns the known log messages into symptoms, and finds the GPUs that they are about. */
#include "diagnose/rules/rules.h"

static bool is_cleared_by(const struct log_event *problem, const struct log_event *recovery)
{
    bool is_named = false;
    for (const struct signature *const *cleared = recovery->signature->clears; *cleared; cleared++)
        is_named |= *cleared == problem->signature;
    /* This message names no module. If NVIDIA's loaded earlier, it is about another. */
    bool in_any_order = problem->signature == &signatures[SIG_MODULE_REJECTED];
    return is_named && problem->last.boot == recovery->last.boot &&
           !log_time_hosts_differ(&problem->last, &recovery->last) &&
           !gpu_id_differs(&problem->gpu, &recovery->gpu) &&
           (in_any_order || log_time_order(&problem->last, &recovery->last) == ORDER_BEFORE);
}

static bool is_cleared(const struct evidence *evidence, const struct log_event *problem)
{
    for (size_t id = 0; id < SIGNATURE_COUNT; id++)
        if (signatures[id].clears[0] &&
            LIST_ANY(later, evidence->events[id].events, is_cleared_by(problem, later)))
            return true;
    return false;
}

void add_message_symptoms(struct diagnosis *diagnosis)
{
    for (unsigned id = 0; id < SIGNATURE_COUNT; id++) {
        if (signatures[id].role < ROLE_CARRIER)
            continue;
        LIST_EACH(event, diagnosis->evidence->events[id].events) {
            if (is_cleared(diagnosis->evidence, event))
                continue;
            struct symptom *symptom = symptom_add(diagnosis, id, &event->first);
            symptom->event = *event;
            symptom->is_from_log = true;
        }
    }
}

/* A job's "GPU 0" is CUDA's number, which need not be nvidia-smi's, so only addresses are used. */
void identify_gpus(struct diagnosis *diagnosis)
{
    LIST_EACH(symptom, diagnosis->symptoms) {
        struct gpu_id *id = &symptom->event.gpu;
        const struct gpu *gpu =
            id->pci.known ? evidence_gpu_of_message(diagnosis->evidence, id, &symptom->event.first)
                          : NULL;
        if (gpu)
            gpu_id_complete(id, &gpu->id);
        /* dmesg has its UUID, and a table in another input its index. */
        LIST_EACH(listed, diagnosis->evidence->gpus)
            if (gpu && !listed->host && listed->id.pci.known && gpu_id_same(&listed->id, id) &&
                id->index == NO_INDEX)
                id->index = listed->id.index;
    }
}

/* The graphics beside the GPUs that run jobs may hang and recover without harming any job. */
void discount_other_gpus(struct diagnosis *diagnosis)
{
    const struct machine *machine = diagnosis->evidence->machine;
    LIST_EACH(symptom, diagnosis->symptoms) {
        const struct gpu_id *id = &symptom->event.gpu;
        bool is_of_other_vendor = machine->vendor == VENDOR_NVIDIA &&
                                  diagnosis->evidence->gpus.count &&
                                  (symptom->signature->shows & AUDIENCE_BIT(AUDIENCE_AMD));
        if (symptom_origin(symptom) != ORIGIN_KERNEL ||
            !(is_of_other_vendor ||
              LIST_ANY(other, machine->other_gpus, pci_same_slot(other->pci, id->pci))))
            continue;
        symptom->severity = SEVERITY_NOTE;
        symptom->stands_alone = true;
        symptom->remark = "jobs do not use that GPU";
    }
}
