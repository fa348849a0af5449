/* Before glibc 2.23, <fts.h> rejects this macro. It changes nothing on a 64-bit system. */
#ifdef __LP64__
#undef _FILE_OFFSET_BITS
#endif

#include "run/checkpoints/checkpoints.h"

#include <fts.h>
#include <math.h>

#include "run/checkpoints/directory_formats.h"
#include "run/checkpoints/file_formats.h"

#define MAX_DEPTH 6
#define MAX_ENTRIES 200000
#define MAX_CHECKED 256
/* Of tensors, to compare with their checksums. The newest checkpoints get it. */
#define BUDGET_BYTES (512 * MIB)

#define SKIPPED_NAMES ".*|site-packages|dist-packages|node_modules|__pycache__"
#define LIKELY_NAMES "*checkpoint*|*ckpt*|out*|run*|*logs|save*|result*|exp*|model*"

struct candidate {
    struct checkpoint checkpoint;
    enum directory_format format; /* DIRECTORY_NONE for a file */
    bool is_checked, is_from_trainer;
};

struct search {
    LIST(struct candidate) candidates;
    size_t entries, checked;
    uint64_t budget;
    bool is_partial;
    struct arena arena;
};

/* A data set can use up the limit on entries, so the likely places come first. */
static int compare_entries(const FTSENT **a, const FTSENT **b)
{
    int order = 0;
    if ((*a)->fts_info == FTS_D || (*b)->fts_info == FTS_D)
        order = ((*b)->fts_info == FTS_D && name_matches((*b)->fts_name, LIKELY_NAMES)) -
                ((*a)->fts_info == FTS_D && name_matches((*a)->fts_name, LIKELY_NAMES));
    return order ? order : strverscmp((*b)->fts_name, (*a)->fts_name);
}

static int compare_newest_first(const void *a, const void *b)
{
    const struct checkpoint *x = &(*(struct candidate *const *)a)->checkpoint;
    const struct checkpoint *y = &(*(struct candidate *const *)b)->checkpoint;
    int order = compare_numbers(y->modified_s, x->modified_s);
    if (!order)
        order = compare_numbers(fmax(y->step, -1), fmax(x->step, -1));
    return order ? order : strverscmp(y->path, x->path);
}

static void add_candidate(struct search *search, const char *path, enum directory_format format,
                          double modified_s)
{
    if (isnan(modified_s))
        return;
    *LIST_NEW(&search->arena, &search->candidates) =
        (struct candidate){.checkpoint = {.path = arena_copy(&search->arena, str_of(path)),
                                          .step = step_in_name(path),
                                          .modified_s = modified_s},
                           .format = format};
}

/* Returns whether to search the directories in it. */
static bool visit_directory(struct search *search, const FTSENT *entry)
{
    bool is_top = entry->fts_level == FTS_ROOTLEVEL;
    if (!is_top && name_matches(entry->fts_name, SKIPPED_NAMES))
        return false;
    if (entry->fts_level > MAX_DEPTH || search->entries > MAX_ENTRIES) {
        search->is_partial = true;
        return false;
    }
    AUTO(arena_free) struct arena scratch = {0};
    struct listing dir = listing_read(entry->fts_path, &scratch);
    search->entries += dir.names.count;
    search->is_partial |= dir.is_partial;
    if (!is_top && (listing_has(&dir, "pyvenv.cfg") || listing_has(&dir, "conda-meta")))
        return false;

    enum directory_format format = directory_format_of(&dir);
    if (format != DIRECTORY_NONE) {
        add_candidate(search, dir.path, format, listing_modified_s(&dir));
        return false;
    }
    LIST_EACH(name, dir.names) {
        /* Transformers saves its arguments with torch.save, beside the final model. */
        if (!has_checkpoint_suffix(str_of(name)) || name_matches(name, ".*|training_args.bin"))
            continue;
        const char *path = listing_path(&dir, name);
        add_candidate(search, path, DIRECTORY_NONE, file_modified_s(path));
    }
    return !dir.is_partial; /* fts would read all of it into memory */
}

static void find_candidates(struct search *search, struct str dir)
{
    while (dir.len > 1 && str_ends(dir, "/"))
        dir.len--;
    char *roots[] = {(char *)arena_copy(&search->arena, dir), NULL};
    int options = FTS_PHYSICAL | FTS_NOSTAT | FTS_COMFOLLOW | FTS_NOCHDIR;
    FTS *fts = fts_open(roots, options, compare_entries);
    if (!fts)
        return;
    for (FTSENT *entry; (entry = fts_read(fts));)
        if (entry->fts_info == FTS_D && !visit_directory(search, entry))
            fts_set(fts, entry, FTS_SKIP);
    fts_close(fts);
}

static void check_file(struct candidate *candidate, uint64_t *budget, struct arena *arena)
{
    struct checkpoint *checkpoint = &candidate->checkpoint;
    struct file_check file = check_tensor_file(checkpoint->path, budget);
    if (file.is_lightning && !file.has_lightning_optimizer) {
        file.state = CHECKPOINT_UNKNOWN;
        file.problem = "has only weights, and Lightning cannot resume from it";
    } else if (file.state == CHECKPOINT_WHOLE &&
               name_matches(path_name(str_of(checkpoint->path)).ptr, "*-0*-of-0*")) {
        file.state = CHECKPOINT_UNKNOWN;
        file.problem = "is one shard of several";
    }
    checkpoint->state = file.state;
    checkpoint->why = file.problem ? arena_printf(arena, "it %s", file.problem) : NULL;
    if (!isnan(file.step))
        checkpoint->step = file.step;
    candidate->is_from_trainer = file.is_lightning;
}

static void check_candidate(struct search *search, struct candidate *candidate)
{
    if (search->checked == MAX_CHECKED) {
        search->is_partial = true;
        return;
    }
    search->checked++;
    candidate->is_checked = true;
    candidate->is_from_trainer = candidate->format != DIRECTORY_NONE;
    if (candidate->is_from_trainer)
        check_directory(candidate->format, &candidate->checkpoint, &search->budget, &search->arena);
    else
        check_file(candidate, &search->budget, &search->arena);
}

static bool is_ckpt_file(const struct candidate *candidate)
{
    return candidate->format == DIRECTORY_NONE &&
           str_ends(str_of(candidate->checkpoint.path), ".ckpt");
}

/* A torn file does not say who wrote it. It counts as Lightning's by its suffix, unless only a
 * plain script is seen to use that suffix here. */
static void attribute_torn_files(struct search *search)
{
    bool has_lightning = false, has_plain = false;
    LIST_EACH(item, search->candidates) {
        if (!item->is_checked || !is_ckpt_file(item))
            continue;
        has_lightning |= item->is_from_trainer;
        has_plain |= !item->is_from_trainer && item->checkpoint.state == CHECKPOINT_WHOLE;
    }
    LIST_EACH(item, search->candidates)
        if (is_ckpt_file(item) && item->checkpoint.state == CHECKPOINT_TORN)
            item->is_from_trainer = has_lightning || !has_plain;
}

struct checkpoint_list checkpoints_find(const char *dir, struct arena *arena)
{
    struct search search = {.budget = BUDGET_BYTES};
    find_candidates(&search, str_of(dir));
    LIST_SORT(search.candidates, compare_newest_first);

    /* Plain files may be a whole data set, so they are opened only if there is nothing better. */
    LIST_EACH(item, search.candidates)
        if (item->format != DIRECTORY_NONE || is_ckpt_file(item))
            check_candidate(&search, item);
    attribute_torn_files(&search);
    if (!LIST_ANY(item, search.candidates, item->is_from_trainer))
        LIST_EACH(item, search.candidates)
            if (!item->is_checked)
                check_candidate(&search, item);
    bool has_trainer = LIST_ANY(item, search.candidates, item->is_from_trainer);
    LIST_KEEP(item, search.candidates, has_trainer ? item->is_from_trainer : item->is_checked);
    LIST_SORT(search.candidates, compare_newest_first);

    struct checkpoint_list found = {.is_partial = search.is_partial};
    LIST_EACH(item, search.candidates) {
        struct checkpoint *checkpoint = LIST_NEW(arena, &found.list);
        *checkpoint = item->checkpoint;
        checkpoint->path = arena_copy(arena, str_of(checkpoint->path));
        if (checkpoint->why)
            checkpoint->why = arena_copy(arena, str_of(checkpoint->why));
    }
    arena_free(&search.arena);
    return found;
}
