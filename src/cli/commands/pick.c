/* gpuwhy pick: chooses GPUs and prints the settings for them. */
#include <stdio.h>
#include <unistd.h>

#include "cli/flags.h"
#include "cli/progress.h"
#include "render/json_values.h"

static void show_waiting(void *progress, const char *obstacle)
{
    AUTO(buf_free) struct buf text = {0};
    progress_show(progress, progress_waiting_text(obstacle, &text));
}

static void add_json_settings(const struct lease *lease, const struct variable *variables,
                              size_t count, struct buf *out)
{
    json_t *environment = json_object();
    json_auto_t *root = json_pack("{s:i, s:o}", "schema", JSON_SCHEMA, "environment", environment);
    json_t *gpus = add_array(root, "gpus");
    json_t *unset = add_array(root, "unset");
    for (size_t i = 0; i < lease->count; i++)
        json_array_append_new(gpus, gpu_to_json(&lease->gpus[i].id));
    for (size_t i = 0; i < count; i++) {
        if (variables[i].value)
            json_object_set_new(environment, variables[i].name, json_string(variables[i].value));
        else
            json_array_append_new(unset, json_string(variables[i].name));
    }
    add_json(out, root, true);
}

/* Those to set come before those to unset. */
static void add_statement(const struct variable *variables, size_t count, bool is_python,
                          struct buf *out)
{
    size_t i = 0;
    buf_puts(out, is_python ? "import os; os.environ.update(" : "export");
    for (; i < count && variables[i].value; i++) {
        if (is_python)
            buf_printf(out, "%s%s=\"%s\"", i ? ", " : "", variables[i].name, variables[i].value);
        else
            buf_printf(out, " %s=%s", variables[i].name, variables[i].value);
    }
    buf_puts(out, is_python ? ")" : "");
    if (i < count && !is_python)
        buf_puts(out, "; unset");
    for (; i < count; i++)
        buf_printf(out, is_python ? "; os.environ.pop(\"%s\", None)" : " %s", variables[i].name);
    buf_putc(out, '\n');
}

static void add_settings(const struct lease *lease, enum format format, struct buf *out)
{
    struct variable variables[MAX_LEASE_VARIABLES];
    size_t count = lease_variables_list(&lease->variables, variables);
    if (format == FORMAT_JSON)
        add_json_settings(lease, variables, count, out);
    else
        add_statement(variables, count, format == FORMAT_PYTHON, out);
}

/* eval and exec() treat empty output as success, and the job would then start on every GPU. */
static enum exit_status print_failing_statement(enum format format)
{
    if (format != FORMAT_JSON && !isatty(STDOUT_FILENO))
        dprintf(STDOUT_FILENO, format == FORMAT_PYTHON
                                   ? "raise RuntimeError(\"gpuwhy pick failed\")\n"
                                   : "false\n");
    return EXIT_ERROR;
}

static enum exit_status on_usage_error(char **argv)
{
    for (; argv[1]; argv++) /* a bad flag ends the parsing before a later --format */
        if (strcmp(argv[1], "--format=python") == 0 ||
            (strcmp(argv[0], "--format") == 0 && strcmp(argv[1], "python") == 0))
            return print_failing_statement(FORMAT_PYTHON);
    return print_failing_statement(shared_settings.format);
}

static enum exit_status pick(struct settings *settings, char **operands)
{
    (void)operands;
    struct progress progress = progress_start(0, true);
    struct lease_options options = {
        .request = settings->gpus,
        .waits = settings->waits,
        .suggests_flags = true,
        .owner = getpid(),
        .collect = {settings->timeout_s, .python = settings->python, .supply_w = NAN},
        .on_waiting = show_waiting,
        .context = &progress,
    };
    AUTO(lease_end) struct lease lease = {0};
    struct error error;
    int result = lease_acquire(&lease, &options, &error);
    progress_show(&progress, STR_EMPTY);
    if (result < 0) {
        cli_fail(&error);
        return print_failing_statement(settings->format);
    }

    AUTO(buf_free) struct buf out = {0};
    add_settings(&lease, settings->format, &out);
    return cli_print(buf_str(&out));
}

static const struct choice formats[] = {
    {"text", FORMAT_TEXT}, {"python", FORMAT_PYTHON}, {"json", FORMAT_JSON}, {0}};

static const struct flag flags[] = {
    {.shared = FLAG_COUNT},
    {.shared = FLAG_GPUS},
    {.shared = FLAG_MIN_FREE},
    {.shared = FLAG_WAIT},
    {.shared = FLAG_PYTHON,
     .help = "prefer GPUs that this environment supports (default: the one on PATH)"},
    {.shared = FLAG_TIMEOUT},
    {.shared = FLAG_FORMAT, .choices = formats},
    {0},
};

const struct command command_pick = {
    .name = "pick",
    .summary = "which GPUs should I use?",
    .usage = "gpuwhy pick [OPTION]...",
    .description =
        "Choose GPUs in the same way as 'gpuwhy run' (one by default), and print the settings for "
        "a shell or a notebook. It does not reserve them, so start your job soon.",
    .examples = "eval \"$(gpuwhy pick -n 2)\" && python train.py\n"
                "exec(subprocess.check_output(\"gpuwhy pick --format python\", shell=True))  # "
                "before import torch",
    .exit_status =
        "0 done, 2 bad usage or not enough free GPUs. After 2, the eval or exec fails too.",
    .flags = flags,
    .run = pick,
    .on_usage_error = on_usage_error,
};
