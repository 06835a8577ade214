#include "tools/datapath/firewall.h"

#include <stdlib.h>
#include <string.h>

#include "tools/datapath/script.h"

#define TABLE "inet fairverbs"
/* After every usual chain, so that the rules see the addresses and ports that NAT has written. */
#define LAST_PRIORITY 1000

static int list(char **listing, struct reason *reason)
{
    struct script script = script_begin(SCRIPT_NFT, NAMESPACE_HOST);

    script_add(&script, "list table " TABLE);
    return script_run(&script, listing, reason);
}

static void add_chain(struct script *script, const char *hook)
{
    script_add(script, "add chain " TABLE " %s { type filter hook %s priority %d; }", hook, hook,
               LAST_PRIORITY);
}

/*
 * A packet has an owner only if a socket of the host's namespace has sent it. The packets of the
 * VXLAN devices have none, and the packets of containers are forwarded.
 */
static void add_rules(struct script *script, const json_t *underlay)
{
    bool is_ipv6 = strchr(text_at_or(underlay, "host", ""), ':');
    const char *ip = is_ipv6 ? "ip6" : "ip";
    int port = (int)integer_at(underlay, "port");
    json_t *host;
    size_t i;

    script_add(script, "add table " TABLE);
    script_add(script, "add set " TABLE " hosts { type ipv%d_addr; }", is_ipv6 ? 6 : 4);
    json_array_foreach (json_object_get(underlay, "hosts"), i, host)
        script_add(script, "add element " TABLE " hosts { %s }", json_string_value(host));
    add_chain(script, "output");
    script_add(script,
               "add rule " TABLE " output udp dport %d %s daddr @hosts meta skuid >= 0 drop", port,
               ip);
    add_chain(script, "forward");
    script_add(script, "add rule " TABLE " forward udp dport %d %s daddr @hosts drop", port, ip);
    add_chain(script, "input");
    script_add(script, "add rule " TABLE " input udp dport != %d accept", port);
    script_add(script,
               "add rule " TABLE " input udp sport %d-%d %s saddr @hosts %s daddr %s accept",
               FIREWALL_FIRST_SOURCE_PORT, FIREWALL_LAST_SOURCE_PORT, ip, ip,
               text_at_or(underlay, "host", ""));
    script_add(script, "add rule " TABLE " input udp dport %d drop", port);
}

static int install(struct firewall *firewall, struct reason *reason)
{
    struct script script = script_begin(SCRIPT_NFT, NAMESPACE_HOST);

    free(firewall->listing);
    firewall->listing = NULL;
    script_add(&script, "add table " TABLE "\ndelete table " TABLE);
    if (firewall->underlay)
        add_rules(&script, firewall->underlay);

    int error = script_run(&script, NULL, reason);
    return error || !firewall->underlay ? error : list(&firewall->listing, reason);
}

int firewall_apply(struct firewall *firewall, json_t *underlay, struct reason *reason)
{
    if (firewall->listing && json_equal(underlay, firewall->underlay))
        return 0;
    json_decref(firewall->underlay);
    firewall->underlay = json_incref(underlay);
    return install(firewall, reason);
}

int firewall_check(struct firewall *firewall, struct reason *reason)
{
    char *listing = NULL;

    if (!firewall->listing)
        return 0;

    bool is_intact = list(&listing, reason) == 0 && strcmp(listing, firewall->listing) == 0;
    free(listing);
    if (is_intact)
        return 0;
    log_line("warning: the nftables table '" TABLE "' was changed or removed; installing it again");
    return install(firewall, reason);
}

void firewall_forget(struct firewall *firewall)
{
    json_decref(firewall->underlay);
    free(firewall->listing);
    *firewall = (struct firewall){0};
}
