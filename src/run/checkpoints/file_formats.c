#include "run/checkpoints/file_formats.h"

#include <errno.h>
#include <math.h>

#include "run/checkpoints/pickle_scan.h"
#include "run/checkpoints/zip_index.h"

#define START_BYTES 64
#define LAST_RECORDS_BYTES (128 * MIB)
#define BLOCK_BYTES (4 * KIB)
#define SAFETENSORS_LENGTH_BYTES 8
/* A pickle of the number that torch.save wrote first, until PyTorch 1.6. */
#define OLD_TORCH_MAGIC "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"

static struct file_check result(enum checkpoint_state state, const char *problem)
{
    return (struct file_check){state, problem, .step = NAN, .data_parallel_ranks = NAN};
}

/* Jansson reports some failed allocations as syntax errors. Clear errno before it parses. */
static struct file_check unparsed_json(const char *problem)
{
    return errno == ENOMEM ? result(CHECKPOINT_UNKNOWN, "is too large to check")
                           : result(CHECKPOINT_TORN, problem);
}

bool has_checkpoint_suffix(struct str name)
{
    static const char *const suffixes[] = {".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".tar"};
    ARRAY_EACH(suffix, suffixes)
        if (str_ends(name, *suffix))
            return true;
    return false;
}

static int compare_records(const void *a, const void *b)
{
    struct str x = (*(struct zip_record *const *)a)->name;
    struct str y = (*(struct zip_record *const *)b)->name;
    return x.len == y.len ? memcmp(x.ptr, y.ptr, x.len)
                          : compare_numbers((double)x.len, (double)y.len);
}

static bool has_record(const struct zip_index *sorted, struct str name)
{
    const struct zip_record *wanted = &(struct zip_record){.name = name};
    return bsearch(&wanted, sorted->records.items, sorted->records.count,
                   sizeof(struct zip_record *), compare_records) != NULL;
}

static void note_trainer_keys(struct file_check *check, const struct pickle_scan *scan)
{
    check->is_lightning |= str_is(scan->key, "pytorch-lightning_version");
    check->has_lightning_optimizer |= str_is(scan->key, "optimizer_states");
    if (scan->token.kind != TOKEN_INTEGER)
        return;
    bool is_step = str_is(scan->key, "global_step") || str_is(scan->key, "global_steps");
    if (is_step && isnan(check->step))
        check->step = (double)scan->token.number;
    if (str_is(scan->key, "dp_world_size"))
        check->data_parallel_ranks = (double)scan->token.number;
}

/* When an exception such as Ctrl-C interrupts torch.save, it still closes the zip file properly.
 * Only the pickle tells that tensors are missing. */
static struct file_check check_torch_pickle(struct str pickle, const struct zip_index *sorted)
{
    struct file_check check = result(CHECKPOINT_WHOLE, NULL);
    AUTO(pickle_scan_free) struct pickle_scan scan = {.rest = pickle};
    /* A tensor's data has the id ("storage", type, key, device, size). */
    struct str key = STR_EMPTY, device = STR_EMPTY;
    while (pickle_scan_next(&scan)) {
        note_trainer_keys(&check, &scan);
        if (scan.token.kind == TOKEN_TEXT) {
            key = device;
            device = scan.token.text;
        } else if (scan.token.kind == TOKEN_PERSISTENT_ID) {
            char name[64] = "data/";
            str_copy(name + strlen(name), sizeof name - strlen(name), key);
            if (!has_record(sorted, str_of(name)))
                return result(CHECKPOINT_TORN, "lacks some of its tensors");
        }
    }
    return scan.is_complete ? check : result(CHECKPOINT_TORN, "is damaged");
}

static bool take_from(uint64_t *budget, const struct zip_record *record)
{
    uint64_t cost = MAX(record->size, BLOCK_BYTES);
    if (cost > *budget)
        return false;
    *budget -= cost;
    return true;
}

/* A power cut leaves zeros in the blocks that had not reached the disk. Those are mostly holes, and
 * were written last. Only a checksum tells them from a tensor of zeros, which may be a hole too. */
static bool has_lost_blocks(struct file_bytes *file, const struct zip_index *index,
                            uint64_t *budget)
{
    uint64_t hole = file_bytes_next_hole(file, 0);
    LIST_EACH(record, index->records) {
        if (hole < record->header_offset)
            hole = file_bytes_next_hole(file, record->header_offset);
        if (hole < record->header_offset + record->size && take_from(budget, record) &&
            zip_record_is_damaged(file, record))
            return true;
    }
    uint64_t left = LAST_RECORDS_BYTES;
    for (size_t i = index->records.count; i-- > 0;) {
        const struct zip_record *record = index->records.items[i];
        if (take_from(&left, record) && take_from(budget, record) &&
            zip_record_is_damaged(file, record))
            return true;
    }
    return false;
}

static struct file_check check_torch_zip(struct file_bytes *file, uint64_t *budget)
{
    struct zip_index index = {0};
    if (!zip_index_read(file, &index))
        return result(CHECKPOINT_TORN, "is cut short");
    LIST_EACH(record, index.records)
        str_split(&record->name, '/'); /* all are in one directory, which may have any name */
    const struct zip_record *data = LIST_FIND(item, index.records, str_is(item->name, "data.pkl"));
    if (data && has_lost_blocks(file, &index, budget))
        return result(CHECKPOINT_TORN, "has data that does not match its checksum");
    LIST_SORT(index.records, compare_records);

    if (!data || data->is_compressed || has_record(&index, str_of("constants.pkl")))
        return result(CHECKPOINT_UNKNOWN, "is a zip file that torch.save did not write");
    if (data->size > FILE_MAX_PART_BYTES)
        return result(CHECKPOINT_UNKNOWN, "has a pickle that is too large to check");
    struct str pickle = zip_record_read(file, data);
    if (pickle.len && !str_starts(pickle, "\x80"))
        return result(CHECKPOINT_UNKNOWN, "has a pickle in no known format");
    return check_torch_pickle(pickle, &index);
}

static struct file_check check_safetensors(struct file_bytes *file, uint64_t header_bytes)
{
    if (header_bytes > FILE_MAX_PART_BYTES)
        return result(CHECKPOINT_UNKNOWN, "is in no known format");
    struct str text = file_bytes_at(file, SAFETENSORS_LENGTH_BYTES, header_bytes);
    if (!text.len)
        return result(CHECKPOINT_TORN, "is cut short");
    errno = 0;
    json_auto_t *header = json_loadb(text.ptr, text.len, JSON_ALLOW_NUL, NULL);
    if (!header)
        return unparsed_json("is damaged");

    uint64_t end = 0;
    const char *name;
    json_t *tensor;
    json_object_foreach(header, name, tensor)
    {
        const json_t *offset = json_array_get(json_object_get(tensor, "data_offsets"), 1);
        if (!json_is_integer(offset) && strcmp(name, "__metadata__") != 0)
            return result(CHECKPOINT_UNKNOWN, "is in no known format");
        end = MAX(end, (uint64_t)json_integer_value(offset));
    }
    uint64_t data_bytes = file->size - SAFETENSORS_LENGTH_BYTES - header_bytes;
    if (end == data_bytes)
        return result(CHECKPOINT_WHOLE, NULL);
    return result(CHECKPOINT_TORN,
                  end > data_bytes ? "is cut short" : "is longer than it should be");
}

struct file_check check_tensor_file(const char *path, uint64_t *budget)
{
    AUTO(file_bytes_close) struct file_bytes file = file_bytes_open(path);
    if (file.fd >= 0 && !file.size)
        return result(CHECKPOINT_TORN, "is empty");
    struct str start = file_bytes_at(&file, 0, MIN(file.size, START_BYTES));
    if (!start.len)
        return result(CHECKPOINT_UNKNOWN, "cannot be read");

    if (start.len <= SAFETENSORS_LENGTH_BYTES)
        return result(CHECKPOINT_TORN, "is cut short");
    if (str_starts(start, ZIP_RECORD_MAGIC))
        return check_torch_zip(&file, budget);
    if (start.ptr[SAFETENSORS_LENGTH_BYTES] == '{')
        return check_safetensors(&file, little_endian_at(start, 0, SAFETENSORS_LENGTH_BYTES));
    if (str_starts(start, OLD_TORCH_MAGIC))
        return result(CHECKPOINT_UNKNOWN, "is in torch.save's old format, which is not checked");
    /* A power cut leaves zeros where the data had not reached the disk. Raw data may begin so. */
    static const char zeros[START_BYTES];
    if (str_equal(start, (struct str){zeros, sizeof zeros}) && !str_ends(str_of(path), ".bin"))
        return result(CHECKPOINT_TORN, "begins with zeros");
    return result(CHECKPOINT_UNKNOWN, "is in no known format");
}

struct file_check check_json_file(const char *path, json_t **object)
{
    AUTO(file_bytes_close) struct file_bytes file = file_bytes_open(path);
    if (file.fd < 0)
        return result(CHECKPOINT_UNKNOWN, "cannot be read");
    if (file.size > FILE_MAX_PART_BYTES)
        return result(CHECKPOINT_UNKNOWN, "is too large to check");
    if (!file.size)
        return result(CHECKPOINT_TORN, "is empty");

    /* With mixed precision, a healthy run logs such gradient norms. Jansson rejects them. */
    const char *text = arena_replace(&file.arena, file_bytes_at(&file, 0, file.size), "NaN", "0");
    text = arena_replace(&file.arena, str_of(text), "Infinity", "0");
    errno = 0;
    json_auto_t *value = json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    if (!json_is_object(value))
        return unparsed_json("is cut short");
    *object = json_incref(value);
    return result(CHECKPOINT_WHOLE, NULL);
}
