#include "diagnose/classify/gpu_allocation.h"

#include "diagnose/classify/process_kind.h"
#include "diagnose/classify/rocm_selection.h"

static bool has_number(const char *list, double number)
{
    for (struct str rest = str_of(list); rest.len;)
        if (str_number(str_trim(str_split(&rest, ','))) == number)
            return true;
    return false;
}

static bool has_uuid(const char *list, const struct gpu *gpu)
{
    for (struct str rest = str_of(list); rest.len;)
        if (gpu_id_has_uuid(&gpu->id, str_trim(str_split(&rest, ','))))
            return true;
    return false;
}

enum membership allocation_has(const struct evidence *evidence, const char *list,
                               const struct gpu *gpu)
{
    if (str_starts(str_of(list), "GPU-"))
        return has_uuid(list, gpu) ? MEMBER_YES : MEMBER_NO;

    double minor = gpu_minor(evidence, gpu);
    enum membership by_minor = MEMBER_MAYBE;
    if (!isnan(minor))
        by_minor = has_number(list, minor) ? MEMBER_YES : MEMBER_NO;
    enum membership by_bus =
        has_number(list, evidence_place_on_bus(evidence, gpu)) ? MEMBER_YES : MEMBER_NO;
    switch (evidence->machine->slurm_order) {
    case SLURM_ORDER_MINORS:
        return by_minor;
    case SLURM_ORDER_BUS:
        return by_bus;
    default:
        return by_minor == by_bus ? by_bus : MEMBER_MAYBE;
    }
}

static bool is_named_by(const struct gpu *gpu, struct str entry)
{
    if (!str_starts(entry, "GPU-"))
        return gpu_get(gpu, GPU_CUDA_ORDER) == str_int(entry, -1);
    return gpu_id_has_uuid(&gpu->id, entry);
}

static const char *add_entry(const struct evidence *evidence, struct selection *selection,
                             struct str entry)
{
    const struct gpu *named = NULL;
    LIST_EACH(gpu, evidence->gpus) {
        if (is_named_by(gpu, entry) && named)
            return "matches several GPUs";
        named = is_named_by(gpu, entry) ? gpu : named;
    }
    for (size_t i = 0; i < selection->count; i++) {
        if (selection->gpus[i] == named) {
            selection->count = 0;
            return "is listed twice, which hides every GPU";
        }
    }
    if (!named)
        return "matches no GPU on this machine";
    selection->gpus[selection->count++] = named;
    return NULL;
}

/* As CUDA reads it: up to the first entry that is invalid, or of another kind than the first. */
static struct selection cuda_selection(const struct evidence *evidence)
{
    struct selection selection = {.variable = "CUDA_VISIBLE_DEVICES",
                                  .value = evidence->machine->visible_devices};
    struct str rest = str_trim(str_or_empty(selection.value));
    bool by_uuid = str_starts(rest, "GPU-");
    while (rest.len && !selection.problem) {
        selection.bad_entry = str_trim(str_split(&rest, ','));
        selection.problem = by_uuid == str_starts(selection.bad_entry, "GPU-")
                                ? add_entry(evidence, &selection, selection.bad_entry)
                                : "mixes numbers with UUIDs";
    }
    return selection;
}

struct selection gpu_selection(const struct evidence *evidence)
{
    return evidence->machine->vendor == VENDOR_AMD ? rocm_selection(evidence)
                                                   : cuda_selection(evidence);
}

bool has_selection(const struct machine *machine)
{
    return machine->visible_devices || (machine->vendor == VENDOR_AMD && machine->rocr_devices);
}

int gpu_cuda_index(const struct evidence *evidence, const struct gpu *gpu)
{
    if (!gpu->readings[GPU_CUDA_ORDER].present)
        return NO_INDEX;
    if (!has_selection(evidence->machine))
        return int_or(gpu_get(gpu, GPU_CUDA_ORDER), NO_INDEX);
    struct selection selection = gpu_selection(evidence);
    for (size_t i = 0; i < selection.count; i++)
        if (selection.gpus[i] == gpu)
            return (int)i;
    return NO_INDEX;
}

/* CUDA may or may not count a faulty GPU. It never counts one that a cgroup forbids. */
static bool may_be_counted(const struct gpu *gpu)
{
    return gpu->status.kind > DRIVER_OK || gpu_get(gpu, GPU_LOST) == 1;
}

/* `gpu` has the number that CUDA gives it if it skips all of those. */
static bool is_visible_either_way(const struct evidence *evidence, const struct gpu *gpu)
{
    const char *visible = evidence->machine->visible_devices;
    if (gpu_cuda_index(evidence, gpu) == NO_INDEX)
        return false;
    if (evidence->machine->vendor == VENDOR_AMD) /* KFD's own list gave the numbers */
        return true;
    double number = gpu_get(gpu, GPU_CUDA_ORDER);
    LIST_EACH(other, evidence->gpus) {
        bool is_ours = other->status.driver_error != DRIVER_ERROR_NO_PERMISSION &&
                       (other->id.index != NO_INDEX || !evidence->machine->hides_gpus);
        bool is_before = !other->id.pci.known || gpu_id_compare(&other->id, &gpu->id) < 0;
        if (other != gpu && may_be_counted(other) && is_ours && is_before &&
            !has_number(visible, ++number) && !has_uuid(visible, gpu))
            return false;
    }
    return true;
}

bool gpu_is_allocated(const struct evidence *evidence, const struct gpu *gpu)
{
    const struct machine *machine = evidence->machine;
    return (!has_selection(machine) || is_visible_either_way(evidence, gpu)) &&
           (!machine->allocation ||
            allocation_has(evidence, machine->allocation, gpu) == MEMBER_YES);
}

int cuda_number_by_bus(const struct evidence *evidence, const struct gpu *gpu)
{
    if (evidence->machine && evidence->machine->vendor == VENDOR_AMD)
        return int_or(gpu_get(gpu, GPU_CUDA_ORDER), NO_INDEX);
    int number = 0;
    LIST_EACH(other, evidence->gpus) {
        bool is_before = other->id.pci.known ? gpu_id_compare(&other->id, &gpu->id) < 0
                                             : other->id.index < gpu->id.index;
        bool is_ours =
            other->id.index != NO_INDEX || !evidence->machine || !evidence->machine->hides_gpus;
        if (!is_before || !is_ours || !gpus_share_machine(other, gpu))
            continue;
        if (may_be_counted(other) || gpu_get(other, GPU_MIG) == 1)
            return NO_INDEX;
        number += other->id.index != NO_INDEX;
    }
    return evidence->machine ? number : gpu->id.index; /* a paste may show only some */
}
