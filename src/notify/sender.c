#include "notify/sender.h"

#include <fcntl.h>
#include <signal.h>
#include <strings.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "model/secrets.h"
#include "os/fd.h"
#include "os/helper.h"
#include "os/program.h"
#include "os/spawn.h"

#define SENDER_KIND "notify"
#define REASONS_FD 3
#define REQUEST_TIMEOUT_S 10
/* The pauses double from 1 s, and add up to about four minutes: enough for the network of a
 * machine that is booting. */
#define MAX_TRIES 9
#define MAX_RETRY_AFTER_S 600

struct reply {
    int status; /* 0 if there was none */
    double retry_after_s;
};

static void add_option(struct buf *config, const char *name, const char *value)
{
    buf_printf(config, "%s = \"", name);
    for (const char *c = value; *c; c++) {
        if (is_one_of(*c, "\"\\\n"))
            buf_putc(config, '\\');
        buf_putc(config, *c == '\n' ? 'n' : *c);
    }
    buf_puts(config, "\"\n");
}

pid_t sender_start(const char *url, const struct http_post *post, int *reasons_fd,
                   struct error *error)
{
    /* curl would send the file of that name. Its data-raw is newer than some systems' curl. */
    ASSERT(post->body[0] != '@');
    AUTO(buf_free) struct buf config = {0};
    buf_printf(&config, "silent\nshow-error\ngloboff\nmax-time = %d\n", REQUEST_TIMEOUT_S);
    add_option(&config, "url", url);
    add_option(&config, "user-agent", "gpuwhy/" GPUWHY_VERSION);
    add_option(&config, "dump-header", "-");
    add_option(&config, "output", "/dev/null");
    add_option(&config, "header", "Expect:");
    LIST_EACH(header, post->headers)
        add_option(&config, "header", header);
    add_option(&config, "data-binary", post->body);
    return spawn_start(&(struct spawn_options){.kind = SPAWN_USER_COMMAND,
                                               .path = SPAWN_SELF,
                                               .argv = ARGV("gpuwhy", HELPER_COMMAND, SENDER_KIND),
                                               .input = buf_str(&config),
                                               .outputs = {[REASONS_FD] = reasons_fd}},
                       error);
}

/* A proxy's reply may come before the server's. */
static struct reply read_reply(struct str headers)
{
    struct reply reply = {0};
    while (headers.len) {
        struct str value = str_split(&headers, '\n');
        bool is_status = str_starts(value, "HTTP/");
        struct str name = str_split(&value, is_status ? ' ' : ':');
        if (is_status)
            reply = (struct reply){str_int(value, 0)};
        else if (name.len == strlen("Retry-After") &&
                 strncasecmp(name.ptr, "Retry-After", name.len) == 0)
            reply.retry_after_s = fmax(str_number(str_trim(value)), 0);
    }
    return reply;
}

static bool may_be_temporary(struct reply reply)
{
    return (reply.status == 0 || reply.status == 408 || reply.status == 429 ||
            reply.status >= 500) &&
           reply.retry_after_s <= MAX_RETRY_AFTER_S;
}

static bool deliver(const char *config, struct arena *arena)
{
    const char *curl = program_find(arena, "curl");
    curl = curl ? curl : program_find_in_path(arena, "curl");
    if (!curl) {
        fd_write(REASONS_FD, str_of("curl is not installed\n"));
        return false;
    }
    for (int tries = 1;; tries++) {
        struct error error;
        struct reply reply = {0};
        const char *headers;
        /* -q skips .curlrc, which could log the URL or follow a redirect. */
        if (program_run(arena, ARGV(curl, "-q", "--config", "-"), config, &headers, &error) == 0) {
            reply = read_reply(str_of(headers));
            if (reply.status / 100 == 2)
                return true;
            fail(&error, "the server answered %d", reply.status);
        }
        const char *reason = secrets_mask(NULL, str_of(error.text), arena);
        fd_write(REASONS_FD, str_of(arena_printf(arena, "%s\n", reason)));
        if (tries == MAX_TRIES || !may_be_temporary(reply))
            return false;
        clock_sleep(fmax(reply.retry_after_s, 1 << (tries - 1)));
    }
}

void sender_main(char **args)
{
    if (!args[0] || strcmp(args[0], SENDER_KIND) != 0)
        return;
    prctl(PR_SET_NAME, HELPER_NAME_PREFIX SENDER_KIND);
    /* A pipe that stayed open would keep its reader waiting after the parent has exited. */
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    open("/dev/null", O_WRONLY);
    open("/dev/null", O_WRONLY);
    signal(SIGPIPE, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    struct arena arena = {0};
    struct buf config = {0};
    fd_read(STDIN_FILENO, &config, MIB);
    _exit(deliver(arena_copy(&arena, buf_str(&config)), &arena) ? 0 : 1);
}
