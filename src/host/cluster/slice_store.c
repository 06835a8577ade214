#include "host/cluster/slice_store.h"

#include <errno.h>
#include <stdlib.h>

#include "host/cluster/cluster_keys.h"
#include "host/etcd/keys.h"
#include "host/net/slices.h"

/*
 * A node of the directory has either `entries`, or `children` by the next hexadecimal digit of the
 * hash. A node with more entries than this is split, so 3,000 hosts make three levels.
 */
#define MAX_ENTRIES 64
#define MAX_DEPTH 8
/* Nodes can refer to one node any number of times. No intent has as many hosts as this. */
#define MAX_NODES_PER_LEVEL (1 << 20)

struct digit {
    char text[2];
};

static struct digit digit_of(const char *address, size_t depth)
{
    return (struct digit){{piece_hash(address, strlen(address)).digits[depth]}};
}

int slice_store_read_head(const char *prefix, struct etcd *etcd, struct slice_head *head,
                          struct reason *reason)
{
    json_t *manifest = etcd_key(prefix, KEY_MANIFEST);

    /* The manifest's value grows with the cluster, and only its revision is needed. */
    json_object_set_new(manifest, "keys_only", json_true());

    json_t *response = etcd_call(etcd, "kv/txn",
                                 json_pack("{s:[{s:o}, {s:o}]}", "success", "request_range",
                                           manifest, "request_range", etcd_key(prefix, KEY_SLICES)),
                                 reason);
    const json_t *slices = etcd_pair_in(response, 1);
    json_t *root = etcd_value_of(slices);

    *head = (struct slice_head){{prefix, etcd, .revision = etcd_revision_of(response)},
                                .revision = etcd_number(etcd_pair_in(response, 0), "mod_revision")};
    if (head->revision && etcd_number(slices, "mod_revision") == head->revision &&
        json_integer_value(json_object_get(root, "version")) == SLICES_FORMAT_VERSION)
        head->root = json_incref(root);
    json_decref(root);
    json_decref(response);
    return response ? 0 : -EIO;
}

static bool leads_to_any(const char *digit, size_t depth, const json_t *addresses)
{
    json_t *address;
    size_t i;

    json_array_foreach (addresses, i, address) {
        if (strcmp(digit_of(json_string_value(address), depth).text, digit) == 0)
            return true;
    }
    return !addresses;
}

/*
 * Adds the entries of one level's nodes to the directory, and replaces `level` by the next level.
 */
static int read_level(const struct slice_head *head, json_t *level, size_t depth,
                      const json_t *addresses, json_t *directory, struct reason *reason)
{
    bool is_damaged = depth > MAX_DEPTH || json_array_size(level) > MAX_NODES_PER_LEVEL;
    json_t *nodes = is_damaged ? NULL : piece_store_read(&head->source, level, reason), *node,
           *child;
    const char *digit;
    size_t i;

    if (!nodes && !is_damaged)
        return -EIO;
    json_array_clear(level);
    json_array_foreach (nodes, i, node) {
        json_t *children = json_object_get(node, "children");

        is_damaged |= !children && json_object_update(directory, json_object_get(node, "entries"));
        json_object_foreach (children, digit, child)
            is_damaged |= leads_to_any(digit, depth, addresses) && json_array_append(level, child);
    }
    json_decref(nodes);
    return is_damaged ? reason_set(reason, -EBADMSG, "the directory of hosts in etcd is damaged")
                      : 0;
}

json_t *slice_store_read_directory(const struct slice_head *head, const json_t *addresses,
                                   struct reason *reason)
{
    json_t *level = json_pack("[O?]", json_object_get(head->root, "directory"));
    json_t *directory = level ? json_object() : NULL;
    int error = directory ? 0 : reason_set(reason, -ENOMEM, "the daemon is out of memory");

    for (size_t depth = 0; !error && json_array_size(level); depth++)
        error = read_level(head, level, depth, addresses, directory, reason);
    json_decref(level);
    if (!error)
        return directory;
    json_decref(directory);
    return NULL;
}

/*
 * Returns the references of the common part and of the host's own part. As in net_table_build(), a
 * daemon is the host with the first of its addresses that the intent lists, if there is any.
 */
static json_t *list_first_parts(const struct slice_head *head, const json_t *directory,
                                const json_t *addresses)
{
    json_t *own = NULL;

    for (size_t i = 0; !own && i < json_array_size(addresses); i++)
        own = json_object_get(directory, json_string_value(json_array_get(addresses, i)));
    return json_pack("[O?, O*]", json_object_get(head->root, "common"), own);
}

struct piece_hash slice_store_identify(const struct slice_head *head, const json_t *directory,
                                       const json_t *addresses)
{
    json_t *references = list_first_parts(head, directory, addresses);
    char *text = json_dumps(references, JSON_COMPACT);
    struct piece_hash identity = text ? piece_hash(text, strlen(text)) : (struct piece_hash){""};

    free(text);
    json_decref(references);
    return identity;
}

json_t *slice_store_read(const struct slice_head *head, const json_t *directory,
                         const json_t *addresses, json_t **cache, struct reason *reason)
{
    struct piece_source source = head->source;
    json_t *references = list_first_parts(head, directory, addresses), *slice = NULL;

    source.cached = *cache;
    source.used = json_object();

    json_t *parts = piece_store_read(&source, references, reason);
    const json_t *carried = json_object_get(json_array_get(parts, 1), "groups");
    json_t *groups = parts ? piece_store_read(&source, carried, reason) : NULL;
    if (groups && (json_array_extend(parts, groups) || !(slice = slice_join(parts))))
        reason_set(reason, -ENOMEM, "the daemon is out of memory");
    json_decref(slice ? *cache : source.used);
    if (slice)
        *cache = source.used;
    json_decref(groups);
    json_decref(parts);
    json_decref(references);
    return slice;
}

/* Returns the reference of the node for these entries. A NULL `entries` fails the writer. */
// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds the recursion.
static json_t *write_node(struct piece_writer *writer, json_t *entries, size_t depth)
{
    bool is_leaf = json_object_size(entries) <= MAX_ENTRIES || depth == MAX_DEPTH;
    json_t *members = is_leaf ? json_incref(entries) : json_object(), *each;
    const char *key;
    int error = 0;

    json_object_foreach (is_leaf ? NULL : entries, key, each) {
        struct digit digit = digit_of(key, depth);

        if (!json_object_get(members, digit.text))
            json_object_set_new(members, digit.text, json_object());
        error |= json_object_set(json_object_get(members, digit.text), key, each);
    }
    json_object_foreach (is_leaf ? NULL : members, key, each)
        json_object_set_new(members, key, write_node(writer, each, depth + 1));

    json_t *node = json_pack("{s:o}", is_leaf ? "entries" : "children", members);
    json_t *reference = piece_writer_add(writer, error ? NULL : node, NULL);
    json_decref(node);
    return reference;
}

/* Replaces the names of a host's groups by references. `written` has those of earlier hosts. */
static json_t *write_host(struct piece_writer *writer, const struct intent_parts *parts,
                          json_t *own, json_t *written)
{
    json_t *references = json_array(), *each;
    const char *name;
    int error = 0;

    json_object_foreach (json_object_get(own, "groups"), name, each) {
        if (!json_object_get(written, name))
            json_object_set_new(
                written, name,
                piece_writer_add(writer, json_object_get(parts->groups, name), NULL));
        error |= json_array_append(references, json_object_get(written, name));
    }
    error |= json_object_set_new(own, "groups", references);
    return piece_writer_add(writer, error ? NULL : own, NULL);
}

static json_t *write_parts(struct piece_writer *writer, const struct intent_parts *parts,
                           json_t *directory)
{
    json_t *written = json_object(), *own;
    const char *address;
    int error = 0;

    json_object_foreach (parts->hosts, address, own)
        error |= json_object_set_new(directory, address, write_host(writer, parts, own, written));
    json_decref(written);

    json_t *common = piece_writer_add(writer, parts->common, NULL);
    return json_pack("{s:i, s:o, s:o}", "version", SLICES_FORMAT_VERSION, "common", common,
                     "directory", write_node(writer, error ? NULL : directory, 0));
}

json_t *slice_store_write(struct piece_writer *writer, json_t *document, json_t *directory)
{
    struct intent_parts parts = {0};
    struct intent intent;
    json_t *root = NULL;

    if (writer->error)
        return NULL;
    writer->error = intent_compile(document, &intent, writer->reason);
    if (!writer->error && slices_split(&intent, &parts) == 0)
        root = write_parts(writer, &parts, directory);
    if (!writer->error && !root)
        writer->error = reason_set(writer->reason, -ENOMEM, "the daemon is out of memory");
    slices_free_parts(&parts);
    intent_free(&intent);
    return root;
}
