add_library(nic STATIC
    address.c atomic.c context.c cores.c cq.c cross_channel.c datagram.c slow_path.c doorbell.c engine.c
    events.c faults.c idling.c kernel_copy.c lookahead.c doorbell_poller.c loopback.c memory.c multicast.c mw.c port.c qp.c qp_attributes.c mr_lookup.c
    requester.c responder.c segment.c source.c srq.c staging.c wqe_burst.c turn.c
    # Whose turn it is.
    wait_queue.c run_queues.c rate_limits.c
    # Captures, and what faults do to packets.
    packet_fault.c loopback_capture.c tap.c
    # Across hosts.
    time_wait.c inbox.c link.c links.c outbox.c tx_socket.c path.c remote_host.c udp.c wire.c wire_requester.c
    wire_responder.c
    # Virtual networks.
    remote_members.c overlay.c vport.c tunnel.c
    # Authentication between daemons.
    keyring.c tunnel_auth.c tunnel_tag.c)
target_link_libraries(nic PUBLIC net ipc abi roce sched secret base Threads::Threads)
