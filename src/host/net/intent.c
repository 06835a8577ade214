#include "host/net/intent.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/json_text.h"
#include "host/net/roles.h"
#include "host/net/router_compile.h"
#include "host/net/rules.h"
#include "params/terms.h"

#define DEFAULT_VXLAN_PORT 4789
#define MAX_VNI 0xffffff
#define MAX_NETWORKS 65536
#define MAX_ENDPOINTS (1 << 20) /* In one network. */
/* The limit on JSON objects and arrays. The largest document has room for 1.5 million endpoints. */
#define MAX_JSON_CONTAINERS 2000000

struct intent_compiler {
    struct intent *intent;
    json_t *used_values; /* Maps each value that must be unique to the name of its holder. */
};

json_t *intent_load(const char *text, size_t size, struct reason *reason)
{
    return json_text_parse(text, size, MAX_JSON_CONTAINERS, reason);
}

/* An intent gives a term as a string, as an integer, or as true or false. */
static const char *text_of_term(const json_t *value, struct term_text *number)
{
    if (json_is_string(value))
        return json_string_value(value);
    if (json_is_boolean(value))
        return json_is_true(value) ? "yes" : "no";
    snprintf(number->text, sizeof(number->text), "%lld", json_integer_value(value));
    return json_is_integer(value) ? number->text : "";
}

void intent_respell_stored(json_t *document)
{
    struct term_text number, respelled;
    const char *name;
    json_t *account;

    json_object_foreach (json_object_get(document, "accounts"), name, account) {
        for (enum term term = 0; json_object_size(account) && term < TERM_COUNT; term++) {
            const char *key = term_specs[term].key;
            const json_t *value = json_object_get(account, key);

            if (value && term_respell_stored(term, text_of_term(value, &number), &respelled))
                json_object_set_new(account, key, json_string(respelled.text));
        }
    }
}

json_t *intent_blank(void)
{
    return json_pack("{s:i, s:{}, s:[]}", "version", INTENT_VERSION, "hosts", "networks");
}

static int out_of_memory(const struct json_field *field)
{
    return reason_set(field->reason, -ENOMEM, "out of memory");
}

/* Records that `holder` uses a value, and fails if the value is already used within `scope`. */
static int require_unique(struct intent_compiler *compiler, const struct json_field *field,
                          uint32_t scope, const void *value, size_t size, const char *holder)
{
    char key[sizeof(scope) + LIMIT_NAME_SIZE];

    memcpy(mempcpy(key, &scope, sizeof(scope)), value, size);

    const json_t *earlier = json_object_getn(compiler->used_values, key, sizeof(scope) + size);
    if (earlier)
        return REFUSE(field, "'%s' has that already", json_string_value(earlier));
    if (json_object_setn_new_nocheck(compiler->used_values, key, sizeof(scope) + size,
                                     json_string_nocheck(holder)))
        return out_of_memory(field);
    return 0;
}

/* The scope of an endpoint's address is its network's id, so the other scopes follow MAX_VNI. */
enum {
    SCOPE_HOST_ADDRESS = MAX_VNI + 1,
    SCOPE_NETWORK_NAME,
    SCOPE_NETWORK_ID,
};

static int read_hosts(struct intent_compiler *compiler, const struct json_field *hosts)
{
    struct intent *intent = compiler->intent;
    const char *name;
    json_t *value;

    if (field_require_object(hosts, NULL))
        return -EINVAL;
    if (!(intent->hosts = calloc(json_object_size(hosts->value) + 1, sizeof(*intent->hosts))))
        return out_of_memory(hosts);
    json_object_foreach (hosts->value, name, value) {
        struct intent_host *host = &intent->hosts[intent->host_count];
        struct json_field field = field_member(hosts, name);

        host->name = name;
        if (field_read_name(&field, name) || field_read_address(&field, &host->address) ||
            require_unique(compiler, &field, SCOPE_HOST_ADDRESS, &host->address,
                           sizeof(host->address), name))
            return -EINVAL;
        if (gid_is_ipv4(&host->address) != gid_is_ipv4(&intent->hosts->address))
            return REFUSE(&field, "give all hosts IPv4 addresses, or all IPv6 ones");
        if (json_object_set_new(intent->host_indices, name, json_integer(intent->host_count++)))
            return out_of_memory(hosts);
    }
    return 0;
}

static int read_location(struct intent *intent, const struct json_field *field,
                         struct intent_endpoint *endpoint)
{
    struct json_field host = field_member(field, "host");
    const char *name = json_string_value(host.value);
    const json_t *index = name ? json_object_get(intent->host_indices, name) : NULL;

    endpoint->is_physical = field_member(field, "gateway").value;
    if (endpoint->is_physical && (host.value || endpoint->account || endpoint->is_exposed))
        return REFUSE(field, "a peer behind a gateway has no host, account or exposed");
    if (endpoint->is_physical)
        return roles_read_gateways(intent, field, &endpoint->host, &endpoint->standby) ||
                       roles_read_groups(field, endpoint)
                   ? -EINVAL
                   : 0;
    if (field_member(field, "standby").value || field_member(field, "groups").value)
        return REFUSE(field, "only a peer behind a gateway has a standby or groups");
    if (!index)
        return REFUSE(&host, "%sgive one of the names in \"hosts\"", name ? "" : "it is missing; ");

    struct intent_host *found = &intent->hosts[json_integer_value(index)];
    found->is_daemon |= endpoint->account != NULL;
    endpoint->host = found;
    return 0;
}

static int read_endpoint(struct intent_compiler *compiler, const struct json_field *field,
                         struct intent_network *network)
{
    static const char *const keys[] = {"name",    "host",   "address", "account", "gateway",
                                       "standby", "groups", "exposed", NULL};
    struct intent *intent = compiler->intent;
    struct intent_endpoint *endpoint = &network->endpoints[network->endpoint_count++];
    struct json_field name = field_member(field, "name"), address = field_member(field, "address");
    struct json_field account = field_member(field, "account"),
                      exposed = field_member(field, "exposed");

    endpoint->network = network;
    endpoint->name = json_string_value(name.value);
    if (field_require_object(field, keys) || field_read_name(&name, endpoint->name) ||
        field_read_address(&address, &endpoint->address) ||
        field_read_account(&account, &endpoint->account) ||
        field_read_flag(&exposed, &endpoint->is_exposed) ||
        read_location(intent, field, endpoint) ||
        require_unique(compiler, &address, network->id, &endpoint->address,
                       sizeof(endpoint->address), endpoint->name))
        return -EINVAL;
    /* An exposed address is also on the physical network, so it must be unique there too. */
    if (endpoint->is_exposed &&
        require_unique(compiler, &address, SCOPE_HOST_ADDRESS, &endpoint->address,
                       sizeof(endpoint->address), endpoint->name))
        return -EINVAL;
    if (gid_is_ipv4(&endpoint->address) != gid_is_ipv4(&network->endpoints->address))
        return REFUSE(&address, "give a network IPv4 addresses, or else IPv6 ones");
    if (json_object_get(intent->endpoint_indices, endpoint->name))
        return REFUSE(&name, "another endpoint has that name");
    return json_object_set_new_nocheck(intent->endpoint_indices, endpoint->name,
                                       json_integer(intent->endpoint_count++))
               ? out_of_memory(field)
               : 0;
}

static int read_network(struct intent_compiler *compiler, const struct json_field *field)
{
    static const char *const keys[] = {"name",    "id",    "owner",       "endpoints",
                                       "default", "rules", "replication", NULL};
    struct intent *intent = compiler->intent;
    struct intent_network *network = &intent->networks[intent->network_count++];
    struct json_field name = field_member(field, "name"), id = field_member(field, "id");
    struct json_field owner = field_member(field, "owner"),
                      endpoints = field_member(field, "endpoints");

    network->name = json_string_value(name.value);
    network->group = network;
    network->endpoints = intent->endpoints + intent->endpoint_count;
    if (field_require_object(field, keys) || field_read_name(&name, network->name) ||
        require_unique(compiler, &name, SCOPE_NETWORK_NAME, network->name, strlen(network->name),
                       network->name) ||
        field_read_number(&id, 1, MAX_VNI, &network->id) ||
        require_unique(compiler, &id, SCOPE_NETWORK_ID, &network->id, sizeof(network->id),
                       network->name) ||
        field_read_account(&owner, &network->owner) ||
        field_require_array(&endpoints, MAX_ENDPOINTS))
        return -EINVAL;
    for (size_t i = 0; i < json_array_size(endpoints.value); i++) {
        struct json_field endpoint = field_element(&endpoints, i);

        if (read_endpoint(compiler, &endpoint, network))
            return -EINVAL;
    }
    if (roles_read_replication(intent, field, network))
        return -EINVAL;
    return rules_compile(field, &(struct rule_scope){intent, .network = network}, &network->flows);
}

static int read_networks(struct intent_compiler *compiler, const struct json_field *networks)
{
    struct intent *intent = compiler->intent;
    size_t count = json_array_size(networks->value), endpoints = 0;
    int error = field_require_array(networks, MAX_NETWORKS);

    for (size_t i = 0; i < count; i++)
        endpoints +=
            json_array_size(json_object_get(json_array_get(networks->value, i), "endpoints"));
    if (!error && (!(intent->networks = calloc(count + 1, sizeof(*intent->networks))) ||
                   !(intent->endpoints = calloc(endpoints + 1, sizeof(*intent->endpoints)))))
        return out_of_memory(networks);
    for (size_t i = 0; !error && i < count; i++) {
        struct json_field network = field_element(networks, i);

        error = read_network(compiler, &network);
    }
    return error;
}

static int read_term(const struct json_field *field, struct net_account *account)
{
    enum term term = 0;
    struct term_text number;
    struct reason cause;

    if (strcmp(field->key, "confined") == 0)
        return field_read_flag(field, &account->is_confined);
    while (term < TERM_COUNT && strcmp(field->key, term_specs[term].key) != 0)
        term++;
    if (term == TERM_COUNT)
        return REFUSE(field, "the keys are confined, and the options of 'fairverbs account set'");
    if (terms_parse(&account->terms, term, text_of_term(field->value, &number), &cause))
        return REFUSE(field, "%.150s", cause.text);
    return 0;
}

static int read_account(const struct json_field *field, struct net_account *account)
{
    struct reason cause;
    const char *key;
    json_t *value;

    if (field_check_account(field, field->key, account->name) || field_require_object(field, NULL))
        return -EINVAL;
    json_object_foreach (field->value, key, value) {
        struct json_field term = field_member(field, key);

        if (read_term(&term, account))
            return -EINVAL;
    }
    return terms_check_minimum(&account->terms, account->name, &cause)
               ? REFUSE(field, "%.150s", cause.text)
               : 0;
}

static int read_accounts(struct intent *intent, const struct json_field *accounts)
{
    const char *name;
    json_t *value;

    if (accounts->value && field_require_object(accounts, NULL))
        return -EINVAL;
    if (!(intent->accounts =
              calloc(json_object_size(accounts->value) + 1, sizeof(*intent->accounts))))
        return out_of_memory(accounts);
    json_object_foreach (accounts->value, name, value) {
        struct json_field account = field_member(accounts, name);

        if (read_account(&account, &intent->accounts[intent->account_count++]))
            return -EINVAL;
    }
    return 0;
}

static int read_document(struct intent_compiler *compiler, const struct json_field *root)
{
    static const char *const keys[] = {
        "version",  "vxlan_port",    "hosts",        "networks",          "routers",
        "accounts", "service_nodes", "kernel_hosts", "kernel_vxlan_port", NULL};
    struct json_field version = field_member(root, "version"),
                      port = field_member(root, "vxlan_port");
    struct json_field hosts = field_member(root, "hosts"),
                      networks = field_member(root, "networks");
    struct json_field accounts = field_member(root, "accounts"),
                      routers = field_member(root, "routers");
    uint32_t vxlan_port = DEFAULT_VXLAN_PORT;
    int error;

    if (json_is_object(root->value) && json_integer_value(version.value) != INTENT_VERSION)
        return REFUSE(&version, "give the number %d, which is the version that this release reads",
                      INTENT_VERSION);
    if (field_require_object(root, keys) ||
        (port.value && field_read_number(&port, 1, UINT16_MAX, &vxlan_port)))
        return -EINVAL;
    compiler->intent->vxlan_port = vxlan_port;
    if ((hosts.value && (error = read_hosts(compiler, &hosts))) ||
        (error = roles_read_service_nodes(compiler->intent, root)) ||
        (error = roles_read_kernel_hosts(compiler->intent, root)) ||
        (error = read_networks(compiler, &networks)) ||
        (error = routers_compile(compiler->intent, &routers)))
        return error;
    return read_accounts(compiler->intent, &accounts);
}

int intent_compile(json_t *document, struct intent *intent, struct reason *reason)
{
    struct intent_compiler compiler = {intent, json_object()};
    struct json_field root = {.value = document, .reason = reason};

    *intent = (struct intent){.document = json_incref(document),
                              .host_indices = json_object(),
                              .endpoint_indices = json_object()};

    int error = read_document(&compiler, &root);
    json_decref(compiler.used_values);
    return error;
}

void intent_free(struct intent *intent)
{
    routers_free(intent);
    for (uint32_t i = 0; i < intent->network_count; i++)
        free(intent->networks[i].flows.rules);
    free(intent->hosts);
    free(intent->networks);
    free(intent->endpoints);
    free(intent->accounts);
    json_decref(intent->host_indices);
    json_decref(intent->endpoint_indices);
    json_decref(intent->document);
    *intent = (struct intent){0};
}

const struct intent_endpoint *intent_find_endpoint(const struct intent *intent, const char *name)
{
    const json_t *index = json_object_get(intent->endpoint_indices, name);

    return index ? &intent->endpoints[json_integer_value(index)] : NULL;
}

json_t *intent_find_network(const json_t *document, const char *name)
{
    json_t *network;
    size_t i;

    json_array_foreach (json_object_get(document, "networks"), i, network) {
        const char *own = json_string_value(json_object_get(network, "name"));

        if (own && name && strcmp(own, name) == 0)
            return network;
    }
    return NULL;
}
