/*
 * A libFuzzer target for the intent, and for VXLAN's headers. Random text would stop at the JSON
 * parser, so an input is also read as edits to a good document.
 */
#include <stdlib.h>

#include "edits.h"
#include "host/net/changes.h"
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
    "{\"name\": \"y\", \"gateway\": \"b\", \"address\": \"10.0.0.2\"}]}]}";

/* What compiles must serve every later step, and so must a user's view of it. */
static void use(json_t *document, const json_t *former)
{
    struct reason reason = {""};
    struct intent intent, seen;

    if (intent_compile(document, &intent, &reason) == 0) {
        json_t *view = changes_view_for(document, "ann"),
               *question = json_pack("{s:s, s:s}", "from", "x", "to", "y");

        net_table_free(net_table_build(&intent, intent.host_count ? &intent.hosts->address : NULL,
                                       intent.host_count > 0));
        json_decref(changes_list(former, document));
        json_decref(trace_explain(&intent, question, &reason));
        if (intent_compile(view, &seen, &reason))
            abort();
        intent_free(&seen);
        json_decref(question);
        json_decref(view);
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
