#include "host/nic/claim.h"

void claim_init(struct claim *claim, struct job *job)
{
    *claim = (struct claim){.job = job};
    list_init(&claim->link);
}

void portion_init(struct portion *portion, struct fair_node *parent)
{
    fair_init(&portion->node, parent, 1);
    list_init(&portion->claims);
}

void portion_add(struct portion *portion, struct claim *claim)
{
    if (list_is_linked(&claim->link))
        return;
    list_append(&portion->claims, &claim->link);
    fair_wake(&portion->node);
}

void portion_remove(struct portion *portion, struct claim *claim)
{
    list_remove(&claim->link);
    if (list_is_empty(&portion->claims))
        fair_sleep(&portion->node);
}

void portion_pay(struct portion *portion, struct claim *claim, uint64_t cost_bytes)
{
    fair_charge(&portion->node, cost_bytes);
    if (claim && list_is_linked(&claim->link)) {
        list_remove(&claim->link);
        list_append(&portion->claims, &claim->link);
    }
}

struct claim *claim_first(struct fair_node *root)
{
    struct fair_node *node = fair_next(root);

    return node ? list_first(&container_of(node, struct portion, node)->claims, struct claim, link)
                : NULL;
}
