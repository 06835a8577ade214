/* One of the store's three servers. */
#pragma once

#include "message.h"

/* Serves as replica `number` of the chain until the process is ended. */
_Noreturn void replica_serve(char *const addresses[REPLICAS], unsigned number);
