#include "host/net/slices.h"

#include <errno.h>

#include "host/net/carriers.h"
#include "params/network.h"

#define ALL_HOSTS "all hosts" /* Names a part. No network's name has a space. */

struct splitter {
    const struct intent *intent;
    struct intent_parts *parts;
    json_t *kernel_hosts; /* The set of the names in the intent's "kernel_hosts". */
    json_t *carried;      /* For each host in order, the set of its groups' names. */
    bool has_failed;
};

/* The keys whose values are divided among the parts. Any other key goes into the common part. */
static const char *const divided_keys[] = {"hosts", "networks", "routers", "kernel_hosts"};

/* Returns the object's member, after setting a missing member to the result of `create`. */
static json_t *ensure_member(json_t *object, const char *key, json_t *(*create)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, create());
    return json_object_get(object, key);
}

static void set_in(struct splitter *splitter, json_t *part, const char *key, const char *name,
                   json_t *value)
{
    splitter->has_failed |=
        json_object_set(ensure_member(part, key, json_object), name, value) != 0;
}

static void add_host(struct splitter *splitter, json_t *part, const struct intent_host *host)
{
    json_t *address =
        json_object_get(json_object_get(splitter->intent->document, "hosts"), host->name);

    set_in(splitter, part, "hosts", host->name, address);
    if (host->is_daemon)
        set_in(splitter, part, "daemons", host->name, json_true());
    if (json_object_get(splitter->kernel_hosts, host->name))
        set_in(splitter, part, "kernel_hosts", host->name, json_true());
}

/* Any string may be a host's name. A host that is listed by coincidence does no harm. */
// NOLINTNEXTLINE(misc-no-recursion): a valid intent is only a few levels deep.
static void add_named_hosts(struct splitter *splitter, json_t *part, json_t *value)
{
    const json_t *index = json_object_get(splitter->intent->host_indices, json_string_value(value));
    const char *key;
    json_t *each;
    size_t i;

    if (index)
        add_host(splitter, part, &splitter->intent->hosts[json_integer_value(index)]);
    json_array_foreach (value, i, each)
        add_named_hosts(splitter, part, each);
    json_object_foreach (value, key, each)
        add_named_hosts(splitter, part, each);
}

static void add_element(struct splitter *splitter, json_t *part, const char *key, json_t *element)
{
    splitter->has_failed |= json_array_append(ensure_member(part, key, json_array), element) != 0;
    add_named_hosts(splitter, part, element);
}

static void split_common(struct splitter *splitter)
{
    json_t *rest = json_copy(splitter->intent->document);

    for (size_t i = 0; i < ARRAY_SIZE(divided_keys); i++)
        json_object_del(rest, divided_keys[i]);
    splitter->has_failed |= json_object_update(splitter->parts->common, rest) != 0;
    add_named_hosts(splitter, splitter->parts->common, rest);
    json_decref(rest);
}

static json_t *part_of(const struct splitter *splitter, const struct intent_network *group)
{
    return ensure_member(splitter->parts->groups, group->name, json_object);
}

static void split_groups(struct splitter *splitter)
{
    const struct intent *intent = splitter->intent;
    json_t *each;
    size_t i;

    json_array_foreach (json_object_get(intent->document, "networks"), i, each)
        add_element(splitter, part_of(splitter, intent->networks[i].group), "networks", each);
    json_array_foreach (json_object_get(intent->document, "routers"), i, each) {
        /* No host carries a router that has no ports. */
        if (intent->routers[i].group)
            add_element(splitter, part_of(splitter, intent->routers[i].group), "routers", each);
    }
}

static void give_part(struct splitter *splitter, const struct intent_host *host, const char *name)
{
    json_t *names = json_array_get(splitter->carried, host - splitter->intent->hosts);

    splitter->has_failed |= json_object_set(names, name, json_true()) != 0;
}

static void add_carrier(const struct intent_network *group, const struct intent_host *host,
                        void *splitter)
{
    give_part(splitter, host, group->name);
}

/* NAT keeps tenants away from every host of the intent, so its gateways must know them all. */
static void give_gateways_all_hosts(struct splitter *splitter)
{
    const struct intent *intent = splitter->intent;

    splitter->has_failed |=
        json_object_set_new(
            splitter->parts->groups, ALL_HOSTS,
            json_pack("{s:O*}", "hosts", json_object_get(intent->document, "hosts"))) != 0;
    for (uint32_t i = 0; i < intent->router_count; i++) {
        const struct intent_router *router = &intent->routers[i];

        if (router->group && router->gateway)
            give_part(splitter, router->gateway, ALL_HOSTS);
        if (router->group && router->standby)
            give_part(splitter, router->standby, ALL_HOSTS);
    }
}

static void split_hosts(struct splitter *splitter)
{
    const struct intent *intent = splitter->intent;

    for (uint32_t i = 0; i < intent->host_count; i++)
        splitter->has_failed |= json_array_append_new(splitter->carried, json_object()) != 0;
    carriers_visit(intent, add_carrier, splitter);
    give_gateways_all_hosts(splitter);
    for (uint32_t i = 0; i < intent->host_count; i++) {
        const struct intent_host *host = &intent->hosts[i];
        json_t *part =
            ensure_member(splitter->parts->hosts, ip_format(&host->address).text, json_object);

        add_host(splitter, part, host);
        splitter->has_failed |=
            json_object_set(part, "groups", json_array_get(splitter->carried, i)) != 0;
    }
}

int slices_split(const struct intent *intent, struct intent_parts *parts)
{
    struct splitter splitter = {intent, parts, json_object(), .carried = json_array()};
    json_t *name;
    size_t i;

    json_array_foreach (json_object_get(intent->document, "kernel_hosts"), i, name)
        splitter.has_failed |=
            json_object_set(splitter.kernel_hosts, json_string_value(name), name) != 0;
    *parts = (struct intent_parts){json_object(), json_object(), json_object()};
    split_common(&splitter);
    split_groups(&splitter);
    split_hosts(&splitter);
    json_decref(splitter.kernel_hosts);
    json_decref(splitter.carried);
    return splitter.has_failed ? -ENOMEM : 0;
}

void slices_free_parts(struct intent_parts *parts)
{
    json_decref(parts->common);
    json_decref(parts->groups);
    json_decref(parts->hosts);
}

static int join_member(json_t *slice, const char *key, json_t *value)
{
    if (json_is_array(value))
        return json_array_extend(ensure_member(slice, key, json_array), value);
    if (json_is_object(value))
        return json_object_update(ensure_member(slice, key, json_object), value);
    return json_object_set(slice, key, value);
}

/*
 * A part has a set of hosts as an object, which joins without duplicates. The intent has an array.
 */
static int turn_into_array(json_t *slice, const char *key)
{
    json_t *set = json_object_get(slice, key), *each;
    const char *name;
    int error = 0;

    if (!set)
        return 0;

    json_t *names = json_array();
    json_object_foreach (set, name, each)
        error |= json_array_append_new(names, json_string(name));
    return json_object_set_new(slice, key, names) | error;
}

json_t *slice_join(const json_t *parts)
{
    json_t *slice = intent_blank(), *part, *value;
    const char *key;
    size_t i;
    int error = 0;

    json_array_foreach (parts, i, part) {
        json_object_foreach (part, key, value)
            error |= join_member(slice, key, value);
    }
    json_object_del(slice, "groups");
    if (!error && turn_into_array(slice, "kernel_hosts") == 0 &&
        json_object_set(slice, "partial", json_true()) == 0)
        return slice;
    json_decref(slice);
    return NULL;
}

bool slice_is_partial(const json_t *document)
{
    return json_object_get(document, "partial");
}

json_t *slice_for_display(json_t *document)
{
    json_t *copy = json_copy(document);

    json_object_del(copy, "daemons");
    return copy;
}

int slice_compile(json_t *document, struct intent *intent, struct reason *reason)
{
    if (!slice_is_partial(document))
        return intent_compile(document, intent, reason);

    json_t *plain = slice_for_display(document);
    json_object_del(plain, "partial");

    int error = intent_compile(plain, intent, reason);
    json_decref(plain);
    for (uint32_t i = 0; !error && i < intent->host_count; i++) {
        struct intent_host *host = &intent->hosts[i];

        host->is_daemon |=
            json_object_get(json_object_get(document, "daemons"), host->name) != NULL;
    }
    return error;
}
