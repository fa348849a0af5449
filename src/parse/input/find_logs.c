/* Before glibc 2.23, <fts.h> rejects this macro. It changes nothing on a 64-bit system. */
#ifdef __LP64__
#undef _FILE_OFFSET_BITS
#endif

#include "parse/input/find_logs.h"

#include <errno.h>
#include <fts.h>
#include <search.h>
#include <sys/stat.h>

#include "model/knowledge.h"

#define MAX_LOGS 50000
#define MAX_ENTRIES (20 * (size_t)MAX_LOGS)

struct file_id {
    uint64_t device, inode;
};

struct walk {
    FTS *fts;
    struct log_list *list;
    void *visited; /* a tsearch() tree of file ids */
};

bool logs_skip_name(struct str name)
{
    return pattern_in(patterns[PATTERN_NOT_A_LOG], name);
}

int logs_check_count(size_t logs, size_t entries, struct error *error)
{
    if (logs > MAX_LOGS || entries > MAX_ENTRIES)
        return fail(error, "it has more than %d files; pass only the logs", MAX_LOGS);
    return 0;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct file_id));
}

static bool is_first_visit(struct walk *walk, const struct stat *status)
{
    struct file_id *id = ARENA_NEW(&walk->list->arena, struct file_id);
    *id = (struct file_id){.device = status->st_dev, .inode = status->st_ino};
    struct file_id **known = tsearch(id, &walk->visited, compare_ids);
    if (!known)
        out_of_memory();
    return *known == id;
}

static void keep_id(void *id_in_arena)
{
    (void)id_in_arena;
}

static int add_file(struct log_list *list, const FTSENT *entry, uint64_t bytes, const char *problem)
{
    struct arena *arena = &list->arena;
    *LIST_NEW(arena, &list->files) =
        (struct log_file){.path = arena_copy(arena, str_of(entry->fts_path)),
                          .problem = problem ? arena_copy(arena, str_of(problem)) : NULL};
    list->total_bytes += bytes;
    return FTS_SKIP;
}

/* Returns the instruction for fts_set(). */
static int visit(struct walk *walk, const FTSENT *entry)
{
    struct log_list *list = walk->list;
    if (entry->fts_level > FTS_ROOTLEVEL && logs_skip_name(str_of(entry->fts_name))) {
        list->skipped++;
        return FTS_SKIP;
    }
    if (entry->fts_errno)
        return add_file(list, entry, 0, strerror(entry->fts_errno));
    if (entry->fts_info == FTS_DC)
        return add_file(list, entry, 0, "it links back to a parent directory, and is not followed");

    struct stat status;
    if (stat(entry->fts_path, &status) < 0)
        return add_file(list, entry, 0, strerror(errno));
    if (S_ISDIR(status.st_mode) && entry->fts_info != FTS_D) /* a link, unless it just changed */
        return entry->fts_info == FTS_SL ? FTS_FOLLOW : FTS_AGAIN;
    if (!S_ISDIR(status.st_mode) && (!S_ISREG(status.st_mode) || status.st_size == 0)) {
        list->skipped++;
        return FTS_SKIP;
    }
    if (!is_first_visit(walk, &status))
        return FTS_SKIP;
    if (S_ISREG(status.st_mode))
        return add_file(list, entry, (uint64_t)status.st_size, NULL);
    return entry->fts_level < LOGS_MAX_DEPTH ? 0 : add_file(list, entry, 0, LOGS_TOO_DEEP);
}

int logs_find(struct log_list *list, const char *path, struct error *error)
{
    /* With FTS_LOGICAL, fts would call stat() on every image of a data set before we skip it. */
    int options = FTS_PHYSICAL | FTS_NOSTAT | FTS_COMFOLLOW | FTS_NOCHDIR;
    char *roots[] = {(char *)path, NULL};
    struct walk walk = {.fts = fts_open(roots, options, compare_names), .list = list};
    if (!walk.fts)
        return fail_errno(error, "cannot open it");

    int status = 0;
    size_t entries = 0;
    for (FTSENT *entry; status == 0 && (entry = fts_read(walk.fts));) {
        if (entry->fts_info == FTS_DP)
            continue;
        fts_set(walk.fts, entry, visit(&walk, entry));
        status = logs_check_count(list->files.count, ++entries, error);
    }
    fts_close(walk.fts);
    tdestroy(walk.visited, keep_id);
    if (status < 0)
        log_list_free(list);
    return status;
}

void log_list_free(struct log_list *list)
{
    arena_free(&list->arena);
    *list = (struct log_list){0};
}
