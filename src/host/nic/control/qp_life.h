/* The steps of a QP's life that ordinary QPs and XRC receive QPs have in common. */
#pragma once

#include "host/nic/verbs/qp.h"

/*
 * For a session thread. Returns a copy of `initial` that is ready for qp_life_link(), or NULL if
 * memory is short. Free the QP with free().
 */
struct qp *qp_life_allocate(const struct qp *initial);

/* Only the engine's thread calls the functions below. */

/* Gives the QP its final number, in RESET, and adds the QP to the directory and to its context. */
void qp_life_link(struct qp *qp);

/* Stops the QP, and takes the QP out of the directory and of its context. */
void qp_life_unlink(struct qp *qp);

void qp_life_reset(struct qp *qp);

/* Call this whenever the QP gains or loses its wire. */
void qp_life_choose_transport(struct qp *qp);
