/* gpuwhy rescue: recovers a stuck GPU. */
#include "rescue/rescue.h"
#include "cli/flags.h"

static struct rescue_options options = {.step_timeout_s = 60, .gpu = GPU_ID_UNKNOWN};

static int store_gpu(const char *value, struct error *error)
{
    struct gpu_id *gpu = &options.gpu;
    if (gpu_id_is_known(gpu))
        return fail(error, "takes one GPU; omit it for all GPUs");
    gpu->index = str_whole_number(str_of(value));
    gpu->pci = pci_parse(str_of(value));
    if (str_starts(str_of(value), "GPU-"))
        STR_COPY(gpu->uuid, str_of(value));
    return gpu_id_is_known(gpu)
               ? 0
               : fail(error, "must be an index, a PCI address or a UUID, not '%s'", value);
}

static int store_pids(const char *value, struct error *error)
{
    struct str rest = str_of(value);
    do {
        int pid = str_whole_number(str_split(&rest, ','));
        if (pid <= 1)
            return fail(error, "takes pids above 1, separated by commas, not '%s'", value);
        *LIST_NEW(&shared_settings.arena, &options.named) = pid;
    } while (rest.len);
    return 0;
}

static enum exit_status rescue(struct settings *settings, char **operands)
{
    if (*operands) {
        cli_print_error(
            "rescue takes no argument such as '%s'; name a GPU with --gpu, or a process with --end",
            *operands);
        return EXIT_ERROR;
    }
    options.consent = settings_consent(settings);
    options.timeout_s = settings->timeout_s;
    struct error error;
    bool is_healthy = false;
    if (rescue_gpus(&options, &is_healthy, &error) < 0)
        return cli_fail(&error);
    return is_healthy ? EXIT_NO_FAULT : EXIT_FAULT;
}

static const struct flag flags[] = {
    {"gpu", "GPU", "only this GPU (nvidia-smi index, PCI address or UUID)", .store = store_gpu},
    {"end", "PID[,PID]...", "also kill these GPU processes, whoever owns them",
     .store = store_pids},
    {.shared = FLAG_DRY_RUN},
    {.shared = FLAG_YES},
    {.shared = FLAG_TIMEOUT},
    {"step-timeout", "SECONDS", "time limit for each rescue step (default 60 s)",
     .number = &options.step_timeout_s, .min = 0.1, .max = 3600},
    {0},
};

const struct command command_rescue = {
    .name = "rescue",
    .summary = "recover a stuck GPU without a reboot",
    .usage = "gpuwhy rescue [OPTION]...",
    .description =
        "Recover a stuck GPU without a reboot. It tries the safest step first: kill the leftovers "
        "of a dead job, then reload nvidia_uvm, then reset that one GPU. It asks before each step, "
        "and stops when the GPU works again.\n"
        "It never kills a running job, a desktop or another user's process unless you name it with "
        "--end. Without root it does what it can, and writes a note for the administrator.",
    .examples = "gpuwhy rescue\n"
                "sudo \"$(command -v gpuwhy)\" rescue --gpu 1 --end 48213",
    .exit_status = "0 the GPUs work, 1 a fault remains, 2 bad usage or not confirmed.",
    .flags = flags,
    .run = rescue,
    .operands = OPERANDS_TEXT, /* only to give a better error */
};
