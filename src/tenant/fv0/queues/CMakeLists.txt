add_library(fv0_queues STATIC
    affinity.c ah.c cq.c flush.c poll.c poll_ex.c post.c qp.c srq.c waiting.c wr_ex.c
    xrc_qp.c xrcd.c)
target_link_libraries(fv0_queues PUBLIC fv0_mr)
