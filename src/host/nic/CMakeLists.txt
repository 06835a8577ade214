add_library(nic STATIC
    address.c atomic.c context.c cores.c cq.c cross_channel.c datagram.c detour.c doorbell.c engine.c
    events.c faults.c lookout.c loopback.c memory.c multicast.c mw.c port.c qp.c qp_attributes.c reach.c
    requester.c responder.c segment.c srq.c staging.c train.c turn.c)
target_link_libraries(nic PUBLIC abi sched base Threads::Threads)
