#pragma once

/* Returns an ibv_get_device_list() that lists the real devices of one copy of libibverbs. */
void *device_entry_lister_for(int copy);
