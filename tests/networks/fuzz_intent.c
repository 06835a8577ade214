/*
 * A libFuzzer target for the intent, and for VXLAN's headers. Random text would stop at the JSON
 * parser, so an input is also read as edits to a good document.
 */
#include <stdlib.h>

#include "edits.h"
#include "host/net/changes.h"
#include "host/net/router_changes.h"
#include "host/net/table.h"
#include "host/net/trace.h"
#include "roce/vxlan.h"

#define MOST_EDITS 6

static const char good[] =
    "{\"version\": 1, \"vxlan_port\": 4789, \"hosts\": {\"a\": \"192.0.2.1\", \"b\": "
    "\"192.0.2.2\"},"
    "\"accounts\": {\"ann\": {\"confined\": true, \"weight\": 2}},"
    "\"networks\": [{\"name\": \"red\", \"id\": 1, \"owner\": \"ann\", \"default\": \"deny\","
    "\"rules\": [{\"action\": \"allow\", \"from\": \"x\", \"to\": \"10.0.0.0/8\", \"port\": 80},"
    "{\"action\": \"deny\", \"transport\": [\"rc\"], \"operation\": \"write\"}], \"endpoints\": ["
    "{\"name\": \"x\", \"host\": \"a\", \"address\": \"10.0.0.1\", \"account\": \"ann\", "
    "\"exposed\": true},"
    "{\"name\": \"y\", \"gateway\": \"b\", \"address\": \"10.0.0.2\"}]},"
    "{\"name\": \"link\", \"id\": 2, \"owner\": \"ann\"},"
    "{\"name\": \"blue\", \"id\": 3, \"endpoints\": ["
    "{\"name\": \"z\", \"host\": \"b\", \"address\": \"10.2.0.1\", \"account\": \"bob\"}]}],"
    "\"routers\": [{\"name\": \"near\", \"owner\": \"ann\", \"ports\": ["
    "{\"network\": \"red\", \"address\": \"10.0.0.254/24\"},"
    "{\"network\": \"link\", \"address\": \"10.1.0.1/30\"}],"
    "\"routes\": [{\"to\": \"0.0.0.0/0\", \"via\": \"10.1.0.2\"}],"
    "\"rules\": [{\"action\": \"deny\", \"from\": \"x\", \"protocol\": \"udp\"}]},"
    "{\"name\": \"far\", \"ports\": [{\"network\": \"link\", \"address\": \"10.1.0.2/30\"},"
    "{\"network\": \"blue\", \"address\": \"10.2.0.254/16\"}],"
    "\"routes\": [{\"to\": \"10.0.0.0/24\", \"via\": \"10.1.0.1\"}],"
    "\"uplink\": {\"gateway\": \"b\", \"standby\": \"a\", \"address\": \"192.0.2.50/24\", "
    "\"via\": \"192.0.2.254\"}}]}";

static void trace_from_x(const struct intent *intent)
{
    static const char *const targets[] = {"y", "z", "10.1.0.2", "10.2.0.9", "203.0.113.1", "::1"};
    struct reason reason;

    for (size_t i = 0; i < 2 * ARRAY_SIZE(targets); i++) {
        json_t *question =
            json_pack("{s:s, s:s, s:s}", "from", "x", "to", targets[i / 2], "protocol", "icmp");

        json_decref(trace_explain(intent, question, i % 2 ? "ann" : NULL, &reason));
        json_decref(question);
    }
}

/* Nothing in a view may refer to what the view leaves out. */
static void check_view(const json_t *document)
{
    json_t *view = changes_view_for(document, "ann"), *router;
    struct reason reason;
    struct intent seen;
    size_t i;

    json_array_foreach (json_object_get(view, "routers"), i, router)
        json_object_del(router, "partial");
    if (intent_compile(view, &seen, &reason))
        abort();
    intent_free(&seen);
    json_decref(view);
}

/* An owner's edit of a router takes its keys from the first router of `source`. */
static void edit_as_owner(const json_t *former, const json_t *source)
{
    json_t *edit = json_copy(json_array_get(json_object_get(source, "routers"), 0));
    json_t *document = json_deep_copy(former);
    struct intent intent = {0};
    struct reason reason;

    json_object_del(edit, "name");
    json_object_del(edit, "owner");
    json_object_set_new(edit, "version", json_integer(INTENT_VERSION));
    if (router_changes_edit(document, "near", edit, "ann", &reason) == 0 &&
        intent_compile(document, &intent, &reason) == 0) {
        const struct intent_router *router = &intent.routers[0];

        for (uint32_t i = 0; i < router->port_count; i++) {
            if (!router->ports[i].network->owner || router->gateway)
                abort();
        }
    }
    intent_free(&intent);
    json_decref(document);
    json_decref(edit);
}

/* What compiles must serve every later step, and so must a user's view of it. */
static void use(json_t *document, const json_t *former)
{
    struct reason reason = {""};
    struct intent intent;

    edit_as_owner(former, document);
    if (intent_compile(document, &intent, &reason) == 0) {
        net_table_free(net_table_build(&intent, intent.host_count ? &intent.hosts->address : NULL,
                                       intent.host_count > 0));
        json_decref(changes_list(former, document));
        trace_from_x(&intent);
        check_view(document);
    } else if (!*reason.text) {
        abort();
    }
    intent_free(&intent);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, size};
    struct reason reason;
    struct ip_fields inner;
    uint32_t network;
    json_t *former = intent_load(good, strlen(good), &reason), *edited = json_deep_copy(former);
    json_t *raw = intent_load((const char *)bytes, size, &reason);

    if (vxlan_read(bytes, size, &network, &inner) > size)
        abort();
    vxlan_read_arp(bytes, size, &network, &inner);
    if (raw)
        use(raw, former);
    for (int i = 0; input.size && i < MOST_EDITS; i++) {
        edit(edited, &input);
        changes_keep_owners_rules(former, edited);
        use(edited, former);
        json_decref(raw);
        raw = edited;
        edited = json_deep_copy(raw);
    }
    json_decref(raw);
    json_decref(edited);
    json_decref(former);
    return 0;
}
