#include "parse/text/unwrap.h"

#include "base/utf8.h"
#include "model/knowledge.h"

#define MIN_WIDTH 40
#define MAX_EDITOR_WIDTH 132
#define MAX_TERMINAL_WIDTH 320
#define SIMILAR_START_BYTES 5
#define SAMPLE_BYTES (4 * KIB)
#define NBSP "\u00A0"

/* `dcgmi diag` breaks a cell's text here, even within a word, and pads it by three. */
#define DCGM_TEXT_BYTES 45

struct str split_line(struct str *rest)
{
    struct str line = str_split(rest, '\n');
    return str_take(line, line.len - str_ends(line, "\r"));
}

static struct str without_quoting(struct str line)
{
    while (str_starts(line, ">"))
        line = str_skip(line, str_starts(line, "> ") ? 2 : 1);
    return line;
}

static size_t count_separators(struct str line)
{
    size_t count = 0;
    for (size_t i = 0; i < line.len; i++)
        count += line.ptr[i] == ',' || line.ptr[i] == ';' || line.ptr[i] == '\t';
    return count;
}

static bool have_similar_start(struct str a, struct str b)
{
    for (size_t i = 0; i < SIMILAR_START_BYTES; i++)
        if (i == MIN(a.len, b.len) ||
            (a.ptr[i] != b.ptr[i] && !(is_digit(a.ptr[i]) && is_digit(b.ptr[i]))))
            return false;
    return true;
}

static bool are_csv_rows(struct str a, struct str b)
{
    size_t separators = count_separators(a);
    return !str_ends(a, ",") && separators >= 3 && separators == count_separators(b);
}

static bool starts_a_message(struct str line)
{
    return pattern_in(patterns[PATTERN_MESSAGE_START], line) ||
           pattern_in(patterns[PATTERN_LABEL], line);
}

bool wrapping_continues(struct wrapping wrapping, struct str line, struct str next)
{
    if (wrapping.width == 0 || line.len == 0)
        return false;
    struct str words = str_trim(without_quoting(line));
    next = without_quoting(next);
    /* The rest of a table's row closes with a bar, but opens with none. */
    if (str_starts(words, "|"))
        return str_ends(str_trim(next), "|") && !(str_starts(next, "|") && next.len > 2);
    /* Lines of one log, like rows of a CSV, can have the full width by chance. */
    if (have_similar_start(words, next))
        return false;

    size_t columns = utf8_count(line);
    struct str after_word = next;
    size_t word = wrapping.mid_word ? 1 : utf8_count(str_split(&after_word, ' '));
    return columns <= wrapping.width && columns + 1 + word > wrapping.width &&
           !str_ends(words, "-+") && !str_ends(words, "==") && !are_csv_rows(words, next) &&
           !starts_a_message(next);
}

void wrapping_join(struct wrapping wrapping, struct str line, struct str next, struct buf *joined)
{
    bool at_hyphen = line.len > 1 && str_ends(line, "-") && is_alnum(line.ptr[line.len - 2]);
    bool is_full = utf8_count(line) == wrapping.width;
    bool in_word = is_full && (wrapping.mid_word || !memchr(line.ptr, ' ', line.len));
    if (!in_word && !at_hyphen)
        buf_putc(joined, ' ');
    buf_add(joined, str_starts(buf_str(joined), ">") ? without_quoting(next) : next);
}

/* The second of a row's two cells, with its padding as plain spaces. False for any other line. */
static bool read_cells(struct str line, bool *has_label, struct buf *text)
{
    line = without_quoting(line);
    if (!str_starts(line, "|"))
        return false;
    line = str_trim(str_skip(line, 1));
    bool is_closed = str_ends(line, "|");
    struct str label = str_split(&line, '|');
    struct str cell = str_split(&line, '|');
    if (!is_closed || line.len)
        return false;

    *has_label = false;
    for (size_t i = 0; i < label.len; i++)
        *has_label |= is_alnum(label.ptr[i]);
    for (; cell.len; cell = str_skip(cell, str_starts(cell, NBSP) ? strlen(NBSP) : 1))
        buf_add(text, str_starts(cell, NBSP) ? str_of(" ") : str_take(cell, 1));
    return str_trim(buf_str(text)).len > 0;
}

bool wrapping_join_cell(struct str line, struct str next, struct buf *joined)
{
    AUTO(buf_free) struct buf text = {0};
    AUTO(buf_free) struct buf more = {0};
    bool has_label;
    if (!read_cells(line, &has_label, &text) || !read_cells(next, &has_label, &more) || has_label)
        return false;

    bool is_full = text.len > DCGM_TEXT_BYTES && text.len <= DCGM_TEXT_BYTES + strlen("   ") &&
                   text.ptr[DCGM_TEXT_BYTES] != ' ';
    while (joined->len &&
           (str_ends(buf_str(joined), NBSP) || is_one_of(joined->ptr[joined->len - 1], " \t|")))
        joined->len -= str_ends(buf_str(joined), NBSP) ? strlen(NBSP) : 1;
    buf_printf(joined, "%s%.*s|", is_full ? "" : " ", STR_ARG(str_skip(buf_str(&more), 1)));
    return true;
}

static struct wrapping measure_lines(struct str text)
{
    struct wrapping widest = {0};
    while (text.len) {
        struct str line = split_line(&text);
        if (line.len <= widest.width)
            continue;
        struct str words = str_trim(without_quoting(line));
        if (memchr(words.ptr, ' ', words.len)) { /* an editor does not break a long path */
            widest.width = MAX(widest.width, utf8_count(line));
            widest.longest = MAX(widest.longest, line.len);
        }
    }
    return widest;
}

struct wrapping wrapping_detect(struct str head)
{
    struct wrapping guess = measure_lines(head);
    if (guess.width > MAX_TERMINAL_WIDTH)
        return (struct wrapping){.longest = SIZE_MAX};
    if (guess.width < MIN_WIDTH)
        return (struct wrapping){.longest = MIN_WIDTH - 1};

    size_t full = 0;
    size_t ragged = 0;
    bool breaks_a_sentence = false;
    bool starts_a_sentence = false;
    for (struct str line = split_line(&head); head.len;) {
        struct str next = split_line(&head);
        /* The rest of a wrapped line is not one of a run of similar lines. */
        if (wrapping_continues(guess, line, next) && !have_similar_start(next, head)) {
            full += utf8_count(line) == guess.width;
            ragged += utf8_count(line) + 1 < guess.width;
            breaks_a_sentence |= is_lower(next.ptr[0]);
            starts_a_sentence |= next.len > 1 && is_upper(next.ptr[0]) && is_lower(next.ptr[1]) &&
                                 !str_ends(line, " ");
        }
        line = next;
    }

    /* The longest line of any text looks full, so a single break is not enough evidence. */
    bool usual_width = guess.width % 20 == 0 || guess.width == 72 || guess.width == 132;
    guess.mid_word = full > 2 * ragged && (full >= 2 || (usual_width && !starts_a_sentence));
    bool at_spaces = guess.width <= MAX_EDITOR_WIDTH && (full + ragged >= 2 || breaks_a_sentence);
    return guess.mid_word || at_spaces ? guess : (struct wrapping){.longest = guess.longest};
}

void wrapping_revise(struct wrapping *wrapping, struct str text)
{
    struct str sample = str_take(text, SAMPLE_BYTES);
    struct wrapping line = measure_lines(split_line(&text));
    if (line.width > wrapping->width)
        *wrapping = wrapping_detect(sample);
    wrapping->longest = MAX(wrapping->longest, line.longest);
}
