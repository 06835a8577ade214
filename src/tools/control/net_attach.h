/* `fairverbs net attach` and `fairverbs net detach`, which connect containers to endpoints. */
#pragma once

int net_attach(int argc, char **argv);
int net_detach(int argc, char **argv);
