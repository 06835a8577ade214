# shellcheck shell=bash disable=SC2034,SC2016 # The tests use these jq filters.
# Intents with routers. In ROUTED, the router red-router joins red to red-store, which has the endpoints
# red-store-a (10.2.0.1) and red-store-b (10.2.0.2). Blue has the same topology and the same addresses.
ROUTED='.networks += [.networks[] | .name as $name | {name: "\($name)-store", id: (.id + 10), endpoints: [
        .endpoints[:2][] | .name = "\($name)-store-\(.host)" | .address |= sub("198.51.100.10"; "10.2.0.")]}]
    | .routers = [.networks[:2][].name | {name: "\(.)-router", ports: [
        {network: ., address: "198.51.100.1/24"}, {network: "\(.)-store", address: "10.2.0.254/24"}]}]'

# In CHAINED, red reaches red-store through red-router, the network transit, and store-router.
CHAINED=$ROUTED' | .networks += [{name: "transit", id: 20}]
    | .routers += [{name: "store-router", ports: [.routers[0].ports[1], {network: "transit", address: "10.9.0.2/30"}],
                    routes: [{to: "198.51.100.0/24", via: "10.9.0.1"}]}]
    | .routers[0].ports[1] = {network: "transit", address: "10.9.0.1/30"}
    | .routers[0].routes = [{to: "10.2.0.0/16", via: "10.9.0.2"}]'
