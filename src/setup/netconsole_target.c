/* netconsole writes whole Ethernet frames, so that it needs nothing else of a dying kernel. It must
 * therefore be told the interface, both addresses, and the MAC address of the next hop. */
#include "setup/netconsole_target.h"

#include <errno.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "os/program.h"
#include "os/sysroot.h"

#define NEIGHBOUR_TIMEOUT_S 5
#define POLL_S 0.2

/* In the first line of what `ip` printed; or NULL. */
static const char *word_after(struct arena *arena, const char *output, const char *key)
{
    struct str lines = str_of(output);
    for (struct str words = str_split(&lines, '\n'); words.len;)
        if (str_is(str_split(&words, ' '), key))
            return arena_copy(arena, str_split(&words, ' '));
    return NULL;
}

int netconsole_find_route(struct arena *arena, const struct destination *witness,
                          struct route *route, struct error *error)
{
    char target[NI_MAXHOST] = "";
    if (destination_resolve(witness, &route->address, error) < 0)
        return -1;
    getnameinfo((struct sockaddr *)&route->address.socket, (socklen_t)route->address.bytes, target,
                sizeof target, NULL, 0, NI_NUMERICHOST);
    route->target = arena_copy(arena, str_of(target));

    const char *output;
    if (program_run(arena, ARGV("ip", "route", "get", target), NULL, &output, error) < 0)
        return fail_within(error, arena_printf(arena, "no route to %s", witness->host));
    const char *gateway = word_after(arena, output, "via");
    route->next_hop = gateway ? gateway : route->target;
    route->interface = word_after(arena, output, "dev");
    route->source = word_after(arena, output, "src");
    if (!route->interface || !route->source)
        return fail(error, "no route to %s", witness->host);
    if (root_number("/sys/class/net/%s/type", route->interface) != ARPHRD_ETHER ||
        root_has("/sys/class/net/%s/phy80211", route->interface))
        return fail(error, "the route to %s is through %s, which is not wired Ethernet",
                    witness->host, route->interface);
    return 0;
}

/* The kernel looks for a neighbour only when it has something to send there. */
static void send_empty_packet(const struct address *to)
{
    AUTO(close_fd) int fd = socket(to->socket.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, "", 0, MSG_DONTWAIT, (const struct sockaddr *)&to->socket, (socklen_t)to->bytes);
}

/* The default of netconsole is to broadcast, which would show the kernel's log to everyone. */
static int find_mac(struct arena *arena, const struct route *route, const char **mac,
                    struct error *error)
{
    double deadline_s = clock_deadline_s(NEIGHBOUR_TIMEOUT_S);
    for (int asked = 0; asked < 2 || clock_monotonic_s() < deadline_s; asked++) {
        const char *output;
        if (program_run(arena,
                        ARGV("ip", "neigh", "show", route->next_hop, "dev", route->interface), NULL,
                        &output, error) < 0)
            return -1;
        if ((*mac = word_after(arena, output, "lladdr")))
            return 0;
        send_empty_packet(&route->address);
        clock_sleep(POLL_S);
    }
    return fail(error, "%s does not answer on %s", route->next_hop, route->interface);
}

int netconsole_stop(struct arena *arena, const void *unused, struct error *error)
{
    (void)arena;
    (void)unused;
    if (root_number(NETCONSOLE_TARGET "/enabled") == 1 &&
        root_write(NETCONSOLE_TARGET "/enabled", "0", error) < 0)
        return -1;
    rmdir(root_path(NETCONSOLE_TARGET).text);
    return 0;
}

int netconsole_start(struct arena *arena, const void *context, struct error *error)
{
    const struct destination *witness = context;
    struct route route;
    const char *mac = NULL;
    if (netconsole_find_route(arena, witness, &route, error) < 0 ||
        find_mac(arena, &route, &mac, error) < 0 || netconsole_stop(arena, NULL, error) < 0)
        return -1;
    if (mkdir(root_path(NETCONSOLE_TARGET).text, 0755) < 0 && errno != EEXIST)
        return fail_errno(error, "this kernel's netconsole cannot be set up through configfs");

    const struct {
        const char *name, *value;
    } settings[] = {
        {"dev_name", route.interface},
        {"local_ip", route.source},
        {"remote_ip", route.target},
        {"remote_port", arena_printf(arena, "%d", witness->port)},
        {"remote_mac", mac},
        {"extended", "1"},
        {"enabled", "1"},
    };
    ARRAY_EACH(setting, settings)
        if (root_write(arena_printf(arena, NETCONSOLE_TARGET "/%s", setting->name), setting->value,
                       error) < 0)
            return fail_within(error, arena_printf(arena, "netconsole on %s", route.interface));
    return 0;
}
