/* UDP sockets: all that a link asks of the kernel. No call blocks. Tests put a simulator here. */
#pragma once

#include "abi/network.h"
#include "roce/address_vector.h"

#define UDP_LARGEST_BYTES 65487 /* What IPv4 and IPv6 both carry. */
#define UDP_MOST_SEGMENTS 64
#define UDP_MOST_DATAGRAMS 32 /* In one call. */

struct udp_socket {
    int fd;
    struct udp_address address;
};

/* One packet, or a run that the kernel takes as one: all of one size, but for a shorter last. */
struct udp_datagram {
    struct address_vector av;
    uint8_t *bytes;
    uint32_t size, segment_size;
};

/* With no port in `address` it gets one, and only sends. Returns 0 or a negative errno. */
int udp_open(struct udp_socket *udp, const struct udp_address *address);
void udp_close(const struct udp_socket *udp);

/* Fills datagrams whose `bytes` have room for 64 KiB, and returns how many. */
uint32_t udp_receive(const struct udp_socket *udp, struct udp_datagram *datagrams, uint32_t count);

/*
 * Returns how many were sent, or the negative errno of the first: -EIO if the interface cannot take
 * a run. The IPv4 identifications of each datagram's packets count up from zero.
 */
int udp_send(const struct udp_socket *udp, const struct udp_datagram *datagrams, uint32_t count);

/* The memory that the kernel holds for packets which have not left this host. */
uint32_t udp_unsent_bytes(const struct udp_socket *udp);

/* Packets that the kernel has dropped because they were not received in time. */
uint32_t udp_dropped_packets(const struct udp_socket *udp);

/* Finds the interface that has the socket's address. Returns its MTU or a negative errno. */
int udp_find_interface(const struct udp_socket *udp, char name[IF_NAMESIZE]);
