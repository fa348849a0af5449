/* Works out who a finding's advice is for: the program, the framework, the vendor, the platform. */
#include "diagnose/engine/diagnosis.h"
#include "model/gpu_memory.h"
#include "model/job.h"

static audience_set shown_by_machine(const struct evidence *evidence)
{
    const struct machine *machine = evidence->machine;
    audience_set shown = 0;
    if (evidence->gpus.count || machine)
        shown |=
            AUDIENCE_BIT(evidence_vendor(evidence) == VENDOR_AMD ? AUDIENCE_AMD : AUDIENCE_NVIDIA);
    const char *kernel = evidence->job ? evidence->job->run->versions[FACT_KERNEL] : NULL;
    if ((machine && machine->in_wsl) || kernel_is_wsl(str_or_empty(kernel)))
        shown |= AUDIENCE_BIT(AUDIENCE_WSL);
    if (evidence_shares_ram(evidence))
        shown |= AUDIENCE_BIT(AUDIENCE_SHARED_MEMORY);
    if (machine && machine->in_container)
        shown |= AUDIENCE_BIT(AUDIENCE_CONTAINER);
    if (evidence->job && evidence->job->run->launch)
        shown |= AUDIENCE_BIT(AUDIENCE_SLURM);
    if (evidence->job && evidence->job->notebook)
        shown |= AUDIENCE_BIT(AUDIENCE_NOTEBOOK);
    return shown;
}

static bool can_add(audience_set chosen, audience_set offered, size_t id)
{
    return (offered & AUDIENCE_BIT(id)) && !(chosen & audiences[id].group);
}

/* Adds each audience of `shown` whose group is still open, with those that it implies. */
static audience_set add_compatible(audience_set chosen, audience_set shown)
{
    for (size_t id = 0; id < AUDIENCE_COUNT; id++) {
        if (!can_add(chosen, shown, id))
            continue;
        chosen |= AUDIENCE_BIT(id);
        for (size_t implied = 0; implied < AUDIENCE_COUNT; implied++)
            if (can_add(chosen, audiences[id].implies, implied))
                chosen |= AUDIENCE_BIT(implied);
    }
    return chosen;
}

/* A finding's own messages come first, as one log may have an NVIDIA GPU beside an AMD one. */
audience_set audience_of(const struct evidence *evidence, struct symptom *const *symptoms)
{
    audience_set chosen = 0;
    bool is_linux = evidence->machine || evidence->job || evidence->history;
    for (; *symptoms; symptoms++) {
        chosen = add_compatible(chosen, (*symptoms)->signature->shows);
        is_linux |= (*symptoms)->signature->origin == ORIGIN_KERNEL;
    }
    /* The machine's own vendor outweighs a job that speaks of CUDA, as PyTorch does under ROCm too.
     */
    chosen = add_compatible(chosen, shown_by_machine(evidence) & AUDIENCE_BIT(AUDIENCE_AMD));
    chosen = add_compatible(chosen, evidence->audiences | shown_by_machine(evidence));
    /* Wine and WSL name Windows files too, but take Linux commands. */
    if (is_linux || (chosen & AUDIENCE_BIT(AUDIENCE_WSL)))
        chosen &= ~AUDIENCE_BIT(AUDIENCE_WINDOWS);
    return add_compatible(chosen, DEFAULT_AUDIENCES);
}
