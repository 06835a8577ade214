/*
 * Finds the payload of the requester's current request: inline in the ring, in mapped memory, or
 * fetched through a bounce buffer. Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/transport/responder.h"

/*
 * Finds the current request's bytes at `fragment->offset`, and reduces `fragment->size` to fit. If
 * `*is_staged` is set, the caller must consume the bytes with dma_use_fetched(). With `may_pull`,
 * the result may be `fragment->source` in place of `fragment->data`.
 */
enum verdict source_find(struct qp *qp, struct fragment *fragment, bool may_pull, bool *is_staged);

/*
 * Copies up to `*size` of the current request's bytes at `offset`, and leaves in `*size` how many
 * were copied.
 */
enum verdict source_copy(struct qp *qp, uint32_t offset, uint8_t *to, uint32_t *size);

/*
 * Returns the current request's fetched bytes at `offset`, and reduces `from->size` to fit. For a
 * READ the bytes are in `peer`'s memory. Returns NULL if the bytes have not arrived, and the QP
 * will be woken.
 */
const uint8_t *source_read_staged(struct qp *qp, struct qp *peer, uint32_t offset,
                                  struct span *from);
