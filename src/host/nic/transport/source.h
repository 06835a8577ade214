/* Where a requester's bytes come from: its ring, mapped memory, or copies that a tenant makes. */
#pragma once

#include "host/nic/transport/responder.h"

/*
 * Finds the current request's bytes at `fragment->offset`, cutting `fragment->size` to fit. Those
 * that are staged must then be given back with stream_use_fetched(). With `may_pull`, it may give
 * `fragment->source` in place of `fragment->data`.
 */
enum verdict source_find(struct qp *qp, struct fragment *fragment, bool may_pull, bool *is_staged);

/* Copies the same bytes to `to`, and leaves in `*size` how many. */
enum verdict source_copy(struct qp *qp, uint32_t offset, uint8_t *to, uint32_t *size);

/*
 * The current request's staged bytes at `offset`, which for a READ are `peer`'s, cutting
 * `from->size` to fit. NULL if they are not here yet, and the QP will be woken.
 */
const uint8_t *source_read_staged(struct qp *qp, struct qp *peer, uint32_t offset,
                                  struct span *from);
