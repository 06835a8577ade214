# The folders are in the order of their includes: each uses only the folders above it.
add_library(nic STATIC
    engine/cores.c engine/doorbell_poller.c engine/engine.c engine/events.c engine/idling.c
    engine/turn.c
    debug/faults.c debug/packet_hook.c debug/tap.c
    port/arbiter.c port/engine_queue.c port/job.c port/port.c port/rate_limits.c port/run_queues.c port/wait_queue.c
    overlay/keyring.c overlay/overlay.c overlay/remote_members.c overlay/replication.c
    overlay/tunnel_mac.c overlay/vport.c
    link/inbox.c link/link.c link/liveness.c link/outbox.c link/path.c link/remote_host.c
    link/replicator.c link/time_wait.c
    link/tunnel.c link/tunnel_auth.c link/tx_socket.c link/udp.c
    memory/dma.c memory/kernel_copy.c memory/mr.c memory/mr_lookup.c memory/segment.c memory/space.c
    memory/staging.c
    verbs/cq.c verbs/directory.c verbs/multicast.c verbs/mw.c verbs/qp.c verbs/srq.c
    transport/atomic.c transport/cross_channel.c transport/datagram.c transport/doorbell.c
    transport/local_transport.c transport/lookahead.c transport/loopback.c
    transport/loopback_capture.c transport/qp_job.c transport/request_packet.c transport/requester.c
    transport/responder.c transport/slow_path.c transport/source.c transport/timing_model.c transport/wqe_burst.c
    transport/xrc_select.c
    ip/admission.c ip/answers.c ip/delivery.c ip/filter.c ip/interface.c ip/kernel_meter.c
    ip/transmit.c
    wire/demux.c wire/group_receive.c
    wire/receive.c wire/tunnel_receive.c wire/wire.c wire/wire_requester.c
    wire/wire_responder.c wire/wire_transport.c
    control/address.c control/command.c control/context_verbs.c control/cq_verbs.c
    control/failover.c control/fault_injection.c
    control/links.c control/memory_verbs.c control/overlay_update.c
    control/qp_acl.c control/qp_attributes.c control/qp_life.c control/qp_verbs.c
    control/srq_verbs.c control/ud_verbs.c control/xrc_qp_verbs.c control/xrcd_verbs.c
    nic.c)
target_link_libraries(nic PUBLIC net inet ipc abi roce sched secret base Threads::Threads)
