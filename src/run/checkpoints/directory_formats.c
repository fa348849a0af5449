#include "run/checkpoints/directory_formats.h"

#include <limits.h>
#include <math.h>

#include "run/checkpoints/file_bytes.h"
#include "run/checkpoints/file_formats.h"
#include "run/checkpoints/pickle_scan.h"

#define MAX_SUBDIRECTORIES 64
#define MAX_TAG_BYTES 256

#define TRAINER_STATE "trainer_state.json"
#define INCOMPLETE_MARK "checkpoint-is-incomplete.txt"
#define ACCELERATE_STATE "random_states_0.pkl"
#define WEIGHTS "*model*.safetensors|*model*.bin"
#define SHARED_STATE "optimizer*|scheduler*|scaler.pt"
#define RNG_STATE "rng_state*.pth|random_states_*.pkl"
#define TRAINING_STATE SHARED_STATE "|" RNG_STATE
#define DEEPSPEED_STATE "*model_states.pt|*optim_states.pt"
#define ZERO_RANK "zero_pp_rank_"
#define ZERO_SHARDS "*" ZERO_RANK "*_optim_states.pt"

struct check {
    struct checkpoint *checkpoint;
    struct arena *arena; /* the caller's */
    struct arena scratch;
    uint64_t *budget;
    bool has_weights;
    double data_parallel_ranks; /* by DeepSpeed's own record, or NAN */
};

/* Keeps the first problem, but one that proves it torn replaces one that leaves it unknown. */
static void report(struct check *check, enum checkpoint_state state, const struct listing *dir,
                   const char *name, const char *problem)
{
    struct checkpoint *checkpoint = check->checkpoint;
    if (state == CHECKPOINT_WHOLE || state == checkpoint->state ||
        checkpoint->state == CHECKPOINT_TORN)
        return;
    struct str inner = str_skip(str_of(dir->path), strlen(checkpoint->path) + 1);
    checkpoint->state = state;
    checkpoint->why = arena_printf(check->arena, "%.*s%s%s %s", STR_ARG(inner),
                                   inner.len ? "/" : "", name, problem);
}

static bool require(struct check *check, const struct listing *dir, const char *name)
{
    bool is_there = listing_has(dir, name);
    if (!is_there)
        report(check, CHECKPOINT_TORN, dir, name, "is missing");
    return is_there;
}

/* Returns a new reference, or NULL after it has reported why. */
static json_t *read_json(struct check *check, const struct listing *dir, const char *name)
{
    json_t *object = NULL;
    struct file_check file = check_json_file(listing_path(dir, name), &object);
    report(check, file.state, dir, name, file.problem);
    return object;
}

static void check_shard_index(struct check *check, const struct listing *dir, const char *name)
{
    json_auto_t *index = read_json(check, dir, name);
    const char *tensor;
    json_t *shard;
    json_object_foreach(json_object_get(index, "weight_map"), tensor,
                        shard) if (json_is_string(shard))
        require(check, dir, json_string_value(shard));
}

static void check_tensors(struct check *check, const struct listing *dir, const char *name)
{
    struct file_check file = check_tensor_file(listing_path(dir, name), check->budget);
    /* A script may add files of its own, in any format. */
    if (file.state == CHECKPOINT_TORN ||
        name_matches(name, WEIGHTS "|" TRAINING_STATE "|" DEEPSPEED_STATE))
        report(check, file.state, dir, name, file.problem);
    if (isnan(check->checkpoint->step))
        check->checkpoint->step = file.step;

    if (!isnan(file.data_parallel_ranks) && name_matches(name, "*mp_rank_00_model_states.pt")) {
        check->data_parallel_ranks = file.data_parallel_ranks;
        size_t shards = listing_count(dir, ZERO_SHARDS);
        if (shards && (double)shards < file.data_parallel_ranks)
            report(check, CHECKPOINT_TORN, dir, "*_optim_states.pt", "is missing for some ranks");
    }
}

struct data_file {
    const char *name;
    uint64_t size;
};

/* The metadata gives each item's place as a dict of relative_path, offset and length. */
static void check_data_files(struct check *check, const struct listing *dir, struct str metadata)
{
    AUTO(pickle_scan_free) struct pickle_scan scan = {.rest = metadata};
    struct data_file data = {0};
    uint64_t offset = 0;
    while (check->checkpoint->state != CHECKPOINT_TORN && pickle_scan_next(&scan)) {
        const struct pickle_token *token = &scan.token;
        if (token->kind == TOKEN_TEXT && str_is(scan.key, "relative_path")) {
            if (data.name && str_is(token->text, data.name))
                continue;
            data.name = arena_copy(&check->scratch, str_take(token->text, NAME_MAX));
            if (!require(check, dir, data.name))
                return;
            AUTO(file_bytes_close)
            struct file_bytes file = file_bytes_open(listing_path(dir, data.name));
            data.size = file.size;
            if (file.fd < 0) {
                report(check, CHECKPOINT_UNKNOWN, dir, data.name, "cannot be read");
                return;
            }
        } else if (token->kind == TOKEN_INTEGER && str_is(scan.key, "offset")) {
            offset = token->number;
        } else if (token->kind == TOKEN_INTEGER && str_is(scan.key, "length") && data.name) {
            if (offset + token->number > data.size)
                report(check, CHECKPOINT_TORN, dir, data.name, "is cut short");
        }
    }
    if (!scan.is_complete)
        report(check, CHECKPOINT_TORN, dir, ".metadata", "is cut short");
    else if (!data.name)
        report(check, CHECKPOINT_UNKNOWN, dir, ".metadata", "names no files");
}

static void check_distributed(struct check *check, const struct listing *dir)
{
    if (!listing_has(dir, ".metadata") && listing_has(dir, "__0.metadata")) {
        report(check, CHECKPOINT_UNKNOWN, dir, "__0.metadata", "covers only one rank");
        return;
    }
    if (!require(check, dir, ".metadata"))
        return;
    AUTO(file_bytes_close) struct file_bytes file = file_bytes_open(listing_path(dir, ".metadata"));
    if (file.fd < 0)
        report(check, CHECKPOINT_UNKNOWN, dir, ".metadata", "cannot be read");
    else if (file.size > FILE_MAX_PART_BYTES)
        report(check, CHECKPOINT_UNKNOWN, dir, ".metadata", "is too large to check");
    else
        check_data_files(check, dir, file_bytes_at(&file, 0, file.size));
}

static bool is_distributed(const struct listing *dir)
{
    return listing_count(dir, "*.distcp") > 0;
}

/* What holds for the files of any format. */
static void check_files(struct check *check, const struct listing *dir)
{
    if (dir->is_partial) {
        report(check, CHECKPOINT_UNKNOWN, dir, "the files", "are too many to check");
        return;
    }
    if (is_distributed(dir) || listing_has(dir, ".metadata"))
        check_distributed(check, dir);
    check->has_weights |= listing_count(dir, WEIGHTS "|*model_states.pt|*.distcp") > 0;
    LIST_EACH(name, dir->names) {
        if (check->checkpoint->state == CHECKPOINT_TORN)
            return;
        if (name_matches(name, "*.safetensors.index.json|*.bin.index.json"))
            check_shard_index(check, dir, name);
        else if (has_checkpoint_suffix(str_of(name)) || name_matches(name, "random_states_*.pkl"))
            check_tensors(check, dir, name);
        else if (name_matches(name, "config.json|adapter_config.json"))
            json_decref(read_json(check, dir, name));
    }
    /* The index is written after the shards. */
    if (listing_count(dir, "*model-*-of-*") && !listing_count(dir, "*.index.json"))
        report(check, CHECKPOINT_TORN, dir, "*.index.json", "is missing");
}

/* DeepSpeed, FSDP and adapters keep their files one level down. */
static void check_subdirectories(struct check *check, const struct listing *dir)
{
    size_t count = 0;
    LIST_EACH(name, dir->names) {
        const char *path = listing_path(dir, name);
        if (name[0] == '.' || !is_real_directory(path))
            continue;
        if (++count > MAX_SUBDIRECTORIES) {
            report(check, CHECKPOINT_UNKNOWN, dir, "it", "has too many directories to check");
            return;
        }
        struct listing inner = listing_read(path, &check->scratch);
        check->checkpoint->modified_s =
            fmax(check->checkpoint->modified_s, listing_modified_s(&inner));
        check_files(check, &inner);
    }
}

static struct listing read_parent(struct check *check, const struct listing *dir)
{
    size_t len = strlen(dir->path) - path_name(str_of(dir->path)).len;
    struct str parent = len ? (struct str){dir->path, MAX(len - 1, 1)} : str_of(".");
    return listing_read(arena_copy(&check->scratch, parent), &check->scratch);
}

static bool is_of_former_rank(const struct check *check, const char *name)
{
    const char *rank = strstr(name, ZERO_RANK);
    return rank && strtod(rank + strlen(ZERO_RANK), NULL) >= check->data_parallel_ranks;
}

/* Ranks write their own files, and the one that marks the end does not wait for them. The last
 * earlier checkpoint that has a file matching `mark` shows which to expect. */
static void require_earlier_files(struct check *check, const struct listing *dir, const char *mark,
                                  const char *patterns)
{
    struct listing parent = read_parent(check, dir);
    double step = step_in_name(dir->path);
    for (size_t i = parent.names.count; i-- > 0;) {
        const char *path = listing_path(&parent, parent.names.items[i]);
        if (!(step_in_name(path) < step) || !is_real_directory(path))
            continue;
        struct listing earlier = listing_read(path, &check->scratch);
        if (!listing_count(&earlier, mark))
            continue;
        LIST_EACH(name, earlier.names) {
            /* A job may resume with another number of ranks. */
            bool is_replaced = name_matches(name, RNG_STATE) && listing_count(dir, RNG_STATE);
            if (name_matches(name, patterns) && !is_replaced && !is_of_former_rank(check, name))
                require(check, dir, name);
        }
        return;
    }
}

/* The tag in DeepSpeed's file `latest`, or "". */
static const char *read_latest(const struct listing *dir)
{
    AUTO(file_bytes_close) struct file_bytes file = file_bytes_open(listing_path(dir, "latest"));
    return arena_copy(dir->arena, str_trim(file_bytes_at(&file, 0, MIN(file.size, MAX_TAG_BYTES))));
}

static void check_trainer_state(struct check *check, const struct listing *dir)
{
    if (!require(check, dir, TRAINER_STATE))
        return;
    json_auto_t *state = read_json(check, dir, TRAINER_STATE);
    const json_t *step = json_object_get(state, "global_step");
    if (json_is_number(step))
        check->checkpoint->step = json_number_value(step);
    else
        report(check, CHECKPOINT_UNKNOWN, dir, TRAINER_STATE, "has no step");
}

/* Transformers writes the weights, the optimizer, the scheduler, the scaler, each rank's RNG state
 * and then trainer_state.json. Accelerate uses the same directory names, and ends with the RNG. */
static void check_transformers(struct check *check, const struct listing *dir)
{
    if (listing_has(dir, INCOMPLETE_MARK))
        report(check, CHECKPOINT_TORN, dir, INCOMPLETE_MARK, "is there");
    if (str_starts(path_name(str_of(dir->path)), "tmp-"))
        report(check, CHECKPOINT_TORN, dir, "it", "still has its temporary name");
    check_files(check, dir);
    check_subdirectories(check, dir);
    if (!listing_has(dir, ACCELERATE_STATE))
        check_trainer_state(check, dir);
    if (!check->has_weights)
        report(check, CHECKPOINT_TORN, dir, "the weights", "are missing");

    if (listing_count(dir, "global_step*|latest")) {
        const char *tag = read_latest(dir);
        struct listing inner = listing_read(listing_path(dir, tag), &check->scratch);
        if (!listing_has(dir, tag) || !listing_count(&inner, "*model_states.pt"))
            report(check, CHECKPOINT_TORN, dir, "latest", "names no DeepSpeed checkpoint");
    } else if (listing_has(dir, "optimizer.pt")) {
        require(check, dir, "scheduler.pt");
    } else if (listing_has(dir, "scheduler.pt") && !listing_count(dir, "*optimizer*")) {
        require(check, dir, "optimizer.pt");
    }
    /* A single rank's file has no number. */
    size_t ranks = listing_count(dir, "rng_state_*.pth");
    for (size_t rank = ranks == 1 ? 2 : ranks; rank-- > 0;)
        require(check, dir, arena_printf(&check->scratch, "rng_state_%zu.pth", rank));
    for (size_t rank = listing_count(dir, "random_states_*.pkl"); rank-- > 0;)
        require(check, dir, arena_printf(&check->scratch, "random_states_%zu.pkl", rank));
    require_earlier_files(check, dir, TRAINER_STATE "|" ACCELERATE_STATE, TRAINING_STATE);
}

/* DeepSpeed writes a tag's files, and then the tag's name to `latest` beside it. */
static void check_deepspeed(struct check *check, const struct listing *dir)
{
    struct checkpoint *checkpoint = check->checkpoint;
    check_files(check, dir);
    if (!check->has_weights)
        report(check, CHECKPOINT_TORN, dir, "the weights", "are missing");
    require_earlier_files(check, dir, DEEPSPEED_STATE, DEEPSPEED_STATE);

    struct listing parent = read_parent(check, dir);
    const char *tag = read_latest(&parent);
    if (str_is(path_name(str_of(dir->path)), tag)) {
        /* load_checkpoint() takes the directory with `latest`, and starts afresh if given a tag's.
         */
        if (checkpoint->state == CHECKPOINT_WHOLE)
            checkpoint->path = arena_copy(check->arena, str_of(parent.path));
    } else if (!listing_has(&parent, "latest")) { /* as with save_latest=False */
        report(check, CHECKPOINT_UNKNOWN, dir, "the file latest", "is missing");
    } else if (!listing_has(&parent, tag)) {
        report(check, CHECKPOINT_TORN, dir, "the file latest", "names no checkpoint");
    } else if (!(checkpoint->modified_s <= file_modified_s(listing_path(&parent, "latest"))) ||
               checkpoint->step > step_in_name(tag)) {
        report(check, CHECKPOINT_TORN, dir, "the file latest", "was not written after it");
    }
}

static bool is_transformers(const struct listing *dir)
{
    const char *name = path_name(str_of(dir->path)).ptr;
    if (!name_matches(name, "checkpoint-[0-9]*|tmp-checkpoint-[0-9]*"))
        return false;
    /* Other scripts use that name too. A save that has only just begun leaves no file. */
    return !listing_count(dir, "*") ||
           listing_count(dir, WEIGHTS "|" TRAINER_STATE "|" INCOMPLETE_MARK "|" ACCELERATE_STATE
                                      "|config.json|adapter_config.json|README.md|training_args.bin"
                                      "|rng_state*.pth|global_step*|pytorch_model*");
}

enum directory_format directory_format_of(const struct listing *listing)
{
    if (is_transformers(listing))
        return DIRECTORY_TRANSFORMERS;
    if (listing_count(listing, DEEPSPEED_STATE))
        return DIRECTORY_DEEPSPEED;
    return is_distributed(listing) ? DIRECTORY_DISTRIBUTED : DIRECTORY_NONE;
}

void check_directory(enum directory_format format, struct checkpoint *checkpoint, uint64_t *budget,
                     struct arena *arena)
{
    struct check check = {checkpoint, arena, .budget = budget, .data_parallel_ranks = NAN};
    struct listing dir = listing_read(checkpoint->path, &check.scratch);
    checkpoint->state = CHECKPOINT_WHOLE;
    if (format == DIRECTORY_TRANSFORMERS) {
        check_transformers(&check, &dir);
    } else if (format == DIRECTORY_DEEPSPEED) {
        check_deepspeed(&check, &dir);
    } else {
        check_files(&check, &dir);
        if (str_ends(str_of(dir.path), ".ckpt")) /* Lightning writes this last */
            require(&check, &dir, "meta.pt");
    }
    arena_free(&check.scratch);
}

double step_in_name(const char *path)
{
    static const char *const words[] = {"step", "iter", "checkpoint-"};
    ARRAY_EACH(word, words) {
        const char *found = strstr(path_name(str_of(path)).ptr, *word);
        if (!found)
            continue;
        found += strlen(*word);
        found += is_one_of(*found, "-_=");
        if (is_digit(*found))
            return str_number((struct str){found, strspn(found, "0123456789")});
    }
    return NAN;
}
