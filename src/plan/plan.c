#include "plan/plan.h"

#include <stdio.h>
#include <strings.h>
#include <termios.h>
#include <unistd.h>

#include "base/sudo.h"
#include "os/program.h"
#include "os/safe_fs.h"
#include "render/text_layout.h"

#define COLUMNS 80
#define SENTENCE_COLUMN 6
#define COMMAND_COLUMN 8

struct file {
    const char *path;
    struct str content;
    mode_t mode;
};

void plan_free(struct plan *plan)
{
    arena_free(&plan->arena);
}

struct step *plan_call(struct plan *plan, const char *sentence, step_fn *execute,
                       const void *context)
{
    struct step *step = LIST_NEW(&plan->arena, &plan->steps);
    *step = (struct step){.sentence = sentence, .execute = execute, .context = context};
    return step;
}

static int execute_run(struct arena *arena, const void *argv, struct error *error)
{
    return program_run(arena, argv, NULL, NULL, error);
}

struct step *plan_run(struct plan *plan, const char *sentence, const char *const *argv)
{
    struct step *step =
        plan_call(plan, sentence, execute_run, program_keep_argv(&plan->arena, argv));
    step->shown = program_as_typed(&plan->arena, argv);
    return step;
}

static int execute_write(struct arena *arena, const void *context, struct error *error)
{
    (void)arena;
    const struct file *file = context;
    return safe_install_file(file->path, file->content, file->mode, error);
}

struct step *plan_write(struct plan *plan, const char *sentence, const char *path,
                        struct str content, mode_t mode)
{
    struct file *file = ARENA_NEW(&plan->arena, struct file);
    const char *copy = arena_copy(&plan->arena, content);
    *file = (struct file){.path = path, .content = {copy, content.len}, .mode = mode};
    struct step *step = plan_call(plan, sentence, execute_write, file);
    step->shown = path;
    if (!memchr(content.ptr, '\0', content.len))
        step->content = copy;
    return step;
}

static int execute_remove(struct arena *arena, const void *path, struct error *error)
{
    (void)arena;
    return safe_uninstall(path, error);
}

struct step *plan_remove(struct plan *plan, const char *path)
{
    return plan_call(plan, arena_printf(&plan->arena, "Remove %s", path), execute_remove, path);
}

struct notice *plan_add_notice(struct plan *plan, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(free_pointer) char *sentence = must_format(format, args);
    va_end(args);
    struct notice *notice = LIST_NEW(&plan->arena, &plan->notices);
    notice->sentence = arena_copy(&plan->arena, str_of(sentence));
    return notice;
}

static void show_sentence(struct text_layout *layout, const char *label, const char *sentence)
{
    layout_write(layout, COLOR_PLAIN, label);
    layout_move_to(layout, SENTENCE_COLUMN);
    layout_flow(layout, COLOR_PLAIN, SENTENCE_COLUMN, sentence);
    layout_end_line(layout);
}

static void show_lines(struct text_layout *layout, const char *prefix, const char *lines)
{
    AUTO(arena_free) struct arena scratch = {0};
    for (struct str rest = str_or_empty(lines); rest.len;) {
        layout_move_to(layout, COMMAND_COLUMN);
        layout_write(layout, COLOR_PLAIN, prefix);
        layout_write(layout, COLOR_PLAIN, arena_copy(&scratch, str_split(&rest, '\n')));
        layout_end_line(layout);
    }
}

void plan_show_notices(const struct plan *plan, struct buf *out)
{
    struct text_layout layout = {out, {.columns = COLUMNS}};
    AUTO(arena_free) struct arena scratch = {0};
    LIST_EACH(notice, plan->notices) {
        show_sentence(&layout, "    -", notice->sentence);
        show_lines(&layout, "", sudo_expand_path(&scratch, notice->command));
    }
}

void plan_show(const struct plan *plan, bool in_full, struct buf *out)
{
    struct text_layout layout = {out, {.columns = COLUMNS}};
    int number = 0;
    buf_puts(out, "Plan\n");
    LIST_EACH(step, plan->steps) {
        char label[16];
        snprintf(label, sizeof label, "%4d.", ++number);
        show_sentence(&layout, label, step->sentence);
        show_lines(&layout, "", step->shown);
        show_lines(&layout, "| ", in_full ? step->content : NULL);
    }
    if (plan->notices.count)
        buf_puts(out, "\nNotes\n");
    plan_show_notices(plan, out);
}

int plan_execute(struct plan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->steps.count; i++) {
        const struct step *step = plan->steps.items[i];
        struct error reason;
        if (step->execute(&plan->arena, step->context, &reason) >= 0 || step->may_fail)
            continue;
        if (step->hint)
            return fail(error, "stopped at step %zu: %s; %s", i + 1, reason.text, step->hint);
        if (plan->steps.count > 1)
            return fail(error, "stopped at step %zu: %s", i + 1, reason.text);
        return fail(error, "%s", reason.text);
    }
    return 0;
}

static int print(FILE *screen, struct str text, struct error *error)
{
    if (fwrite(text.ptr, 1, text.len, screen) != text.len || fflush(screen) != 0)
        return fail_errno(error, "cannot show the plan, so nothing was changed");
    return 0;
}

static int ask(FILE *screen, struct error *error)
{
    /* With the output redirected, the user would agree to a plan that they have not seen. */
    if (!isatty(STDIN_FILENO) || !isatty(fileno(screen)))
        return fail(error,
                    "nothing was changed: there is no terminal to ask for confirmation; add --yes");
    tcflush(STDIN_FILENO, TCIFLUSH); /* keys that were typed earlier are not an answer */
    if (print(screen, str_of("Go ahead? [y/N] "), error) < 0)
        return -1;
    char line[256] = "";
    char answer[8];
    if (!fgets(line, sizeof line, stdin))
        fputc('\n', screen);
    STR_COPY(answer, str_trim(str_of(line)));
    if (strcasecmp(answer, "y") != 0 && strcasecmp(answer, "yes") != 0)
        return fail(error, "nothing was changed");
    return 0;
}

int consent_execute(struct plan *plan, enum consent consent, struct error *error)
{
    FILE *screen =
        consent == CONSENT_ASK && !isatty(STDOUT_FILENO) && isatty(STDERR_FILENO) ? stderr : stdout;
    AUTO(buf_free) struct buf out = {0};
    plan_show(plan, consent == CONSENT_DRY_RUN, &out);
    buf_puts(&out, consent == CONSENT_DRY_RUN ? "\nA dry run: nothing was changed.\n" : "\n");
    if (print(screen, buf_str(&out), error) < 0 ||
        (consent == CONSENT_ASK && ask(screen, error) < 0))
        return -1;
    return consent == CONSENT_DRY_RUN ? 0 : plan_execute(plan, error);
}
