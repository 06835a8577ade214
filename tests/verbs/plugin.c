/* A library with static memory, which stale_keys.c registers and then unloads. */
#include "base/util.h"

__attribute__((visibility("default"))) uint8_t plugin_bytes[MIB];
