#include "host/net/changes.h"

#include <stdlib.h>

#include "host/net/field.h"
#include "host/net/router_changes.h"

static const char *const owner_keys[] = {"default", "rules"};

static void add_item(json_t *items, json_t *subject, json_t *value)
{
    json_object_set_new(items, json_string_value(subject), value);
    json_decref(subject);
}

static void add_network(json_t *items, json_t *network)
{
    const char *name = member_text(network, "name");
    json_t *own = json_copy(network), *each;
    size_t i;

    json_object_del(own, "name");
    json_object_del(own, "endpoints");
    json_object_del(own, "rules");
    add_item(items, json_sprintf("network %s", name), own);
    json_array_foreach (json_object_get(network, "endpoints"), i, each) {
        own = json_copy(each);
        json_object_del(own, "name");
        add_item(items, json_sprintf("endpoint %s of %s", member_text(each, "name"), name), own);
    }
    json_array_foreach (json_object_get(network, "rules"), i, each)
        add_item(items, json_sprintf("rule %zu of %s", i + 1, name), json_incref(each));
}

static void add_router(json_t *items, json_t *router)
{
    static const char *const parts[] = {"name", "ports", "routes", "rules", "uplink"};
    const char *name = member_text(router, "name");
    json_t *own = json_copy(router), *each;
    size_t i;

    for (i = 0; i < ARRAY_SIZE(parts); i++)
        json_object_del(own, parts[i]);
    add_item(items, json_sprintf("router %s", name), own);
    json_array_foreach (json_object_get(router, "ports"), i, each)
        add_item(items, json_sprintf("port of router %s in %s", name, member_text(each, "network")),
                 json_incref(json_object_get(each, "address")));
    json_array_foreach (json_object_get(router, "routes"), i, each)
        add_item(items, json_sprintf("route of router %s to %s", name, member_text(each, "to")),
                 json_incref(json_object_get(each, "via")));
    json_array_foreach (json_object_get(router, "rules"), i, each)
        add_item(items, json_sprintf("rule %zu of router %s", i + 1, name), json_incref(each));
    if ((each = json_object_get(router, "uplink")))
        add_item(items, json_sprintf("uplink of router %s", name), json_incref(each));
}

/* Returns an object with a member for each host, account, network, router, and part of those. */
static json_t *flatten(const json_t *document)
{
    json_t *items = json_object(), *each;
    const char *name;
    size_t i;

    if ((each = json_object_get(document, "vxlan_port")))
        json_object_set(items, "vxlan_port", each);
    if ((each = json_object_get(document, "service_nodes")))
        json_object_set(items, "service_nodes", each);
    if ((each = json_object_get(document, "kernel_vxlan_port")))
        json_object_set(items, "kernel_vxlan_port", each);
    json_array_foreach (json_object_get(document, "kernel_hosts"), i, each)
        add_item(items, json_sprintf("kernel host %s", json_string_value(each)), json_true());
    json_object_foreach (json_object_get(document, "hosts"), name, each)
        add_item(items, json_sprintf("host %s", name), json_incref(each));
    json_object_foreach (json_object_get(document, "accounts"), name, each)
        add_item(items, json_sprintf("account %s", name), json_incref(each));
    json_array_foreach (json_object_get(document, "networks"), i, each)
        add_network(items, each);
    json_array_foreach (json_object_get(document, "routers"), i, each)
        add_router(items, each);
    return items;
}

static void add_line(json_t *lines, char sign, const char *subject, const json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY);

    json_array_append_new(lines, json_sprintf("%c %s: %s", sign, subject, text ? text : "?"));
    free(text);
}

json_t *changes_list(const json_t *before, const json_t *after)
{
    json_t *old = flatten(before), *new = flatten(after), *value;
    json_t *lines = old && new ? json_array() : NULL;
    const char *subject;

    json_object_foreach (old, subject, value) {
        if (!json_object_get(new, subject))
            add_line(lines, '-', subject, value);
    }
    json_object_foreach (new, subject, value) {
        const json_t *previous = json_object_get(old, subject);

        if (json_equal(previous, value))
            continue;
        if (previous)
            add_line(lines, '-', subject, previous);
        add_line(lines, '+', subject, value);
    }
    json_decref(old);
    json_decref(new);
    return lines;
}

void changes_keep_owners_rules(const json_t *current, json_t *next)
{
    json_t *owned = json_object(), *network;
    size_t i;

    json_array_foreach (json_object_get(current, "networks"), i, network)
        json_object_set(owned, member_text(network, "name"), network);
    json_array_foreach (json_object_get(next, "networks"), i, network) {
        const json_t *previous = json_object_get(owned, member_text(network, "name"));

        if (!member_text(previous, "owner") ||
            !member_equals(network, "owner", member_text(previous, "owner")))
            continue;
        for (size_t j = 0; j < ARRAY_SIZE(owner_keys); j++) {
            if (!json_object_get(network, owner_keys[j]))
                json_object_set(network, owner_keys[j], json_object_get(previous, owner_keys[j]));
        }
    }
    json_decref(owned);
    router_changes_keep_owners(current, next);
}

int changes_edit_rules(json_t *document, const char *network, const json_t *edit,
                       const char *account, struct reason *reason)
{
    struct json_field root = {.value = (json_t *)edit, .reason = reason};
    struct json_field version = field_member(&root, "version");
    json_t *edited = intent_find_network(document, network);

    if (!edited || (account && !member_equals(edited, "owner", account)))
        return reason_set(reason, account ? -EPERM : -ENOENT, "%s no network '%s'",
                          account ? "your account owns" : "there is", network);
    if (field_require_object(&root, (const char *[]){"version", "default", "rules", NULL}) ||
        field_read_number(&version, INTENT_VERSION, INTENT_VERSION, &(uint32_t){0}))
        return -EINVAL;
    for (size_t i = 0; i < ARRAY_SIZE(owner_keys); i++) {
        json_t *value = json_object_get(edit, owner_keys[i]);

        json_object_del(edited, owner_keys[i]);
        if (value && json_object_set(edited, owner_keys[i], value))
            return reason_set(reason, -ENOMEM, "out of memory");
    }
    return 0;
}

static bool involves_account(const json_t *network, const char *account)
{
    json_t *endpoint;
    size_t i;

    json_array_foreach (json_object_get(network, "endpoints"), i, endpoint) {
        if (member_equals(endpoint, "account", account))
            return true;
    }
    return member_equals(network, "owner", account);
}

/* Copies the host that `name` names, if any, from the document into the view. */
static void show_host(json_t *view, const json_t *document, const json_t *name)
{
    const char *host = json_string_value(name);

    json_object_set(json_object_get(view, "hosts"), host,
                    json_object_get(json_object_get(document, "hosts"), host));
}

static void show_routers(json_t *view, const json_t *document, const char *account)
{
    json_t *routers = router_changes_view(document, json_object_get(view, "networks"), account);
    const json_t *router;
    size_t i;

    json_array_foreach (routers, i, router) {
        show_host(view, document, json_object_get(json_object_get(router, "uplink"), "gateway"));
        show_host(view, document, json_object_get(json_object_get(router, "uplink"), "standby"));
    }
    if (json_array_size(routers))
        json_object_set(view, "routers", routers);
    json_decref(routers);
}

/* A tenant may know which of its hosts carry its traffic without authentication. */
static void show_kernel_hosts(json_t *view, const json_t *document)
{
    json_t *shown = json_array(), *name;
    size_t i;

    json_array_foreach (json_object_get(document, "kernel_hosts"), i, name) {
        if (json_object_get(json_object_get(view, "hosts"), json_string_value(name)))
            json_array_append(shown, name);
    }
    if (json_array_size(shown))
        json_object_set(view, "kernel_hosts", shown);
    json_decref(shown);
}

json_t *changes_view_for(const json_t *document, const char *account)
{
    json_t *view = intent_blank(), *network, *endpoint, *node;
    json_t *own = json_object_get(json_object_get(document, "accounts"), account);
    size_t i, j;

    json_object_set(view, "vxlan_port", json_object_get(document, "vxlan_port"));
    json_array_foreach (json_object_get(document, "networks"), i, network) {
        if (!involves_account(network, account))
            continue;
        json_array_append(json_object_get(view, "networks"), network);
        json_array_foreach (json_object_get(network, "endpoints"), j, endpoint) {
            show_host(view, document, json_object_get(endpoint, "host"));
            show_host(view, document, json_object_get(endpoint, "gateway"));
            show_host(view, document, json_object_get(endpoint, "standby"));
        }
    }
    if (json_array_size(json_object_get(view, "networks")))
        json_object_set(view, "service_nodes", json_object_get(document, "service_nodes"));
    json_array_foreach (json_object_get(view, "service_nodes"), i, node)
        show_host(view, document, node);
    show_routers(view, document, account);
    show_kernel_hosts(view, document);
    if (own)
        json_object_set_new(view, "accounts", json_pack("{s:O}", account, own));
    return view;
}
