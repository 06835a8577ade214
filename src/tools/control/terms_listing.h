/* Prints accounts or tenants with their terms, as a table or as JSON. */
#pragma once

#include "abi/protocol.h"

struct terms_listing {
    bool of_tenants;
    struct terms_row *rows;
    uint32_t count;
};

/* These print on stdout. They return 0, or a negative errno after logging the error. */
int terms_listing_print_table(const struct terms_listing *listing);
int terms_listing_print_json(const struct terms_listing *listing);
