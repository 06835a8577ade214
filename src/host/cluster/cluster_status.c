#include "host/cluster/cluster_status.h"

#include "host/cluster/cluster_keys.h"
#include "host/cluster/slice_store.h"
#include "host/etcd/keys.h"

/*
 * A daemon reports the revision that last changed its slice, and does not learn of the revisions
 * that concern only other hosts. If its slice is still the newest, it runs the newest revision.
 */
static json_t *make_row(const json_t *pair, const struct slice_head *head, const json_t *directory)
{
    json_t *row = etcd_value_of(pair);
    const char *slice = json_string_value(json_object_get(row, "slice"));

    if (directory && slice && *slice &&
        strcmp(slice,
               slice_store_identify(head, directory, json_object_get(row, "addresses")).digits) ==
            0)
        json_object_set_new(row, "revision", json_integer((json_int_t)head->revision));
    json_object_del(row, "version");
    json_object_del(row, "slice");
    json_object_del(row, "addresses");
    return row;
}

/* Returns a row for each daemon that reports, and for each host of the intent that does not. */
static json_t *list_hosts(const json_t *reports, const struct slice_head *head,
                          const json_t *directory, json_t *hosts)
{
    json_t *rows = json_array(), *silent = json_copy(hosts), *each;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(reports, "kvs"), i, each) {
        json_t *row = make_row(each, head, directory);

        if ((name = json_string_value(json_object_get(row, "host"))))
            json_object_del(silent, name);
        json_array_append_new(rows, row);
    }
    json_object_foreach (silent, name, each)
        json_array_append_new(rows, json_pack("{s:s, s:O, s:n, s:n}", "host", name, "address", each,
                                              "revision", "problem"));
    json_decref(silent);
    return rows;
}

json_t *cluster_status_read(const char *prefix, struct etcd *etcd, json_t *hosts,
                            struct reason *reason)
{
    json_t *reports = etcd_call(etcd, "kv/range", etcd_folder(prefix, KEYS_HOSTS), reason);
    json_t *directory = NULL, *status = NULL;
    struct slice_head head = {0};

    if (reports && slice_store_read_head(prefix, etcd, &head, reason) == 0 &&
        (!head.root || (directory = slice_store_read_directory(&head, NULL, reason))))
        status = json_pack("{s:I, s:o}", "revision", (json_int_t)head.revision, "hosts",
                           list_hosts(reports, &head, directory, hosts));
    json_decref(directory);
    json_decref(head.root);
    json_decref(reports);
    return status;
}
