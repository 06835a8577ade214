add_library(nic STATIC
    address.c atomic.c context.c cores.c cq.c cross_channel.c datagram.c detour.c doorbell.c engine.c
    events.c faults.c idling.c kernel_copy.c lookahead.c lookout.c loopback.c memory.c multicast.c mw.c port.c qp.c qp_attributes.c reach.c
    requester.c responder.c segment.c source.c srq.c staging.c train.c turn.c
    # Whose turn it is.
    claim.c lanes.c rations.c
    # Captures, and what faults do to packets.
    mishap.c retelling.c tap.c
    # Across hosts.
    epitaph.c inbox.c link.c links.c outbox.c outlet.c path.c peer.c udp.c wire.c wire_requester.c
    wire_responder.c
    # Virtual networks.
    audience.c overlay.c seat.c tunnel.c
    # Authentication between daemons.
    keyring.c tunnel_auth.c tunnel_tag.c)
target_link_libraries(nic PUBLIC net abi roce sched secret base Threads::Threads)
