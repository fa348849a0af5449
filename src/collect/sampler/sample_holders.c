/* Tracks the processes on each GPU, and how long each user holds GPUs. Only a process's `status` is
 * read, because it cannot block and contains no arguments. */
#include "collect/sampler/sampler_internal.h"
#include "os/proc.h"

#define MIN_CHANGE_MIB 32

static void send_holder(struct sampler *sampler, const struct tracked_gpu *gpu,
                        struct tracked_holder *holder)
{
    SINK_SEND_AS(sampler->sink, sampler->hides_users, sampler->now, holder_entry,
                 .source = source_of_gpu(&gpu->id), .pid = holder->pid,
                 .presence = (int)holder->presence, .memory_mib = holder->memory_mib,
                 .computes = holder->computes, .uid = holder->uid, .name = str_of(holder->name),
                 .since_s = holder->since_s, .idle_state = (int)holder->idleness.state,
                 .idle_s = holder->idleness.state == IDLE_YES
                               ? sampler->now.uptime_s - holder->idle_from_s
                               : NAN,
                 .idle_is_lower_bound = holder->idleness.is_lower_bound);
    holder->sent_idle_state = holder->idleness.state;
    holder->sent_mib = holder->memory_mib;
    holder->sent_presence = holder->presence;
}

void holders_take(struct sampler *sampler, struct tracked_gpu *gpu, struct holder_record sent)
{
    int pid = sent.pid;
    struct tracked_holder *holder = gpu->holders;
    struct tracked_holder *end = gpu->holders + gpu->holder_count;
    while (holder < end && holder->pid != pid)
        holder++;
    if (holder == gpu->holders + GPU_MAX_HOLDERS) {
        gpu->has_too_many_holders = true;
        return;
    }
    if (holder < end && holder->is_listed) /* it both computes and draws, so it is in two lists */
        return;
    if (holder == end) {
        /* A process in the first list may have been there for days. */
        double since_s = gpu->holder_list == HOLDERS_UNKNOWN ? NAN : sampler->now.uptime_s;
        struct process process = proc_read(pid);
        *holder = (struct tracked_holder){.pid = pid,
                                          .uid = process.state ? (double)process.uid : NAN,
                                          .since_s = since_s,
                                          .idleness.is_lower_bound = isnan(since_s),
                                          .worked_s = NAN,
                                          .idle_from_s = sampler->now.uptime_s};
        STR_COPY(holder->name, str_of(process.name));
        gpu->holder_count++;
    }
    holder->is_listed = true;
    holder->memory_mib = sent.memory_mib;
    holder->computes = sent.computes;
}

void holders_send(struct sampler *sampler, struct tracked_gpu *gpu, bool sends_all)
{
    size_t kept = 0;
    TRACKED_EACH(holder, gpu) {
        bool is_there = holder->presence != PRESENCE_LEFT;
        bool has_resized = fabs(holder->memory_mib - holder->sent_mib) >= MIN_CHANGE_MIB;
        bool has_changed = has_resized || holder->idleness.state != holder->sent_idle_state;
        if (holder->presence != holder->sent_presence || (is_there && (sends_all || has_changed)))
            send_holder(sampler, gpu, holder);
        if (is_there || holder->is_listed)
            gpu->holders[kept++] = *holder;
    }
    gpu->holder_count = kept;
}

void holders_end_list(struct sampler *sampler, struct tracked_gpu *gpu)
{
    TRACKED_EACH(holder, gpu) {
        if (!holder->is_listed)
            holder->presence = PRESENCE_LEFT;
        else if (sampler->hides_processes || root_has("/proc/%d", holder->pid))
            holder->presence = PRESENCE_THERE;
        else
            holder->presence = PRESENCE_DEAD;
        if (!holder->is_listed)
            gpu->left_s = sampler->now.uptime_s;
        holder->is_listed = false;
    }
    gpu->has_too_many_holders = false;
    if (gpu_is_identified(sampler, gpu) && !sampler->on_demand)
        holders_send(sampler, gpu, false);
}

static void count_gpu(struct sampler *sampler, struct tracked_gpu *gpu, double seconds)
{
    double held_mib[MAX_USERS] = {0};
    uint64_t present = 0;
    TRACKED_EACH(holder, gpu) {
        size_t user = 0;
        while (user < sampler->user_count && sampler->users[user].uid != holder->uid)
            user++;
        if (!holder->computes || isnan(holder->uid) || user == MAX_USERS)
            continue;
        sampler->user_count += user == sampler->user_count;
        sampler->users[user].uid = holder->uid;
        held_mib[user] += fmax(holder->memory_mib, 0);
        present |= 1ULL << user;
    }
    for (size_t user = 0; user < sampler->user_count; user++) {
        sampler->users[user].gpu_s += present >> user & 1 ? seconds : 0;
        sampler->users[user].peak_mib = fmax(sampler->users[user].peak_mib, held_mib[user]);
    }
}

void holders_count_use(struct sampler *sampler, double seconds)
{
    ARRAY_EACH(gpu, sampler->gpus)
        if (*gpu)
            count_gpu(sampler, *gpu, seconds);
}

void holders_send_use(struct sampler *sampler)
{
    for (size_t user = 0; user < sampler->user_count; user++)
        SINK_SEND_AS(sampler->sink, sampler->hides_users, sampler->now, use_entry,
                     .uid = sampler->users[user].uid, .gpu_s = sampler->users[user].gpu_s,
                     .peak_mib = sampler->users[user].peak_mib,
                     .measured_s = sampler->users[user].measured_s,
                     .idle_s = sampler->users[user].idle_s);
    memset(sampler->users, 0, sizeof sampler->users);
    sampler->user_count = 0;
}
