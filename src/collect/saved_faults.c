#include "collect/saved_faults.h"

#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "os/file_server.h"
#include "os/helper_child.h"
#include "os/paths.h"
#include "os/safe_fs.h"
#include "os/sysroot.h"

#define WRONG_RESULTS_FILE "wrong-results" /* a line for each GPU: its UUID, and what happened */
#define GPUS_FILE "gpus"                   /* a line for each: its address */

static struct str read_file(struct buf *buf, bool is_root, const char *name)
{
    AUTO(arena_free) struct arena scratch = {0};
    const char *dir = path_of_default_box(&scratch, is_root);
    if (!dir || file_server_check(root_path("%s", dir).text, &(struct error){0}) < 0)
        return STR_EMPTY;
    return root_read_plain(buf, "%s/%s", dir, name);
}

static int write_file(const char *name, struct str lines, struct error *error)
{
    AUTO(arena_free) struct arena scratch = {0};
    bool is_root = geteuid() == 0;
    const char *dir = path_of_default_box(&scratch, is_root);
    if (!dir)
        return fail(error, "HOME is not set");
    if (file_server_check(root_path("%s", dir).text, error) < 0)
        return -1;
    AUTO(close_fd) int fd = safe_make_dir(root_path("%s", dir).text, is_root ? 0755 : 0700, error);
    return fd < 0 ? -1
                  : safe_replace(fd, name, lines, (struct file_options){0644, .is_durable = true},
                                 error);
}

static size_t count_lines(struct str lines)
{
    size_t count = 0;
    while (lines.len)
        count += str_split(&lines, '\n').len > 0;
    return count;
}

void saved_faults_add_wrong_results(const struct stage *stage, struct evidence *evidence)
{
    AUTO(arena_free) struct arena scratch = {0};
    AUTO(buf_free) struct buf lines = {0};
    bool has_new = false;
    STAGE_GPU_EACH(gpu, stage) {
        if (gpu->stage_error != STAGE_ERROR_WRONG || gpu->peer != NO_PEER)
            continue;
        if (!has_new)
            read_file(&lines, geteuid() == 0, WRONG_RESULTS_FILE);
        has_new = true;
        if (!str_has(buf_str(&lines), gpu->id.uuid))
            buf_printf(&lines, "%s in %s, on %s\n", gpu->id.uuid,
                       load_describe(&stage->load, &scratch),
                       format_time(&scratch, TO_THE_MINUTE, clock_read_s(CLOCK_REALTIME)));
    }
    struct error error;
    if (has_new && write_file(WRONG_RESULTS_FILE, buf_str(&lines), &error) < 0)
        evidence_add_unchecked(evidence, "the record of faulty GPUs", error.text, NULL);
}

static bool shows_all_gpus(const struct machine *machine)
{
    return machine->has_pci_topology && !machine->hides_gpus;
}

void saved_faults_keep_gpus(const struct evidence *evidence)
{
    AUTO(buf_free) struct buf before = {0};
    AUTO(buf_free) struct buf now = {0};
    char address[PCI_TEXT_BYTES];
    LIST_EACH(gpu, evidence->gpus)
        if (gpu->id.pci.known)
            buf_printf(&now, "%s\n", pci_print(gpu->id.pci, address));
    struct str known = read_file(&before, true, GPUS_FILE);
    if (geteuid() == 0 && shows_all_gpus(evidence->machine) &&
        count_lines(buf_str(&now)) >= count_lines(known) &&
        !str_equal(str_trim(buf_str(&now)), known))
        write_file(GPUS_FILE, buf_str(&now), &(struct error){0});
}

int saved_faults_clear(struct error *error)
{
    AUTO(arena_free) struct arena scratch = {0};
    AUTO(buf_free) struct buf buf = {0};
    const char *dir = path_of_default_box(&scratch, geteuid() == 0);
    int count = (int)count_lines(read_file(&buf, geteuid() == 0, WRONG_RESULTS_FILE));
    static const char *const names[] = {WRONG_RESULTS_FILE, GPUS_FILE};
    ARRAY_EACH(name, names)
        if (dir && read_file(&buf, geteuid() == 0, *name).len &&
            unlink(root_path("%s/%s", dir, *name).text) < 0)
            return fail_errno(error, *name);
    return count;
}

void saved_faults_take(struct evidence *evidence, struct str line, bool is_from_root)
{
    struct str uuid = str_split(&line, ' ');
    LIST_EACH(gpu, evidence->gpus) {
        if (uuid.len && str_is(uuid, gpu->id.uuid) && !gpu->wrong_results) {
            gpu->wrong_results = arena_copy(&evidence->arena, line);
            gpu->root_saw_wrong_results = is_from_root;
        }
    }
}

void saved_faults_serve(void)
{
    AUTO(buf_free) struct buf buf = {0};
    for (struct str lines = geteuid() == 0 ? STR_EMPTY : read_file(&buf, false, WRONG_RESULTS_FILE);
         lines.len;)
        CHILD_SEND(wrong_results_record, .line = str_take(str_split(&lines, '\n'), 200));
}

void saved_faults_collect(struct evidence *evidence)
{
    AUTO(buf_free) struct buf buf = {0};
    for (struct str lines = read_file(&buf, true, WRONG_RESULTS_FILE); lines.len;)
        saved_faults_take(evidence, str_split(&lines, '\n'), true);

    /* A new BIOS can change every address, so only a lower count shows that one is missing. */
    struct str addresses = read_file(&buf, true, GPUS_FILE);
    if (!shows_all_gpus(evidence->machine) || count_lines(addresses) <= evidence->gpus.count)
        return;
    while (addresses.len) {
        struct gpu_id id = {.pci = pci_parse(str_split(&addresses, '\n')), .index = NO_INDEX};
        if (id.pci.known && !evidence_find_gpu(evidence, &id))
            *LIST_NEW(&evidence->arena, &evidence->machine->missing_gpus) = id.pci;
    }
}
