#include "host/net/carriers.h"

void carriers_visit(const struct intent *intent, carrier_visitor *visit, void *argument)
{
    for (uint32_t i = 0; i < intent->endpoint_count; i++) {
        const struct intent_endpoint *endpoint = &intent->endpoints[i];

        visit(endpoint->network->group, endpoint->host, argument);
        if (endpoint->standby)
            visit(endpoint->network->group, endpoint->standby, argument);
    }
    for (uint32_t i = 0; i < intent->network_count; i++) {
        const struct intent_network *network = &intent->networks[i];

        for (uint32_t j = 0; network->uses_service_nodes && j < intent->service_node_count; j++)
            visit(network->group, intent->service_nodes[j], argument);
    }
    for (uint32_t i = 0; i < intent->router_count; i++) {
        const struct intent_router *router = &intent->routers[i];

        if (router->group && router->gateway)
            visit(router->group, router->gateway, argument);
        if (router->group && router->standby)
            visit(router->group, router->standby, argument);
    }
}
