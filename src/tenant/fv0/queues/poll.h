/*
 * Polling and arming a CQ of a software device. Any thread may call these functions. A poll that
 * finds the ring empty takes no lock of the CQ's, and any other takes the CQ's spinlock. A poll
 * also serves the staged path.
 */
#pragma once

#include <infiniband/verbs.h>

int soft_poll_cq(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions);
int soft_req_notify_cq(struct ibv_cq *verbs, int solicited_only);

/*
 * The two halves of soft_poll_cq(), which the gate calls separately. `times_ns`, which may be NULL,
 * gets the time of each completion that has one.
 */
int soft_poll_cq_nowait(struct ibv_cq *verbs, int max_count, struct ibv_wc *completions,
                        uint64_t *times_ns);

void soft_wait_after_empty_poll(struct ibv_cq *verbs, uint64_t backlog_bytes);
