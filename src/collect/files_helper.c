#include "collect/files_helper.h"

#include "base/clock.h"
#include "collect/files_answers.h"
#include "collect/host/python_env.h"
#include "collect/saved_faults.h"
#include "os/capture.h"
#include "os/helper_child.h"
#include "os/paths.h"

/* A file server that was idle can take this long to respond. */
#define FILE_TIMEOUT_S 3.0
/* Any other argument names the Python to read. */
#define ONLY_FAULTS_ARG "--saved-faults"

static const char *chosen_python;

static void disk_space_send(enum disk_use use, const char *path)
{
    struct disk_space space;
    child_announce(path);
    if (path_measure_space(path, &space))
        CHILD_SEND(space_record, .disk_use = (int)use, .path = str_of(path),
                   .free_mib = space.free_mib, .total_mib = space.total_mib,
                   .free_files = space.free_files);
}

/* Home comes last, because it is the most likely to be on a file server. */
void disk_space_serve(char **args)
{
    (void)args;
    static const enum disk_use uses[] = {SPACE_SHARED_MEMORY, SPACE_TEMPORARY, SPACE_WORK,
                                         SPACE_HOME};
    ARRAY_EACH(use, uses)
        disk_space_send(*use, recorded_spaces[*use]);
}

/* One thread for each disk, and one more for Python. */
static void run_thread(void)
{
    unsigned use = child_thread_index() - 1;
    if (use < SPACE_COUNT)
        disk_space_send(use, path_of_disk_use(use));
    else
        python_send_frameworks(chosen_python);
    if (use == SPACE_HOME)
        saved_faults_serve();
}

void files_helper_serve(char **args)
{
    capture_leave();
    chosen_python = args[0];
    if (args[0] && strcmp(args[0], ONLY_FAULTS_ARG) == 0)
        saved_faults_serve();
    else
        child_run_threads(SPACE_COUNT + 1, run_thread);
}

void files_helper_start(struct collector *collector, struct helper *helper)
{
    const struct collect_options *options = collector->options;
    const char *arg = options->scope == COLLECT_ALL ? options->python : ONLY_FAULTS_ARG;
    if (capture_mode() != CAPTURE_REPLAYING)
        collector_start_helper(collector, helper, HELPER_FILES, (const char *[]){arg, NULL});
}

static void take_space(struct collector *collector, struct space_record sent)
{
    if (sent.disk_use >= 0 && sent.disk_use < SPACE_COUNT)
        collector->machine->spaces[sent.disk_use] =
            (struct disk_space){.path = arena_copy(&collector->evidence->arena, sent.path),
                                .free_mib = sent.free_mib,
                                .total_mib = sent.total_mib,
                                .free_files = sent.free_files};
}

static void take_record(struct collector *collector, const struct record *record,
                        struct buf *answers)
{
    if (capture_mode() == CAPTURE_SAVING)
        files_answers_add(answers, record);
    if (record->type == RECORD_WRONG_RESULTS)
        saved_faults_take(collector->evidence, RECORD_READ(wrong_results_record, record).line,
                          false);
    else if (record->type == RECORD_SPACE)
        take_space(collector, RECORD_READ(space_record, record));
    else
        collector_take_fact(collector, record);
}

void files_helper_collect(struct collector *collector, struct helper *helper)
{
    AUTO(buf_free) struct buf answers = {0};
    AUTO(buf_free) struct buf stuck_file = {0};
    struct record record;
    while (helper_next(helper, collector->deadline_s, FILE_TIMEOUT_S, &record))
        take_record(collector, &record, &answers);

    double stuck_after_s = fmin(FILE_TIMEOUT_S, collector->options->timeout_s) / 2;
    ARRAY_EACH(thread, helper->threads) {
        if (!thread->step[0])
            continue;
        RECORD_WRITE(&record, unchecked_record, str_of(thread->step),
                     str_of("it could not be read in time"));
        take_record(collector, &record, &answers);
        if (!thread->crash_signal && clock_monotonic_s() - thread->since_s > stuck_after_s) {
            stuck_file.len = 0;
            buf_puts(&stuck_file, thread->step);
        }
    }

    capture_text(FILES_ANSWERS_INPUT, &answers);
    if (capture_mode() == CAPTURE_REPLAYING)
        for (struct str lines = buf_str(&answers); files_answers_next(&lines, &record);)
            take_record(collector, &record, NULL);
    capture_text(STUCK_FILE_INPUT, &stuck_file);
    if (stuck_file.len)
        collector->machine->stuck_file =
            arena_copy(&collector->evidence->arena, buf_str(&stuck_file));
}
