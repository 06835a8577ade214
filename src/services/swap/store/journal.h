/*
 * Writes pages so that a kill at any moment leaves each page with its old or its new contents. A
 * write over present pages goes through its job's journal entry (state.h). A write to absent pages
 * needs no entry, because the pages become present only after a server has them.
 *
 * The caller holds the store's lock, unless a comment says otherwise.
 */
#pragma once

#include "services/swap/store/span.h"

/* Copies the span's ciphertext and seals to the journal. The caller does not hold the lock. */
void journal_record(const struct swap_span *span, const struct page_seal seals[EXTENT_PAGES]);

/*
 * Writes the span's ciphertext to every reachable holder of the chunk, installs the seals, and
 * empties the journal entry. It succeeds once at least one holder has the pages. Returns 0, -EIO or
 * -ENOSPC.
 */
int journal_commit(struct swap_span *span, const struct page_seal seals[EXTENT_PAGES]);

/*
 * Claims the pages and the jobs of the writes that a dead process left in the journal. Call it
 * before any request, and before any thread starts.
 */
void journal_claim_unfinished(struct store *store);

/* Repeats those writes, and releases their pages. It waits for a server beyond any patience. */
void journal_replay(struct store *store);
