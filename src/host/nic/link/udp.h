/*
 * UDP sockets: everything that a link asks of the kernel. Sending and receiving never block. The
 * module has no state of its own, so any thread may call it. Tests replace the module with a
 * simulator.
 */
#pragma once

#include "abi/network.h"
#include "roce/address_vector.h"

#define UDP_LARGEST_BYTES 65487 /* The largest payload that both IPv4 and IPv6 carry. */
#define UDP_MOST_SEGMENTS 64
#define UDP_MOST_DATAGRAMS 32 /* In one system call. */

struct udp_socket {
    int fd;
    struct udp_address address;
};

/*
 * One packet, or a GSO or GRO batch. Every packet of a batch has `segment_size` bytes, except that
 * the last may be shorter.
 */
struct udp_datagram {
    struct address_vector av;
    uint8_t *bytes;
    uint32_t size, segment_size;
};

/*
 * If `address` has no port, the kernel picks a port and the socket is only for sending. Returns 0
 * or a negative errno.
 */
int udp_open(struct udp_socket *udp, const struct udp_address *address);
void udp_close(const struct udp_socket *udp);

/*
 * Receives up to `count` datagrams, and returns how many. Each `bytes` must have room for 64 KiB.
 */
uint32_t udp_receive(const struct udp_socket *udp, struct udp_datagram *datagrams, uint32_t count);

/*
 * Returns how many datagrams were sent, or a negative errno if the first failed. -EIO means that
 * the interface cannot do GSO. The IPv4 identifications of each datagram's packets count up from
 * zero.
 */
int udp_send(const struct udp_socket *udp, const struct udp_datagram *datagrams, uint32_t count);

/* Returns the memory that the kernel holds for packets which have not yet left this host. */
uint32_t udp_unsent_bytes(const struct udp_socket *udp);

/* Returns how many packets the kernel has dropped because the receive buffer was full. */
uint32_t udp_dropped_packets(const struct udp_socket *udp);

/*
 * Finds the interface that has the socket's address. Returns the interface's MTU or a negative
 * errno.
 */
int udp_find_interface(const struct udp_socket *udp, char name[IF_NAMESIZE]);
