#include "collect/host/kernel_messages.h"

#include "model/knowledge.h"

void log_add_known_literals(struct prefilter *known)
{
    ARRAY_EACH(signature, signatures)
        if (signature->origin == ORIGIN_KERNEL && signature->role != ROLE_UNKNOWN &&
            signature->role != ROLE_BENIGN)
            for (const char *const *literal = signature->literals; *literal; literal++)
                prefilter_add(known, *literal, 0);
}

static bool stop_at_first(void *context, unsigned tag)
{
    (void)context, (void)tag;
    return true;
}

bool log_is_known(const struct prefilter *known, struct str text)
{
    return prefilter_search(known, text, stop_at_first, NULL) < text.len;
}

bool log_says_sleep(struct str text)
{
    return pattern_in(patterns[PATTERN_SLEEP_BEGINS], text);
}

bool log_says_wake(struct str text)
{
    return str_has(text, "suspend exit") || str_has(text, "hibernation exit");
}

bool log_says_shutdown(struct str text)
{
    static struct pattern last_words = {
        .source = "^reboot: (?:Restarting system|Power down|System halted)"};
    return pattern_in(&last_words, text);
}

bool log_says_panic(struct str text)
{
    return str_starts(text, "Kernel panic - not syncing");
}

bool log_says_lockup(struct str text)
{
    static struct pattern stuck = {
        .source = "soft lockup - CPU|[Hh]ard LOCKUP|rcu.* (?:self-)?detected stall"};
    return pattern_in(&stuck, text);
}

/* Audit records contain the arguments of programs, and firewall records contain IP addresses. */
bool log_is_sensitive(struct str text)
{
    return str_starts(text, "audit") || str_has(text, "ommand line:") ||
           (str_has(text, "IN=") && str_has(text, " OUT="));
}
