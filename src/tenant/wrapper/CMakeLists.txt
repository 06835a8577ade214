add_library(gate_wrapper STATIC
    accounting.c ah.c bypass.c context.c cq.c daemon_link.c events.c gate_ops.c hidden_qp.c
    open.c placement.c poll.c poll_ex.c progress_thread.c provider.c qp.c thread_gate.c wr_ex.c)
target_link_libraries(gate_wrapper PUBLIC fv0_provider gate)
