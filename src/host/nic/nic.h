/*
 * Creates the software NIC, which is every software device of the daemon, and runs the main loop of
 * the NIC's engine. The daemon's main thread creates, starts and destroys the NIC.
 *
 * The folders include each other in one direction. From the bottom, they are:
 *
 *   engine     the thread, its clock and timers, the turn, and doorbell polling
 *   debug      injected faults and packet capture
 *   port       the arbiter, which decides whose job gets the next turn
 *   overlay    the state of virtual networks, and the keys of their tunnels
 *   link       UDP sockets, packet queues, and congestion control toward other hosts
 *   memory     regions and keys, and DMA to and from tenants' memory
 *   verbs      the state of contexts, QPs, CQs, SRQs and multicast groups
 *   transport  the requester and the responder, and delivery within this host
 *   ip         the IP interfaces of virtual networks' endpoints
 *   wire       RoCEv2 packets between a QP and other hosts
 *   control    the control verbs, which run on the daemon's session threads
 */
#pragma once

#include "host/nic/verbs/directory.h"

/* Makes one port for each device. `allowed` must outlive the NIC. Returns NULL with a reason. */
struct nic *nic_create(const struct device_description *devices, uint32_t device_count,
                       const struct peer_list *allowed, struct reason *reason);

/* Gives a port a model of a NIC's timing. Call this at most once for each port, before nic_start().
 */
void nic_set_model(struct nic *nic, uint32_t port_index, const struct port_model *model);

/* Starts the engine's thread. Returns 0 or a negative errno. */
int nic_start(struct nic *nic, int engine_cpu);

/*
 * Runs one pass of the main loop: receives packets, fires timers, polls doorbells, and gives out a
 * turn. Returns whether there was work. Tests call this in place of nic_start().
 */
bool nic_step(struct nic *nic);

/* Every context must be closed. */
void nic_destroy(struct nic *nic);
