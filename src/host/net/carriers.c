#include "host/net/carriers.h"

void carriers_visit(const struct intent *intent, carrier_visitor *visit, void *argument)
{
    for (uint32_t i = 0; i < intent->endpoint_count; i++) {
        const struct intent_endpoint *endpoint = &intent->endpoints[i];

        visit(endpoint->network->group, endpoint->host, argument);
    }
}
