#include "cli/help.h"

#include <unistd.h>

#include "render/json_values.h"
#include "render/text_layout.h"

#define SUMMARY_COLUMN 12
#define FLAG_HELP_COLUMN 26

/* They are never wrapped, so that they can be copied. */
static void add_lines(struct buf *out, const char *heading, const char *lines)
{
    buf_printf(out, "%s:\n", heading);
    for (struct str rest = str_of(lines); rest.len; buf_putc(out, '\n')) {
        buf_puts(out, "  ");
        buf_add(out, str_split(&rest, '\n'));
    }
}

static void add_paragraphs(struct text_layout *layout, struct str text)
{
    AUTO(arena_free) struct arena scratch = {0};
    while (text.len) {
        layout_end_line(layout);
        layout_paragraph(layout, COLOR_PLAIN, 0, arena_copy(&scratch, str_split(&text, '\n')));
    }
}

static void add_entry(struct text_layout *layout, const char *term, size_t column, const char *text)
{
    layout_move_to(layout, 2);
    layout_write(layout, COLOR_PLAIN, term);
    layout_write(layout, COLOR_PLAIN, " ");
    layout_move_to(layout, column);
    layout_paragraph(layout, COLOR_PLAIN, column, text);
}

/* As in "-n, --count N". */
static const char *flag_synopsis(const struct flag *flag, struct arena *arena)
{
    AUTO(buf_free) struct buf text = {0};
    if (flag->letter)
        buf_printf(&text, "-%c, ", flag->letter);
    buf_printf(&text, "--%s", flag->name);
    if (flag->value_name)
        buf_printf(&text, flag->implied_value ? "[=%s]" : " %s", flag->value_name);
    return arena_copy(arena, buf_str(&text));
}

static const char *flag_help(const struct flag *flag, struct arena *arena)
{
    AUTO(buf_free) struct buf text = {0};
    buf_printf(&text, flag->choices ? "%s: " : "%s", flag->help);
    if (flag->choices)
        flags_add_choices(&text, flag->choices);
    return arena_copy(arena, buf_str(&text));
}

void help_add_overview(const struct command *program, const struct command *const *commands,
                       struct buf *out)
{
    struct text_layout layout = {.out = out, .style = cli_style(STDOUT_FILENO)};
    add_lines(out, "Usage", program->usage);
    add_paragraphs(&layout, str_of(program->description));
    add_lines(out, "\nExamples", program->examples);
    for (; *commands; commands++) {
        if ((*commands)->heading)
            buf_printf(out, "\n%s:\n", (*commands)->heading);
        add_entry(&layout, (*commands)->name, SUMMARY_COLUMN, (*commands)->summary);
    }
}

void help_add_command(const struct command *command, struct buf *out)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO(buf_free) struct buf keys = {0};
    struct text_layout layout = {.out = out, .style = cli_style(STDOUT_FILENO)};
    add_lines(out, "Usage", command->usage);
    add_paragraphs(&layout, str_of(command->description));
    add_lines(out, "\nExamples", command->examples);

    struct flag flags[MAX_FLAGS];
    size_t count = flags_list(command, flags);
    for (const struct flag *flag = flags; flag < flags + count; flag++) {
        if (flag == flags || flag->heading)
            buf_printf(out, "\n%s:\n", flag->heading ? flag->heading : "Options");
        add_entry(&layout, flag_synopsis(flag, &arena), FLAG_HELP_COLUMN, flag_help(flag, &arena));
        if (flag->in_config)
            buf_printf(&keys, "%s%s",
                       keys.len ? ", "
                                : "In ~/.config/gpuwhy/config, 'name = value' lines can set: ",
                       flag->name);
    }
    add_paragraphs(&layout, buf_str(&keys));
    add_paragraphs(&layout, str_of(arena_printf(&arena, "Exit status: %s", command->exit_status)));
}

static json_t *flag_to_json(const struct flag *flag)
{
    AUTO(arena_free) struct arena arena = {0};
    json_t *object =
        json_pack("{s:s, s:s, s:s?, s:s, s:s, s:s?, s:b, s:b, s:b}", "name", flag->name, "letter",
                  (char[]){flag->letter, '\0'}, "value_name", flag->value_name, "synopsis",
                  flag_synopsis(flag, &arena), "help", flag_help(flag, &arena), "heading",
                  flag->heading, "value_is_optional", flag->implied_value != NULL, "is_path",
                  flag->is_path, "in_config", flag->in_config);
    json_t *choices = add_array(object, "choices");
    for (const struct choice *choice = flag->choices; choice && choice->name; choice++)
        json_array_append_new(choices, json_string(choice->name));
    return object;
}

static json_t *command_to_json(const struct command *command)
{
    static const char *const operands[] = {[OPERANDS_NONE] = "none",
                                           [OPERANDS_TEXT] = "text",
                                           [OPERANDS_FILES] = "files",
                                           [OPERANDS_PROGRAM] = "program"};
    json_t *object = json_pack("{s:s, s:s?, s:s, s:s, s:s, s:s?, s:s}", "name", command->name,
                               "summary", command->summary, "usage", command->usage, "description",
                               command->description, "examples", command->examples, "exit_status",
                               command->exit_status, "operands", operands[command->operands]);
    json_t *array = add_array(object, "flags");
    struct flag flags[MAX_FLAGS];
    size_t count = command->flags ? flags_list(command, flags) : 0;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, flag_to_json(&flags[i]));
    return object;
}

void help_add_json(const struct command *program, const struct command *const *commands,
                   struct buf *out)
{
    json_auto_t *root = command_to_json(program);
    json_object_set_new(root, "version", json_string(GPUWHY_VERSION));
    json_t *array = add_array(root, "commands");
    for (; *commands; commands++)
        json_array_append_new(array, command_to_json(*commands));
    add_json(out, root, true);
}
