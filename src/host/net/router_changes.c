#include "host/net/router_changes.h"

#include "host/net/field.h"
#include "params/network.h"

static const char *const owner_keys[] = {"ports", "routes", "rules", "default"};

/* Returns an object that maps the name of each element of an array to the element. */
static json_t *index_by_name(const json_t *array)
{
    json_t *index = json_object(), *each;
    size_t i;

    json_array_foreach (array, i, each)
        json_object_set(index, member_text(each, "name"), each);
    return index;
}

static const json_t *network_of(const json_t *networks_by_name, const json_t *port)
{
    return json_object_get(networks_by_name, member_text(port, "network"));
}

static int require_own_networks(const json_t *document, const struct json_field *ports,
                                const char *account)
{
    json_t *networks = index_by_name(json_object_get(document, "networks"));
    int error = 0;

    for (size_t i = 0; !error && i < json_array_size(ports->value); i++) {
        struct json_field port = field_element(ports, i), name = field_member(&port, "network");

        if (!json_is_string(name.value))
            error = REFUSE(&name, "give the name of a network that your account owns");
        else if (!member_equals(network_of(networks, port.value), "owner", account))
            error = REFUSE(
                &name, "your account owns no network '%.64s'%s", json_string_value(name.value),
                ports->parent->key ? ", so only an operator may edit a router with that port" : "");
    }
    json_decref(networks);
    return error;
}

static int check_edit(const struct json_field *root)
{
    static const char *const keys[] = {"version", "ports", "routes", "rules", "default", NULL};
    struct json_field version = field_member(root, "version"),
                      uplink = field_member(root, "uplink");

    if (uplink.value)
        return REFUSE(&uplink, "only an operator's whole intent gives a router an uplink");
    return field_require_object(root, keys) ||
                   field_read_number(&version, INTENT_VERSION, INTENT_VERSION, &(uint32_t){0})
               ? -EINVAL
               : 0;
}

int router_changes_edit(json_t *document, const char *router, const json_t *edit,
                        const char *account, struct reason *reason)
{
    json_t *routers = index_by_name(json_object_get(document, "routers"));
    struct json_field root = {.value = (json_t *)edit, .reason = reason};
    struct json_field edited = {&root, router, 0, json_object_get(routers, router), reason};

    json_decref(routers);
    if (!edited.value || (account && !member_equals(edited.value, "owner", account)))
        return reason_set(reason, account ? -EPERM : -ENOENT, "%s no router '%s'",
                          account ? "your account owns" : "there is", router);
    if (check_edit(&root))
        return -EINVAL;

    struct json_field stored = field_member(&edited, "ports"), given = field_member(&root, "ports");
    if (account && (require_own_networks(document, &stored, account) ||
                    require_own_networks(document, &given, account)))
        return -EPERM;
    for (size_t i = 0; i < ARRAY_SIZE(owner_keys); i++) {
        json_t *value = json_object_get(edit, owner_keys[i]);

        if (value && json_object_set(edited.value, owner_keys[i], value))
            return reason_set(reason, -ENOMEM, "out of memory");
    }
    return 0;
}

static bool passes_through(const json_t *route, const json_t *ports)
{
    const json_t *port;
    struct subnet subnet;
    union ibv_gid via;
    size_t i;

    json_array_foreach (ports, i, port) {
        if (subnet_parse(member_text(port, "address"), &subnet) &&
            ip_parse(member_text(route, "via"), &via) && subnet_contains(&subnet, &via))
            return true;
    }
    return false;
}

/* Returns a copy of a valid router without the ports, and their routes, that its owner has lost. */
static json_t *without_lost_ports(json_t *router, const json_t *networks_by_name)
{
    json_t *copy = json_copy(router), *each;
    json_t *ports = json_array(), *lost = json_array(), *routes = json_array();
    size_t i;

    json_array_foreach (json_object_get(router, "ports"), i, each) {
        bool is_owned = member_equals(network_of(networks_by_name, each), "owner",
                                      member_text(router, "owner"));

        json_array_append(is_owned ? ports : lost, each);
    }
    json_array_foreach (json_object_get(router, "routes"), i, each) {
        if (!passes_through(each, lost))
            json_array_append(routes, each);
    }
    if (json_array_size(lost))
        json_object_set(copy, "ports", ports);
    if (json_array_size(lost) && json_object_get(router, "routes"))
        json_object_set(copy, "routes", routes);
    json_decref(ports);
    json_decref(lost);
    json_decref(routes);
    return copy;
}

void router_changes_keep_owners(const json_t *current, json_t *next)
{
    if (!json_array_size(json_object_get(current, "routers")))
        return;

    json_t *routers = index_by_name(json_object_get(current, "routers")), *router;
    json_t *networks = index_by_name(json_object_get(next, "networks"));
    size_t i;

    json_array_foreach (json_object_get(next, "routers"), i, router) {
        json_t *previous = json_object_get(routers, member_text(router, "name"));
        const char *owner = member_text(previous, "owner");

        if (!owner || !member_equals(router, "owner", owner))
            continue;

        json_t *kept = json_object_get(router, "ports") ? json_incref(previous)
                                                        : without_lost_ports(previous, networks);
        for (size_t j = 0; j < ARRAY_SIZE(owner_keys); j++) {
            if (!json_object_get(router, owner_keys[j]))
                json_object_set(router, owner_keys[j], json_object_get(kept, owner_keys[j]));
        }
        json_decref(kept);
    }
    json_decref(routers);
    json_decref(networks);
}

json_t *router_changes_view(const json_t *document, const json_t *networks, const char *account)
{
    json_t *visible = index_by_name(networks), *view = json_array(), *router, *port;
    size_t i, j;

    json_array_foreach (json_object_get(document, "routers"), i, router) {
        const json_t *all = json_object_get(router, "ports");
        json_t *ports = json_array();

        json_array_foreach (all, j, port) {
            if (network_of(visible, port))
                json_array_append(ports, port);
        }
        if (json_array_size(ports) || member_equals(router, "owner", account))
            json_array_append_new(view, json_array_size(ports) == json_array_size(all)
                                            ? json_incref(router)
                                            : json_pack("{s:s, s:s*, s:O, s:b}", "name",
                                                        member_text(router, "name"), "owner",
                                                        member_text(router, "owner"), "ports",
                                                        ports, "partial", true));
        json_decref(ports);
    }
    json_decref(visible);
    return view;
}
