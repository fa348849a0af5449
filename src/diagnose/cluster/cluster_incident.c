#include "diagnose/cluster/cluster_incident.h"

#include "base/buf.h"
#include "base/format.h"
#include "diagnose/diagnose.h"
#include "diagnose/engine/diagnosis.h"

/* Ranks wait for a lost peer for up to half an hour by default. */
#define REACH_S 3600.0
/* srun's tasks start within this time of each other. A greater difference is clock skew. */
#define LAUNCH_SPREAD_S 5.0
/* A quiet run's record is saved once a minute, so a shorter gap means nothing. */
#define MIN_SILENCE_S 90.0
#define SLOWEST_END_S 300.0
#define MAX_HOSTS_NAMED 3

static const struct node_failure *anchor_of(const struct cluster *cluster, double at_s,
                                            double since_s)
{
    const struct node_failure *anchor = NULL;
    double least_s = at_s ? REACH_S : INFINITY;
    LIST_EACH(node, cluster->nodes) {
        LIST_EACH(failure, node->failures) {
            double distance_s = since_s ? failure->at_s : -failure->at_s;
            if (at_s)
                distance_s = fabs(failure->at_s - at_s);
            if (node_failure_is_primary(failure) && failure->at_s >= since_s &&
                distance_s < least_s) {
                anchor = failure;
                least_s = distance_s;
            }
        }
    }
    return anchor;
}

/* By that host's clock, or NAN if it had no part in it. One host may have several boxes. */
static double launched_s(const struct cluster *cluster, const char *host, const char *name)
{
    double first_s = NAN;
    LIST_EACH(node, cluster->nodes)
        if (name && strcmp(node->host, host) == 0)
            LIST_EACH(launch, node->launches)
                first_s = strcmp(launch->name, name) == 0 ? fmin(first_s, launch->at_s) : first_s;
    return first_s;
}

/* `launch_s` is when the anchor's job began. */
static bool is_part(const struct node_failure *anchor, double launch_s,
                    const struct aligned_failure *aligned)
{
    const struct node_failure *failure = aligned->failure;
    bool is_near = fabs(aligned->at_s - anchor->at_s) < REACH_S;
    if (!anchor->launch)
        return is_near && node_failure_is_primary(failure);
    if (failure->kind == NODE_FAULT)
        return is_near && !isnan(aligned->skew_s) && aligned->at_s >= launch_s;
    return failure->launch && strcmp(anchor->launch, failure->launch) == 0;
}

/* Whether it is what a rank reports when another rank has failed. */
static bool is_secondary(const struct node_failure *failure)
{
    const struct finding_kind *kind = finding_kind_named(str_of(failure->id));
    return kind && (kind->traits & TRAIT_SECONDARY);
}

static int compare_times(const void *a, const void *b)
{
    return compare_numbers((*(struct aligned_failure *const *)a)->at_s,
                           (*(struct aligned_failure *const *)b)->at_s);
}

/* Slurm kills the rest of a failed job, which ends their records just as a crash would. */
static void drop_late_silences(struct cluster_incident *incident)
{
    double first_failure_s = INFINITY;
    LIST_EACH(aligned, incident->aligned)
        if (node_failure_is_primary(aligned->failure))
            first_failure_s = fmin(first_failure_s, aligned->at_s);
    LIST_KEEP(aligned, incident->aligned,
              aligned->failure->kind != NODE_WENT_SILENT ||
                  aligned->at_s + MIN_SILENCE_S < first_failure_s);
}

/* The rank at fault can exit later than the ranks that failed because of it, so a cause goes first
 * even if it is later. */
static void lead_with_cause(struct cluster_incident *incident)
{
    struct aligned_failure **aligned = incident->aligned.items;
    for (size_t i = 0; i < incident->aligned.count; i++) {
        if (!is_secondary(aligned[i]->failure) &&
            aligned[i]->at_s <= aligned[0]->at_s + SLOWEST_END_S) {
            LIST_MOVE_TO_FRONT(incident->aligned, i);
            return;
        }
    }
}

struct cluster_incident cluster_incident_find(const struct cluster *cluster, double at_s,
                                              double since_s, struct arena *arena)
{
    struct cluster_incident incident = {cluster};
    const struct node_failure *anchor = anchor_of(cluster, at_s, since_s);
    if (!anchor)
        return incident;

    double launch_s = launched_s(cluster, anchor->node->host, anchor->launch);
    LIST_EACH(node, cluster->nodes) {
        double skew_s = launched_s(cluster, node->host, anchor->launch) - launch_s;
        skew_s = fabs(skew_s) < LAUNCH_SPREAD_S ? 0 : skew_s;
        LIST_EACH(failure, node->failures) {
            struct aligned_failure aligned = {failure, skew_s,
                                              failure->at_s - (isnan(skew_s) ? 0 : skew_s)};
            if (is_part(anchor, launch_s, &aligned))
                *LIST_NEW(arena, &incident.aligned) = aligned;
        }
    }
    drop_late_silences(&incident);
    LIST_SORT(incident.aligned, compare_times);
    lead_with_cause(&incident);
    return incident;
}

/* "node2, node3, node7 and 5 more": the hosts with that finding, not counting the first failure. */
static const char *hosts_with(const struct cluster_incident *incident, const char *id,
                              struct arena *arena)
{
    LIST(const char) hosts = {0};
    LIST_EACH(aligned, incident->aligned) {
        const char *host = aligned->failure->node->host;
        if (aligned != incident->aligned.items[0] && strcmp(aligned->failure->id, id) == 0 &&
            !LIST_ANY(known, hosts, strcmp(known, host) == 0))
            LIST_APPEND(arena, &hosts, host);
    }
    AUTO(buf_free) struct buf text = {0};
    for (size_t i = 0; i < MIN(hosts.count, MAX_HOSTS_NAMED); i++) {
        const char *separator = i + 1 == hosts.count ? " and " : ", ";
        buf_printf(&text, "%s%s", i ? separator : "", hosts.items[i]);
    }
    if (hosts.count > MAX_HOSTS_NAMED)
        buf_printf(&text, " and %zu more", hosts.count - MAX_HOSTS_NAMED);
    return arena_copy(arena, buf_str(&text));
}

static void cite(struct report *report, const char *text)
{
    finding_cite(report->findings.items[0], &report->arena, text)->is_essential = true;
}

/* Only within one job is it known that one thing led to another. */
static void list_other_nodes(const struct cluster_incident *incident, struct report *report)
{
    struct arena *arena = &report->arena;
    const struct aligned_failure *first = incident->aligned.items[0];
    LIST(const char) listed = {0};
    LIST_EACH(aligned, incident->aligned) {
        const struct node_failure *failure = aligned->failure;
        if (aligned == first || LIST_ANY(id, listed, strcmp(id, failure->id) == 0))
            continue;
        LIST_APPEND(arena, &listed, failure->id);
        const char *text =
            arena_printf(arena, "%s: %s", hosts_with(incident, failure->id, arena), failure->title);
        if (failure->launch && failure->kind != NODE_FAULT)
            *LIST_NEW(arena, &report->findings.items[0]->consequences) =
                (struct consequence){failure->id, text, finding_kind_named(str_of(failure->id))};
        else
            cite(report,
                 arena_printf(arena, "%s later, on %s",
                              format_duration(arena, fmax(aligned->at_s - first->at_s, 0)), text));
    }
}

static void cite_clock_skew(const struct cluster_incident *incident, struct report *report)
{
    struct arena *arena = &report->arena;
    const struct aligned_failure *first = incident->aligned.items[0];
    /* The next failure on another host that could equally be the cause. */
    const struct aligned_failure *other =
        LIST_FIND(next, incident->aligned,
                  strcmp(next->failure->node->host, first->failure->node->host) != 0 &&
                      is_secondary(next->failure) == is_secondary(first->failure));
    if (!other)
        return;
    const char *host = other->failure->node->host;
    double lead_s = other->at_s - first->at_s;
    if (isnan(first->skew_s + other->skew_s))
        *LIST_NEW(arena, &report->not_checked) = (struct unchecked){
            "the nodes' clocks",
            arena_printf(arena,
                         "only a job under 'srun gpuwhy run' lets gpuwhy compare them; if the "
                         "clock of %s is over %s ahead, it failed first",
                         host, format_duration(arena, lead_s))};
    else if (lead_s < MIN_SKEW_S)
        cite(report, arena_printf(arena, "%s " TOO_CLOSE_TO_CALL, host, MIN_SKEW_S));
    else if (other->failure->at_s < first->failure->at_s)
        cite(report, arena_printf(arena,
                                  "%s only seems to have failed earlier: by the job's launch, "
                                  "its clock is %s behind",
                                  host, format_duration(arena, first->skew_s - other->skew_s)));
}

static void list_hosts_and_gaps(const struct cluster *cluster, struct report *report)
{
    LIST_EACH(node, cluster->nodes)
        LIST_APPEND(&report->arena, &report->private_names, node->host);
    LIST_EACH(gap, cluster->unchecked)
        LIST_APPEND(&report->arena, &report->not_checked, gap);
}

void diagnose_nodes(const struct cluster *cluster, struct report *report)
{
    struct arena *arena = &report->arena;
    const struct node_failure *latest = NULL;
    size_t failed = 0;
    LIST_EACH(node, cluster->nodes) {
        failed += node->stops || node->faults;
        LIST_EACH(failure, node->failures)
            if (failure->kind == NODE_FAULT && (!latest || failure->at_s > latest->at_s))
                latest = failure;
    }
    list_hosts_and_gaps(cluster, report);
    if (!latest) {
        report->summary = "No crash and no fault is on record for any of these nodes.";
        return;
    }
    struct finding *finding =
        report_add_finding(report, latest->id, SEVERITY_FAULT, CONFIDENCE_CERTAIN);
    finding->title =
        arena_printf(arena, "A crash or a fault is on record for %zu of %zu node%s", failed,
                     cluster->nodes.count, cluster->nodes.count == 1 ? "" : "s");
    finding->meaning = arena_printf(arena, "The latest, %s: %s.",
                                    format_time(arena, TO_THE_SECOND, latest->at_s), latest->title);
}

void cluster_incident_report(const struct cluster_incident *incident, struct report *report)
{
    struct arena *arena = &report->arena;
    list_hosts_and_gaps(incident->cluster, report);
    if (!incident->aligned.count)
        report->summary =
            "No crash, fault or failed run is on record for that time on any of these nodes.";
    if (!incident->aligned.count || !report->findings.count)
        return;

    const struct node_failure *first = incident->aligned.items[0]->failure;
    struct finding *finding = report->findings.items[0];
    finding->host = first->node->host;
    finding->rank = finding->rank == NO_RANK ? first->rank : finding->rank;
    cite(report, arena_printf(arena, "the first failure is in the black box %s", first->node->dir));
    list_other_nodes(incident, report);
    cite_clock_skew(incident, report);
}
