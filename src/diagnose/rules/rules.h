/* The rules, by topic. diagnose/rule_table.c has their order, and when each one runs. */
#pragma once

#include "diagnose/classify/leak_culprit.h"
#include "diagnose/classify/rank_set.h"
#include "diagnose/engine/diagnosis.h"
#include "model/stacks.h"

/* log/ */
void add_message_symptoms(struct diagnosis *diagnosis);
/* Completes the GPUs that symptoms know only by address. */
void identify_gpus(struct diagnosis *diagnosis);
void discount_other_gpus(struct diagnosis *diagnosis);
void judge_pci_errors(struct diagnosis *diagnosis);
void judge_missing_shutdowns(struct diagnosis *diagnosis);
void judge_exception_topics(struct diagnosis *diagnosis);
void judge_last_errors(struct diagnosis *diagnosis);
/* Whether `at` is in the shutdown of a run that reached its target. */
bool log_is_after_success(const struct evidence *evidence, const struct log_time *at);
void judge_survived_errors(struct diagnosis *diagnosis);
void judge_old_live_messages(struct diagnosis *diagnosis);
void judge_old_pasted_messages(struct diagnosis *diagnosis);
void discount_old_installs(struct diagnosis *diagnosis);

/* Whether that signature matched in the same input, more than `lines` lines after `at`. */
bool log_has_later(const struct evidence *evidence, enum signature_id id, const struct log_time *at,
                   uint64_t lines);

/* gpu/ */
void judge_gpu_health(struct diagnosis *diagnosis);
void rule_out_gpu_heat(struct diagnosis *diagnosis);
void judge_reboot_requests(struct diagnosis *diagnosis);
void judge_driver(struct diagnosis *diagnosis);
void judge_cuda_start(struct diagnosis *diagnosis);
void judge_processes(struct diagnosis *diagnosis);
void judge_holders(struct diagnosis *diagnosis);
void judge_shared_memory(struct diagnosis *diagnosis);
void judge_sharing(struct diagnosis *diagnosis);
void judge_numbering(struct diagnosis *diagnosis);
void judge_rocm_setup(struct diagnosis *diagnosis);

/* A symptom about a process, and what it holds of a GPU. `gpu` may be NULL. */
struct symptom *symptom_on_process(struct diagnosis *diagnosis, enum signature_id id,
                                   const struct process *process, const struct gpu *gpu);

/* host/ */
void judge_host_resources(struct diagnosis *diagnosis);
void judge_power_supply(struct diagnosis *diagnosis);

/* job/ */
void judge_versions(struct diagnosis *diagnosis);
void judge_past_leaks(struct diagnosis *diagnosis);
void forecast_leaks(struct diagnosis *diagnosis);
void judge_leaks_at_exit(struct diagnosis *diagnosis);
void judge_stalled_gpus(struct diagnosis *diagnosis);
void judge_out_of_memory(struct diagnosis *diagnosis);
void judge_memory_contents(struct diagnosis *diagnosis);
void judge_host_leak(struct diagnosis *diagnosis);

void judge_guard_stop(struct diagnosis *diagnosis);
void judge_new_processes(struct diagnosis *diagnosis);
void judge_nan_loss(struct diagnosis *diagnosis);
void judge_slow_job(struct diagnosis *diagnosis);
void judge_hang(struct diagnosis *diagnosis);
void judge_failed_job(struct diagnosis *diagnosis);
void annotate_repeated_failures(struct diagnosis *diagnosis);
void compare_with_good_run(struct diagnosis *diagnosis);
void judge_failed_kernels(struct diagnosis *diagnosis);
void offer_rerun(struct diagnosis *diagnosis);
void offer_rerun_for_ranks(struct diagnosis *diagnosis);
void judge_collective_dumps(struct diagnosis *diagnosis);

/* Adds a symptom about the rank that keeps the others waiting. NULL if their calls show none. */
struct symptom *blame_rank(struct diagnosis *diagnosis, const struct stack_list *stacks);
/* The same without dumps, from the messages about timeouts. */
struct symptom *blame_rank_by_timeouts(struct diagnosis *diagnosis);
/* Sets the value `name`, and NAME_many if there are several. */
void symptom_set_ranks(struct symptom *symptom, const char *name, struct rank_set set,
                       struct arena *arena);

bool is_fragmented(double idle_mib, double wanted_mib, double total_mib);
/* As "train.py:8" or "train.py:8 or train.py:12"; NULL if it has none. */
const char *format_lines(struct arena *arena, const struct memory_owner *owner);
/* Sets "owner_name", "owner_line", "held", "tensors" and "graphs", if there is a culprit. */
void symptom_set_culprit(struct diagnosis *diagnosis, struct symptom *symptom,
                         struct leak_culprit culprit);

/* crash/. The first adds the symptom that the others annotate. */
void judge_incident(struct diagnosis *diagnosis);
void annotate_power(struct diagnosis *diagnosis);
void annotate_inventory(struct diagnosis *diagnosis);
void annotate_readings_before_crash(struct diagnosis *diagnosis);
void annotate_ram_before_crash(struct diagnosis *diagnosis);
void annotate_repeated_crashes(struct diagnosis *diagnosis);
void annotate_boot_changes(struct diagnosis *diagnosis);

/* The last `span_s` seconds before the incident. If the readings end earlier, its count is 0 and
 * the rest is NAN. */
struct bucket span_before_incident(const struct diagnosis *diagnosis, const struct series *series,
                                   double span_s);

/* stress/ */
void judge_deep_check(struct diagnosis *diagnosis);
void judge_stress(struct diagnosis *diagnosis);
void annotate_stress(struct diagnosis *diagnosis);

/* Returns whether any stage of that session failed. */
bool judge_stress_session(struct diagnosis *diagnosis, double session_s);
/* Such as "on GPUs 0 and 1, each alone, at up to 500 W"; NULL if no stage of that kind passed. */
const char *describe_passes(struct diagnosis *diagnosis, double session_s, enum stage_kind kind);
