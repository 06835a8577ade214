/*
 * Random numbers that differ between two copies of a process or of a virtual machine. A generator
 * in user space cannot give them, because a snapshot copies its state. That rules out OpenSSL's
 * generator, and the C library's getrandom() where that runs in the vDSO.
 *
 * The processor's generator (RDRAND or RNDR) is in no snapshot. The kernel's generator is in no
 * snapshot of a process, and reseeds in a restored virtual machine once the hypervisor has changed
 * the VM generation ID.
 *
 * Any thread may call these functions. They return false if the kernel refuses getrandom().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For keys and seeds: mixes both generators, so that either is enough. Makes a system call. */
bool entropy_draw_secret(uint64_t words[2]);

/*
 * For nonces: uses the processor's generator, in about 50 ns. If the processor has no generator
 * that works, this uses the kernel's.
 */
bool entropy_draw(uint64_t words[2]);
