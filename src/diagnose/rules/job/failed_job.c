/* Why a job failed: which of the machine's symptoms concern it, and what its exit status shows. */
#include <signal.h>

#include "diagnose/rules/rules.h"

/* From a fault in one process to the end of its whole job. */
#define FAULT_TO_EXIT_S 60.0

/* The causes that the job's output and exit status allow. */
struct causes {
    bool may_be_the_gpu, may_be_the_host;
};

static struct causes possible_causes(const struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    int signal_number = run_signal(job->run);
    bool hung_or_crashed = job->run->hung_s > 0 || signal_number == SIGABRT ||
                           signal_number == SIGBUS || signal_number == SIGSEGV;
    struct causes causes = {hung_or_crashed, hung_or_crashed || signal_number == SIGKILL};
    LIST_EACH(symptom, diagnosis->symptoms) {
        bool is_plain = (symptom_is(symptom, FINDING_JOB_CODE_ERROR) &&
                         symptom->signature->role != ROLE_CARRIER) ||
                        symptom_is(symptom, FINDING_JOB_CANCELLED);
        if (symptom_origin(symptom) != ORIGIN_JOB || is_plain)
            continue;
        causes.may_be_the_host = true;
        causes.may_be_the_gpu |=
            !symptom_is(symptom, FINDING_JOB_WORKER_DIED) && symptom_class(symptom) != CLASS_HOST;
    }
    return causes;
}

/* The process that a kernel message names, or 0. */
static int pid_in(const struct job *job, const struct symptom *symptom)
{
    const char *pid = symptom_get(symptom, "pid");
    return pid && job->knows_pids && symptom_origin(symptom) == ORIGIN_KERNEL
               ? str_int(str_of(pid), 0)
               : 0;
}

/* A failed assertion gives an Xid 43, and no other. */
static bool failure_matches_xid(const struct diagnosis *diagnosis, const struct symptom *xid)
{
    LIST_EACH(symptom, diagnosis->symptoms)
        if (symptom_origin(symptom) == ORIGIN_JOB &&
            (symptom_is(symptom, FINDING_JOB_ILLEGAL_ACCESS) ||
             symptom_is(symptom, FINDING_JOB_LAUNCH_FAILURE) ||
             symptom_is(symptom, FINDING_JOB_GPU_ERROR) ||
             (symptom_is(symptom, FINDING_JOB_DEVICE_ASSERT) &&
              symptom_has_signature(xid, SIG_XID_43))))
            return true;
    return false;
}

/* On a shared GPU, the pid in an Xid 13 may be that of another program. The one that failed gets a
 * CUDA error, or an Xid 31 or 43 as well. */
static bool names_the_wrong_process(const struct diagnosis *diagnosis, const struct symptom *xid)
{
    const struct job *job = diagnosis->evidence->job;
    return symptom_has_signature(xid, SIG_XID_13) && job->run->hung_s > 0 &&
           !failure_matches_xid(diagnosis, xid) &&
           !LIST_ANY(other, diagnosis->symptoms,
                     other->signature != xid->signature && pid_in(job, other) &&
                         job_owns(job, pid_in(job, other)));
}

/* A GPU that timed out on one program resets that program alone, which then gets a CUDA error. A
 * failed assertion is never such an error, though thousands at once can cause the timeout. */
static bool is_unrelated_timeout(const struct diagnosis *diagnosis, const struct symptom *xid)
{
    const struct job *job = diagnosis->evidence->job;
    if (!symptom_is(xid, FINDING_GPU_ENGINE_HANG) || !pid_in(job, xid))
        return false;
    return diagnosis_has(diagnosis, FINDING_JOB_DEVICE_ASSERT) ||
           !(job_owns(job, pid_in(job, xid)) || failure_matches_xid(diagnosis, xid));
}

/* A kernel message about one program is matched to the job by pid. If it has no usable pid, as from
 * NVML or in a container, the job must have failed in that way and at that time. */
static bool is_about_another_program(const struct diagnosis *diagnosis,
                                     const struct symptom *symptom)
{
    const struct job *job = diagnosis->evidence->job;
    bool is_about_a_program =
        symptom_class(symptom) == CLASS_JOB || symptom_is(symptom, FINDING_HOST_OOM);
    if (symptom_origin(symptom) != ORIGIN_KERNEL || !is_about_a_program)
        return false;
    if (pid_in(job, symptom))
        return !job_owns(job, pid_in(job, symptom)) || names_the_wrong_process(diagnosis, symptom);
    LIST_EACH(fuller, diagnosis->symptoms)
        if (pid_in(job, fuller) && fuller->signature->finding == symptom->signature->finding)
            return true;
    return symptom_is(symptom, FINDING_JOB_ILLEGAL_ACCESS) &&
           (!failure_matches_xid(diagnosis, symptom) ||
            symptom->event.last.uptime_s < run_end_s(job->run) - FAULT_TO_EXIT_S);
}

/* Anyone can read the kernel's count of OOM kills, but only its log shows which process it killed.
 */
static bool oom_killed_only_others(const struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    bool has_other = false;
    LIST_EACH(symptom, diagnosis->symptoms) {
        if (!symptom_is(symptom, FINDING_HOST_OOM) || !pid_in(job, symptom))
            continue;
        if (job_owns(job, pid_in(job, symptom)))
            return false;
        has_other |= symptom->event.last.uptime_s > run_end_s(job->run) - FAULT_TO_EXIT_S;
    }
    return has_other;
}

static bool concerns_the_job(const struct job *job, struct causes causes,
                             const struct symptom *symptom)
{
    const struct log_event *event = &symptom->event;
    bool is_elsewhere =
        gpu_id_is_known(&event->gpu) && job->run->gpus.count && !run_uses(job->run, &event->gpu);
    if (event->first.origin == ORIGIN_JOB || symptom_has_signature(symptom, SIG_GUARD_STOPPED) ||
        symptom_has_signature(symptom, SIG_GUARD_STOPPED_LEAK))
        return true;
    if (event->last.uptime_s < job->run->started.uptime_s)
        return false;
    if (pid_in(job, symptom) && job_owns(job, pid_in(job, symptom)))
        return true;
    if (symptom_class(symptom) == CLASS_HOST)
        return causes.may_be_the_host &&
               (event->first.origin == ORIGIN_KERNEL || symptom->severity == SEVERITY_FAULT);
    if (event->first.origin == ORIGIN_KERNEL)
        return causes.may_be_the_gpu && !(is_elsewhere && symptom_class(symptom) == CLASS_JOB);
    return causes.may_be_the_gpu && !is_elsewhere && !symptom_is(symptom, FINDING_GPU_GHOST) &&
           (symptom->severity == SEVERITY_FAULT || symptom_is(symptom, FINDING_GPU_OVERHEAT) ||
            symptom_class(symptom) == CLASS_BUILD);
}

static struct symptom *most_serious_fault(const struct diagnosis *diagnosis, bool only_the_jobs)
{
    struct symptom *found = NULL;
    LIST_EACH(symptom, diagnosis->symptoms)
        if (!symptom->is_placed && symptom->severity == SEVERITY_FAULT &&
            (!only_the_jobs || symptom_origin(symptom) == ORIGIN_JOB) &&
            (!found || symptom->signature->finding->gravity > found->signature->finding->gravity))
            found = symptom;
    return found;
}

static void blame_signal(struct diagnosis *diagnosis, const struct run *run, bool has_crashed)
{
    struct symptom *symptom =
        symptom_add(diagnosis, has_crashed ? SIG_RUN_CRASHED : SIG_RUN_SIGNALLED, &LOG_TIME_LIVE);
    symptom_set(symptom, "signal", strsignal(run_signal(run)));
    if (run->launch)
        symptom_printf(symptom, "job", "%.*s", (int)strcspn(run->launch, "."), run->launch);
}

static void blame_kernels_end(struct diagnosis *diagnosis, const struct job *job, bool has_crashed)
{
    int number = run_signal(job->run);
    enum signature_id id = number ? SIG_KERNEL_SIGNALLED : SIG_KERNEL_EXITED;
    if ((number == SIGTERM || number == SIGKILL) && job->notebook->free_ram_mib >= 0)
        id = SIG_KERNEL_ENDED_FOR_RAM;
    struct symptom *symptom =
        symptom_add(diagnosis, has_crashed ? SIG_KERNEL_CRASHED : id, &LOG_TIME_LIVE);
    symptom_set(symptom, "signal", strsignal(number));
    symptom_set_count(symptom, "status", job->run->status);
    symptom_set(symptom, "package", job->notebook->package);
    symptom_set_mib(symptom, "spare", job->notebook->free_ram_mib);
    symptom_set(symptom, "had_enough_ram", job->run->had_enough_ram ? "yes" : NULL);
}

/* In a log alone, SIGKILL is most often the kernel's doing. */
static void correct_kill(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    if (!job->run->had_enough_ram ||
        LIST_ANY(symptom, diagnosis->symptoms,
                 !symptom->is_placed && symptom_is(symptom, FINDING_HOST_OOM) &&
                     !symptom_has_signature(symptom, SIG_EXIT_SIGKILL)))
        return;
    LIST_EACH(symptom, diagnosis->symptoms)
        if (symptom_has_signature(symptom, SIG_EXIT_SIGKILL))
            symptom_set_signature(symptom, &signatures[SIG_RUN_PROCESS_KILLED]);
}

static void judge_status(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    const struct run *run = job->run;
    int number = run_signal(run);
    const struct symptom *known = most_serious_fault(diagnosis, false);
    bool may_be_oom = known ? symptom_is(known, FINDING_JOB_WORKER_DIED) : number == SIGKILL;
    bool has_crashed = number == SIGSEGV || number == SIGBUS || number == SIGILL ||
                       number == SIGFPE || number == SIGABRT;
    if (run->saw_oom_kill && may_be_oom && !oom_killed_only_others(diagnosis))
        symptom_add(diagnosis, SIG_RUN_OOM_KILLED, &LOG_TIME_LIVE);
    else if (!known && job->notebook && job->notebook->has_died)
        blame_kernels_end(diagnosis, job, has_crashed);
    else if (!known && number && !run_has_verdict(run, FINDING_JOB_NAN_LOSS))
        blame_signal(diagnosis, run, has_crashed);
}

void judge_failed_job(struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->evidence->job;
    struct causes causes = possible_causes(diagnosis);
    LIST_EACH(symptom, diagnosis->symptoms) {
        symptom->is_placed |= !concerns_the_job(job, causes, symptom) ||
                              is_about_another_program(diagnosis, symptom) ||
                              is_unrelated_timeout(diagnosis, symptom);
        symptom->is_assumed = symptom_origin(symptom) == ORIGIN_KERNEL &&
                              symptom_is(symptom, FINDING_JOB_ILLEGAL_ACCESS) &&
                              !pid_in(job, symptom) && job->resources;
    }
    correct_kill(diagnosis);
    judge_hang(diagnosis);
    judge_status(diagnosis);
    if (!diagnosis->annotated)
        diagnosis->annotated = most_serious_fault(diagnosis, true);
    annotate_repeated_failures(diagnosis);

    /* It is then part of the failure, and no finding of its own. */
    LIST_EACH(symptom, diagnosis->symptoms) {
        if (symptom_has_signature(symptom, SIG_TORCH_DROPS_ASSERTS) && !symptom->is_placed &&
            diagnosis_has(diagnosis, FINDING_JOB_LAUNCH_FAILURE)) {
            annotation_add(diagnosis, SIG_RUN_DROPS_ASSERTS);
            symptom->is_placed = true;
        }
    }
}
