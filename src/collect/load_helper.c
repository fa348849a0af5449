#include "collect/load_helper.h"

#include <inttypes.h>

#include "base/clock.h"
#include "collect/common/gpu_backend.h"
#include "collect/gpu_probes.h"
#include "collect/host/stuck_helpers.h"

/* The place that stands for the driver as a whole. */
#define EVERY_GPU (-1)

static bool has_place(const struct stage *stage, int place)
{
    return place >= 0 && place < (int)stage->gpu_count;
}

static void fail_gpu(struct load_helper *loader, int place, int peer, enum stage_error stage_error,
                     struct str call, struct str detail)
{
    struct stage *stage = loader->stage;
    for (int i = 0; i < (int)stage->gpu_count; i++) {
        if ((place != EVERY_GPU && place != i) || stage->gpus[i].stage_error)
            continue;
        stage_gpu_fail(&stage->gpus[i], stage_error, call, detail);
        stage->gpus[i].peer = has_place(stage, peer) ? peer : NO_PEER;
    }
}

void load_helper_start(struct load_helper *loader, struct stage *stage, struct evidence *evidence,
                       double timeout_s)
{
    *loader = (struct load_helper){.stage = stage,
                                   .evidence = evidence,
                                   .timeout_s = timeout_s,
                                   .sender = NO_PEER,
                                   .receiver = NO_PEER};
    AUTO(arena_free) struct arena scratch = {0};
    struct arena *arena = &scratch;

    /* A stage hides the other GPUs from CUDA. A probe sees them all, as a job would. */
    AUTO(buf_free) struct buf visible = {0};
    uint64_t displays = 0;
    const char *args[LOAD_ARG_ADDRESSES + EVIDENCE_MAX_GPUS + 1] = {
        [LOAD_ARG_KIND] = arena_printf(arena, "%d", stage->load.kind),
        [LOAD_ARG_SECONDS] = arena_printf(arena, "%g", stage->load.planned_s),
        [LOAD_ARG_RATE] = arena_printf(arena, "%g", stage->load.rate_hz),
    };
    for (size_t i = 0; i < stage->gpu_count; i++) {
        if (str_starts(str_of(stage->gpus[i].id.uuid), "GPU-")) /* CUDA knows no Jetson by name */
            buf_printf(&visible, "%s%s", i ? "," : "", stage->gpus[i].id.uuid);
        const char *address = pci_format(stage->gpus[i].id.pci, arena);
        args[LOAD_ARG_ADDRESSES + i] = address ? address : "";
        const struct gpu *gpu = evidence_find_gpu(evidence, &stage->gpus[i].id);
        displays |= (uint64_t)(gpu && gpu_get(gpu, GPU_DRIVES_DISPLAY) == 1) << i;
    }
    args[LOAD_ARG_VISIBLE] =
        stage->load.kind == STAGE_PROBE ? "" : arena_copy(arena, buf_str(&visible));
    args[LOAD_ARG_DISPLAYS] = arena_printf(arena, "%" PRIx64, displays);

    struct stuck_helpers stuck = stuck_helpers_find(timeout_s);
    struct error error;
    if (helper_kind_start(&loader->helper, HELPER_LOAD, args, &stuck, &error) < 0)
        fail_gpu(loader, EVERY_GPU, NO_PEER, STAGE_ERROR_UNABLE, str_of("CUDA"),
                 str_of(error.text));
}

static void take_record(struct load_helper *loader, struct record *record)
{
    struct stage *stage = loader->stage;
    if (record->type == RECORD_CUDA_DEVICE) {
        cuda_order_take(loader->evidence, record);
    } else if (record->type == RECORD_PEERS) {
        struct peers_record peers = RECORD_READ(peers_record, record);
        loader->sender = peers.sender;
        loader->receiver = peers.receiver;
    } else if (record->type == RECORD_STAGE_ERROR) {
        struct stage_error_record sent = RECORD_READ(stage_error_record, record);
        fail_gpu(loader, sent.place, sent.peer, (unsigned)sent.stage_error % STAGE_ERROR_COUNT,
                 sent.call, sent.detail);
    } else if (record->type == RECORD_READY) {
        int place = RECORD_READ(ready_record, record).place;
        if (has_place(stage, place))
            stage->gpus[place].is_ready = true;
    } else if (record->type == RECORD_SPEED) {
        struct speed_record sent = RECORD_READ(speed_record, record);
        if (has_place(stage, sent.place))
            stage->gpus[sent.place].speed_gb_s = sent.speed_gb_s;
    }
}

/* Returns whether it is stuck. The first thread starts CUDA, and makes the peer copies. */
static bool check_thread(struct load_helper *loader, int number)
{
    const struct helper *helper = &loader->helper;
    const struct helper_thread *thread = &helper->threads[number];
    int place = number ? number - 1 : loader->sender;
    int peer = number ? NO_PEER : loader->receiver;
    bool is_stuck = !thread->crash_signal && thread->step[0] &&
                    clock_monotonic_s() - thread->since_s > loader->timeout_s;
    AUTO(arena_free) struct arena scratch = {0};
    if (thread->crash_signal || (thread->step[0] && helper->has_gone))
        fail_gpu(loader, place, peer, STAGE_ERROR_CRASH, str_of(thread->step),
                 str_of(thread->crash_signal ? strsignal(thread->crash_signal) : "it exited"));
    else if (is_stuck)
        fail_gpu(loader, place, peer, STAGE_ERROR_BLOCKED, str_of(thread->step),
                 str_of(arena_printf(&scratch, "no response in %g s", loader->timeout_s)));
    return is_stuck;
}

bool load_helper_poll(struct load_helper *loader, double until_s)
{
    struct helper *helper = &loader->helper;
    if (!helper->pid)
        return false;
    for (struct record record; helper_next(helper, until_s, INFINITY, &record);)
        take_record(loader, &record);

    bool is_stuck = false;
    for (int thread = 0; thread <= (int)loader->stage->gpu_count; thread++)
        is_stuck |= check_thread(loader, thread);
    if (helper->has_gone && !helper->has_finished && !stage_worst_error(loader->stage))
        fail_gpu(loader, EVERY_GPU, NO_PEER, STAGE_ERROR_UNABLE, str_of("CUDA"),
                 str_of("its process was killed"));
    return !is_stuck && !helper->has_finished && !helper->has_gone;
}

static size_t count_ready(const struct stage *stage)
{
    size_t count = 0;
    STAGE_GPU_EACH(gpu, stage)
        count += gpu->is_ready;
    return count;
}

bool load_helper_is_ready(const struct load_helper *loader)
{
    return count_ready(loader->stage) == loader->stage->gpu_count;
}

/* Before its first record it may not have blocked the signal yet, and would be killed by it. */
static void send_signal(struct load_helper *loader, int value)
{
    if (loader->helper.pid && count_ready(loader->stage))
        sigqueue(loader->helper.pid, LOAD_SIGNAL, (union sigval){.sival_int = value});
}

void load_helper_allow(struct load_helper *loader, double seconds)
{
    send_signal(loader, (int)(seconds * 1000));
}

void load_helper_finish(struct load_helper *loader)
{
    send_signal(loader, LOAD_FINISH);
}
