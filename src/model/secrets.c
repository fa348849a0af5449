#include "model/secrets.h"

#include "base/buf.h"

#define MIN_SECRET_BYTES 4
/* A shorter one may be part of other words by chance, so it counts only as a word of its own. */
#define LONG_SECRET_BYTES 6

static const char *apply_rule(const struct mask_rule *rule, struct str text, struct arena *arena)
{
    AUTO(buf_free) struct buf out = {0};
    size_t copied = 0;
    struct match match;
    for (size_t from = 0; pattern_find(rule->pattern, text, from, &match); from = match.end) {
        struct str masked = match_get(&match, "masked");
        buf_add(&out, str_skip(str_take(text, (size_t)(masked.ptr - text.ptr)), copied));
        buf_puts(&out, rule->replacement);
        copied = (size_t)(masked.ptr - text.ptr) + masked.len;
    }
    buf_add(&out, str_skip(text, copied));
    return arena_copy(arena, buf_str(&out));
}

const char *mask_by_rules(const struct mask_rule *rules, struct str text, struct arena *arena)
{
    AUTO(arena_free) struct arena scratch = {0};
    for (const struct mask_rule *rule = rules; rule->pattern; rule++)
        text = str_of(apply_rule(rule, text, &scratch));
    return arena_copy(arena, text);
}

bool secrets_is_secret_name(struct str name)
{
    return pattern_in(patterns[PATTERN_SECRET_SETTING], name);
}

/* One secret may begin with another, and masking that first would leave its end. */
static int longer_first(const void *a, const void *b)
{
    return compare_numbers((double)strlen(*(const char *const *)b),
                           (double)strlen(*(const char *const *)a));
}

void secrets_learn(struct secrets *secrets, char *const *words, struct arena *arena)
{
    for (; *words; words++) {
        struct str value = str_of(*words);
        struct str name = str_split(&value, '=');
        if (!value.len && str_starts(name, "-") && words[1])
            value = str_of(words[1]);
        bool is_switch =
            value.len < LONG_SECRET_BYTES &&
            (str_starts(value, "-") || pattern_in(patterns[PATTERN_SWITCH_VALUE], value));
        if (value.len >= MIN_SECRET_BYTES && !is_switch && !str_starts(value, "/") &&
            secrets_is_secret_name(name))
            LIST_APPEND(arena, &secrets->values, value.ptr);
    }
    LIST_SORT(secrets->values, longer_first);
}

const char *secrets_mask(const struct secrets *secrets, struct str text, struct arena *arena)
{
    AUTO(arena_free) struct arena scratch = {0};
    if (secrets)
        LIST_EACH(secret, secrets->values)
            text = str_of(
                strlen(secret) < LONG_SECRET_BYTES
                    ? arena_replace_word(&scratch, arena_copy(&scratch, text), secret, "TOKEN")
                    : arena_replace(&scratch, text, secret, "TOKEN"));
    return mask_by_rules(secret_masks, text, arena);
}

bool secrets_is_secret(const struct secrets *secrets, const char *context, struct str name,
                       struct str value)
{
    if (!value.len || pattern_in(patterns[PATTERN_SWITCH_VALUE], value))
        return false;
    if (secrets_is_secret_name(name) ||
        LIST_ANY(known, secrets->values,
                 strlen(known) >= LONG_SECRET_BYTES && !str_starts(str_of(known), "--") &&
                     str_has(value, known)))
        return true;
    if (pattern_in(patterns[PATTERN_PLAIN_LOCATION], value))
        return false;
    AUTO(arena_free) struct arena scratch = {0};
    const char *text = arena_printf(&scratch, "%s%.*s", context, STR_ARG(value));
    for (const struct mask_rule *rule = secret_masks; rule->pattern; rule++)
        if (strcmp(rule->replacement, "VALUE") != 0) /* those mask what is only in doubt */
            text = apply_rule(rule, str_of(text), &scratch);
    return !str_ends(str_of(text), arena_copy(&scratch, value));
}

static struct str next_word(struct str *rest)
{
    size_t len = 0;
    for (bool is_quoted = false; len < rest->len && (is_quoted || rest->ptr[len] != ' '); len++) {
        is_quoted ^= rest->ptr[len] == '\'';
        len += !is_quoted && rest->ptr[len] == '\\';
    }
    struct str word = str_take(*rest, len);
    *rest = str_skip(*rest, len + 1);
    return word;
}

bool secrets_is_harmless(struct str name, struct str value)
{
    return !secrets_is_secret_name(name) &&
           (pattern_in(patterns[PATTERN_HARMLESS_ARGUMENT], value) ||
            (str_is(name, "-m") && str_has(value, ".")));
}

const char *secrets_mask_command(struct str command, struct arena *arena)
{
    /* --name, name=value, or -n with or without an attached value. */
    static struct pattern named = {
        .source =
            "^(?:(?<name>--[\\w.-]*|-[a-zA-Z])$|'?(?<name>[-+]*[\\w.-]+)=|(?<name>-[a-zA-Z]))"};
    AUTO(buf_free) struct buf out = {0};
    buf_add(&out, next_word(&command));
    for (struct str option = STR_EMPTY; command.len;) {
        struct str word = next_word(&command);
        struct match match;
        bool is_named = !secrets_is_secret_name(option) && pattern_find(&named, word, 0, &match);
        struct str name = is_named ? match_get(&match, "name") : option;
        struct str value = is_named ? str_skip(word, match.end) : word;
        buf_putc(&out, ' ');
        if (is_named)
            buf_add(&out, str_skip(str_take(word, match.end), word.ptr[0] == '\''));
        buf_add(&out, !value.len || secrets_is_harmless(name, value) ? value : str_of("VALUE"));
        option = is_named && name.len == word.len ? name : STR_EMPTY;
    }
    return secrets_mask(NULL, buf_str(&out), arena);
}
