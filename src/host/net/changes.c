#include "host/net/changes.h"

#include <stdlib.h>

#include "host/net/field.h"

static const char *const owner_keys[] = {"default", "rules"};

static const char *string_member(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool member_equals(const json_t *object, const char *key, const char *text)
{
    return string_member(object, key) && strcmp(string_member(object, key), text) == 0;
}

static void add_item(json_t *items, json_t *subject, json_t *value)
{
    json_object_set_new(items, json_string_value(subject), value);
    json_decref(subject);
}

static void add_network(json_t *items, json_t *network)
{
    const char *name = string_member(network, "name");
    json_t *own = json_copy(network), *each;
    size_t i;

    json_object_del(own, "name");
    json_object_del(own, "endpoints");
    json_object_del(own, "rules");
    add_item(items, json_sprintf("network %s", name), own);
    json_array_foreach (json_object_get(network, "endpoints"), i, each) {
        own = json_copy(each);
        json_object_del(own, "name");
        add_item(items, json_sprintf("endpoint %s of %s", string_member(each, "name"), name), own);
    }
    json_array_foreach (json_object_get(network, "rules"), i, each)
        add_item(items, json_sprintf("rule %zu of %s", i + 1, name), json_incref(each));
}

/* Returns an object with a member for each host, account, network, endpoint and rule. */
static json_t *flatten(const json_t *document)
{
    json_t *items = json_object(), *each;
    const char *name;
    size_t i;

    if ((each = json_object_get(document, "vxlan_port")))
        json_object_set(items, "vxlan_port", each);
    if ((each = json_object_get(document, "service_nodes")))
        json_object_set(items, "service_nodes", each);
    json_object_foreach (json_object_get(document, "hosts"), name, each)
        add_item(items, json_sprintf("host %s", name), json_incref(each));
    json_object_foreach (json_object_get(document, "accounts"), name, each)
        add_item(items, json_sprintf("account %s", name), json_incref(each));
    json_array_foreach (json_object_get(document, "networks"), i, each)
        add_network(items, each);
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
        json_object_set(owned, string_member(network, "name"), network);
    json_array_foreach (json_object_get(next, "networks"), i, network) {
        const json_t *previous = json_object_get(owned, string_member(network, "name"));

        if (!string_member(previous, "owner") ||
            !member_equals(network, "owner", string_member(previous, "owner")))
            continue;
        for (size_t j = 0; j < ARRAY_SIZE(owner_keys); j++) {
            if (!json_object_get(network, owner_keys[j]))
                json_object_set(network, owner_keys[j], json_object_get(previous, owner_keys[j]));
        }
    }
    json_decref(owned);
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
    if (own)
        json_object_set_new(view, "accounts", json_pack("{s:O}", account, own));
    return view;
}
