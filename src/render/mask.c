#include "render/mask.h"

#include "base/buf.h"
#include "base/sudo.h"
#include "model/secrets.h"

static bool is_identifying(struct str name)
{
    return name.len && !pattern_in(patterns[PATTERN_COMMON_NAME], name);
}

static void add_name(struct mask *mask, struct str name)
{
    if (is_identifying(name))
        LIST_APPEND(&mask->arena, &mask->names, arena_copy(&mask->arena, name));
    struct str domain = name;
    struct str first_label = str_split(&domain, '.');
    if (domain.len && !is_digit(name.ptr[0]) && is_identifying(first_label))
        LIST_APPEND(&mask->arena, &mask->names, arena_copy(&mask->arena, first_label));
}

static void collect_names(struct mask *mask, const char *text)
{
    for (const struct mask_rule *rule = identity_masks; rule->pattern; rule++) {
        struct match match;
        bool finds_names =
            strcmp(rule->replacement, "USER") == 0 || strcmp(rule->replacement, "HOST") == 0;
        for (size_t from = 0;
             text && finds_names && pattern_find(rule->pattern, str_of(text), from, &match);
             from = match.end)
            add_name(mask, match_get(&match, "masked"));
    }
}

static int longer_first(const void *a, const void *b)
{
    return (int)strlen(*(const char *const *)b) - (int)strlen(*(const char *const *)a);
}

static int longer_text_first(const void *a, const void *b)
{
    return longer_first(&(*(const struct private_text *const *)a)->text,
                        &(*(const struct private_text *const *)b)->text);
}

struct mask mask_for(const struct report *report)
{
    struct mask mask = {.secrets = report->secrets, .is_off = report->keeps_names};
    LIST_EACH(name, report->private_names)
        add_name(&mask, str_of(name));
    LIST_EACH(finding, report->findings) {
        LIST_EACH(citation, finding->citations) {
            collect_names(&mask, citation->source);
            collect_names(&mask, citation->text);
        }
    }
    if (report->timeline)
        LIST_EACH(mark, report->timeline->marks)
            collect_names(&mask, mark->text);
    LIST_SORT(mask.names, longer_first);
    LIST_EACH(text, report->private_texts)
        LIST_APPEND(&mask.arena, &mask.texts, text);
    LIST_SORT(mask.texts, longer_text_first);
    return mask;
}

void mask_add_name(struct mask *mask, struct str name)
{
    add_name(mask, name);
    LIST_SORT(mask->names, longer_first);
}

void mask_free(struct mask *mask)
{
    arena_free(&mask->arena);
}

static size_t name_len_at(const struct mask *mask, const char *text)
{
    LIST_EACH(name, mask->names) {
        size_t len = strlen(name);
        if (strncmp(text, name, len) == 0 && !is_alnum(text[len]))
            return len;
    }
    return 0;
}

const char *mask_text(struct mask *mask, const char *text)
{
    if (mask->is_off)
        return text;
    LIST_EACH(secret, mask->texts)
        if (strstr(text, secret->text))
            text = arena_replace_word(&mask->arena, text, secret->text, secret->masked);
    text = sudo_hide_path(&mask->arena, text);
    text = secrets_mask(mask->secrets, str_of(text), &mask->arena);
    return mask_names(mask, mask_by_rules(identity_masks, str_of(text), &mask->arena));
}

const char *mask_names(struct mask *mask, const char *text)
{
    AUTO(buf_free) struct buf out = {0};
    for (const char *c = text; *c;) {
        size_t len = c == text || !is_alnum(c[-1]) ? name_len_at(mask, c) : 0;
        if (len)
            buf_puts(&out, "NAME");
        else
            buf_putc(&out, *c);
        c += MAX(len, 1);
    }
    return arena_copy(&mask->arena, buf_str(&out));
}
