/* Parsing every line of a long log would be slow, so only its head and tail are parsed in full.
 * In between, the prefilter searches the raw blocks. Parsing resumes just before each hit, and goes
 * on while the lines are recognised. */
#include "parse/scanner.h"

#include <stdlib.h>

#include "base/pattern_cache.h"
#include "parse/formats/parser.h"
#include "parse/text/block.h"
#include "parse/text/unwrap.h"

#define HEAD_BYTES (128 * KIB)
#define TAIL_BYTES (48 * KIB)
/* This many inputs are the ranks of one job. They start and end alike, so less of each is parsed.
 */
#define MANY_INPUTS 64
#define SHORT_END_BYTES (16 * KIB)

/* An editor moves a whole word to the next line, so a wrapped line may be this much short. */
#define LONGEST_WORD_BYTES 40

#define TUNING_SAMPLE_BYTES (64 * KIB)
#define TUNE_EVERY_BYTES (32 * MIB)

/* Fewer parsed lines would not win back the time and the memory that adapt_to_flood() takes. */
#define FLOOD_LINES 4096
#define FLOOD_LINES_PER_TUNING 131072

#define LINES_BEFORE_HIT 8
#define BYTES_BEFORE_HIT (4 * KIB)
#define LINES_AFTER_HIT 12

struct scanner {
    struct evidence *evidence;
    struct prefilter literals; /* for the lines that are parsed */
    struct prefilter triggers; /* for the raw blocks; empty until a log is long enough */
    size_t searched_bytes;     /* since `triggers` was tuned */
    struct rank_clocks clocks;
    struct buf joined;
    uint64_t parsed_lines;
    struct pattern_cache *cache; /* NULL until enough lines have been parsed */
    bool reads_boot_end;         /* each input is short, and ends where its boot does */
    char block_bytes[BLOCK_BYTES];
};

/* The state for one input. */
struct scan {
    struct scanner *scanner;
    struct parser parser;
    struct wrapping wrapping;
    struct block block;
    uint64_t parse_until;  /* parse every line at least up to this offset in the input */
    uint64_t no_hit_until; /* the prefilter has found nothing before this offset in the input */
    unsigned idle_lines;   /* since the last recognised line */
    size_t tail_bytes;
};

struct scanner *scanner_new(struct evidence *evidence)
{
    struct scanner *scanner = must_calloc(sizeof *scanner);
    scanner->evidence = evidence;
    parser_add_literals(&scanner->literals);
    return scanner;
}

void scanner_free(struct scanner **scanner)
{
    if (!*scanner)
        return;
    prefilter_free(&(*scanner)->literals);
    prefilter_free(&(*scanner)->triggers);
    buf_free(&(*scanner)->joined);
    free((*scanner)->cache);
    free(*scanner);
}

/* Takes the next line, along with any that only continue it. */
static struct str take_line(struct scan *scan)
{
    struct str line = block_peek_line(&scan->block);
    if (line.len > scan->wrapping.longest)
        wrapping_revise(&scan->wrapping, block_unread(&scan->block));
    block_consume_line(&scan->block, line);
    if (!scan->wrapping.width && !str_starts(line, "|") && !str_starts(line, ">"))
        return line;

    struct buf *joined = &scan->scanner->joined;
    joined->len = 0;
    buf_add(joined, line);
    while (joined->len < LINE_PIECE_BYTES) {
        struct str next = block_peek_line(&scan->block);
        if (wrapping_continues(scan->wrapping, line, next))
            wrapping_join(scan->wrapping, line, next, joined);
        else if (!wrapping_join_cell(line, next, joined))
            break;
        block_consume_line(&scan->block, next);
        line = next;
    }
    return buf_str(joined);
}

/* Many lines have needed parsing, and the next ones are probably like those in `sample`. */
static void adapt_to_flood(struct scanner *scanner, struct str sample)
{
    prefilter_free(&scanner->literals);
    prefilter_set_sample(&scanner->literals, sample);
    parser_add_literals(&scanner->literals);
    if (!scanner->cache)
        scanner->cache = pattern_cache_new();
    pattern_set_cache(scanner->cache);
}

static void parse_next_line(struct scan *scan)
{
    if (++scan->scanner->parsed_lines % FLOOD_LINES_PER_TUNING == FLOOD_LINES)
        adapt_to_flood(scan->scanner, str_take(block_unread(&scan->block), TUNING_SAMPLE_BYTES));
    uint64_t number = scan->block.line;
    if (parser_read_line(&scan->parser, take_line(scan), number))
        scan->idle_lines = 0;
    else if (scan->idle_lines < LINES_AFTER_HIT)
        scan->idle_lines++;
}

static bool stop_at_any(void *context, unsigned tag)
{
    (void)context;
    (void)tag;
    return true;
}

static size_t search(const struct scan *scan, struct str text)
{
    return prefilter_search(&scan->scanner->triggers, text, stop_at_any, NULL);
}

/* A log repeats a few kinds of line. The search is several times faster if it looks for the parts
 * of the literals that those lack. */
static void tune_triggers(struct scanner *scanner, struct str sample)
{
    prefilter_free(&scanner->triggers);
    prefilter_set_sample(&scanner->triggers, sample);
    parser_add_triggers(&scanner->triggers);
    scanner->searched_bytes = 0;
}

/* Whether the line that `text` starts with is wrapped in the middle of a literal. */
static bool wraps_a_literal(struct scan *scan, struct str text, size_t line_len)
{
    if (line_len > scan->wrapping.longest)
        wrapping_revise(&scan->wrapping, text);
    if (!scan->wrapping.width)
        return false;
    struct str line = split_line(&text);
    struct str next = split_line(&text);
    if (!wrapping_continues(scan->wrapping, line, next))
        return false;

    struct buf *joined = &scan->scanner->joined;
    joined->len = 0;
    buf_add(joined, line);
    wrapping_join(scan->wrapping, line, next, joined);
    return search(scan, buf_str(joined)) < joined->len;
}

/* Lines of at least this length need wraps_a_literal(). */
static size_t may_wrap_from(struct wrapping wrapping)
{
    if (wrapping.width)
        return wrapping.width - (wrapping.mid_word ? 0 : LONGEST_WORD_BYTES);
    return wrapping.longest + (wrapping.longest < SIZE_MAX);
}

/* Counts the lines before `hit`, a position in the block. Stops at an earlier hit that only shows
 * once wrapped lines are joined, and returns where it stopped. */
static size_t count_lines(struct scan *scan, size_t hit)
{
    const char *block = scan->block.bytes;
    size_t long_line = may_wrap_from(scan->wrapping);
    for (const char *start = block + scan->block.cursor, *end;
         (end = memchr(start, '\n', (size_t)(block + hit - start))); start = end + 1) {
        if ((size_t)(end - start) >= long_line) {
            struct str rest = {start, (size_t)(block + scan->block.len - start)};
            if (wraps_a_literal(scan, rest, (size_t)(end - start)))
                return (size_t)(start - block);
            long_line = may_wrap_from(scan->wrapping);
        }
        scan->block.line++;
    }
    return hit;
}

/* Moves the cursor to a few lines before `offset`, up to which the lines have been counted. */
static void skip_to_before(struct scan *scan, size_t offset)
{
    const char *from = scan->block.bytes + scan->block.cursor;
    const char *hit = scan->block.bytes + offset;
    const char *earliest = hit - MIN((size_t)(hit - from), BYTES_BEFORE_HIT);
    const char *start = earliest;
    const char *to = hit;
    for (int lines = 0; lines <= LINES_BEFORE_HIT; lines++) {
        to = memrchr(earliest, '\n', (size_t)(to - earliest));
        if (!to) {
            start = earliest == from ? from : start;
            break;
        }
        start = to + 1;
    }
    for (const char *c = start; (c = memchr(c, '\n', (size_t)(hit - c))); c++)
        scan->block.line--;
    scan->block.cursor += (size_t)(start - from);
    if (start != from)
        boots_note_skip(&scan->parser.boots);
}

/* The position in the block of the prefilter's next hit, or `limit`. */
static size_t next_hit(struct scan *scan, size_t limit)
{
    struct scanner *scanner = scan->scanner;
    if (!scanner->triggers.count || scanner->searched_bytes > TUNE_EVERY_BYTES)
        tune_triggers(scanner, str_take(block_unread(&scan->block), TUNING_SAMPLE_BYTES));
    uint64_t from = MAX(scan->block.start + scan->block.cursor, scan->no_hit_until);
    size_t start = MIN(from - scan->block.start, limit);
    size_t hit = start + search(scan, (struct str){scan->block.bytes + start, limit - start});
    scanner->searched_bytes += hit - start;
    scan->no_hit_until = scan->block.start + hit;
    return hit;
}

/* Reads up to `limit`, or a little less or more: only whole lines are parsed. */
static void scan_until(struct scan *scan, size_t limit)
{
    while (scan->block.cursor < limit) {
        if (scan->block.start + scan->block.cursor <= scan->parse_until ||
            scan->idle_lines < LINES_AFTER_HIT) {
            parse_next_line(scan);
            continue;
        }
        size_t hit = count_lines(scan, next_hit(scan, limit));
        skip_to_before(scan, hit);
        if (hit == limit)
            return;
        scan->parse_until = scan->block.start + hit;
    }
}

static int scan_stream(struct scan *scan, struct stream *stream, struct error *error)
{
    int status = block_refill(&scan->block, stream, error);
    if (scan->block.len > scan->parse_until) /* otherwise every line is cleaned */
        block_detect_escaped_colors(&scan->block, scan->parse_until);
    scan->wrapping = wrapping_detect(str_take(block_unread(&scan->block), scan->parse_until));
    for (;;) {
        scan_until(scan, scan->block.len - MIN(scan->block.len, scan->tail_bytes));
        if (status <= 0)
            break;
        status = block_refill(&scan->block, stream, error);
        scan->no_hit_until = 0; /* a literal may have been cut by the old limit */
    }
    while (scan->block.cursor < scan->block.len)
        parse_next_line(scan);
    return status;
}

int scanner_read(struct scanner *scanner, struct stream *text, const char *name,
                 struct error *error)
{
    bool is_one_of_many = scanner->evidence->input_count >= MANY_INPUTS;
    struct scan scan = {.scanner = scanner,
                        .block = {.bytes = scanner->block_bytes, .line = 1},
                        .parse_until = is_one_of_many ? SHORT_END_BYTES : HEAD_BYTES,
                        .tail_bytes = is_one_of_many ? SHORT_END_BYTES : TAIL_BYTES};
    if (scanner->reads_boot_end)
        scan.parse_until = UINT64_MAX;
    scan.parser.evidence = scanner->evidence;
    scan.parser.prefilter = &scanner->literals;
    scan.parser.clocks = &scanner->clocks;
    parser_start(&scan.parser, name);
    pattern_set_cache(scanner->cache);
    int status = scan_stream(&scan, text, error);
    pattern_set_cache(NULL);
    if (scanner->reads_boot_end)
        boots_note_end(&scan.parser);
    parser_finish(&scan.parser);

    bool was_empty = scan.block.start + scan.block.len == 0;
    if (!scan.parser.last_text_line && status == 0)
        return fail(error, was_empty ? "it is empty" : "it contains only spaces or NUL bytes");
    if (scan.parser.last_text_line) {
        scanner->evidence->input_count++;
        scanner->evidence->line_count += scan.block.line - scan.block.ends_in_newline;
    }
    return status;
}

static void scan_memory(struct evidence *evidence, struct str text, const char *name,
                        bool is_boot_end)
{
    AUTO(scanner_free) struct scanner *scanner = scanner_new(evidence);
    scanner->reads_boot_end = is_boot_end;
    AUTO(free_pointer) struct stream *stream = must_calloc(sizeof *stream);
    stream->ahead = text;
    struct error ignored;
    scanner_read(scanner, stream, name, &ignored);
}

void scan_text(struct evidence *evidence, struct str text, const char *name)
{
    scan_memory(evidence, text, name, false);
}

const struct log_boot *scan_boot_end(struct evidence *evidence, struct str text, const char *name)
{
    scan_memory(evidence, text, name, true);
    return evidence_find_boot(evidence, evidence->boots_seen);
}
