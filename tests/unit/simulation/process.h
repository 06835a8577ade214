/* A program's process: its QPs and the real gate, over the model NIC. */
#pragma once

#include "abi/gate_page.h"
#include "simulation.h"

struct process *process_create(struct simulation *simulation, struct program *program);
void process_destroy(struct process *process);
/* Polls, and posts what the program's load asks for. */
void process_run(struct process *process);
/* When process_run() would next have something to do, unless the policy changes first. */
uint64_t process_due_ns(struct process *process);
struct gate_page *process_page(struct process *process);
uint64_t process_busy_ns(const struct process *process);
