#include "services/rma/cipher.h"

#define CIPHER_COUNT (1 + sizeof(((struct ciphers *)0)->latest) / sizeof(struct cipher))

/* NIST SP 800-108 in counter mode, for one block. */
static bool derive(struct cmac *cmac, const struct fv_rma_key *key, const char label[8],
                   const void *context, size_t size, struct fv_rma_key *derived)
{
    uint8_t input[4 + 8 + sizeof(struct key_binding) + 4] = {[3] = 1};

    memcpy(input + 4, label, 8);
    memcpy(input + 4 + 8, context, size);
    input[4 + 8 + size + 3] = 8 * sizeof(*derived);
    return cmac_compute(cmac, key->bytes, input, 4 + 8 + size + 4, derived->bytes);
}

bool cipher_derive(struct cmac *cmac, const struct fv_rma_key *region_key,
                   const struct key_binding *binding, struct fv_rma_key *client_key)
{
    return derive(cmac, region_key, "fvrma1c", binding, sizeof(*binding), client_key);
}

static struct cipher *cipher_at(struct ciphers *ciphers, size_t index)
{
    size_t operations = ARRAY_SIZE(ciphers->latest[0][0]), row = index / operations;

    return index == CIPHER_COUNT - 1
               ? &ciphers->sealer
               : &ciphers->latest[row / FV_RMA_CLASSES][row % FV_RMA_CLASSES][index % operations];
}

bool ciphers_init(struct ciphers *ciphers, const struct incarnation_source *source)
{
    bool is_made = (ciphers->cmac = cmac_create());

    ciphers->source = *source;
    for (size_t i = 0; is_made && i < CIPHER_COUNT; i++)
        is_made = (cipher_at(ciphers, i)->gcm = gcm_create(AES_128_KEY_BYTES));
    return is_made;
}

void ciphers_destroy(struct ciphers *ciphers)
{
    for (size_t i = 0; i < CIPHER_COUNT; i++)
        gcm_destroy(cipher_at(ciphers, i)->gcm);
    cmac_destroy(ciphers->cmac);
    WIPE(*ciphers);
}

static void unkey(struct cipher *cipher)
{
    cipher->has_key = cipher->has_packet_key = false;
    cipher->generation = 0;
}

void ciphers_forget(struct ciphers *ciphers)
{
    for (size_t i = 0; i < CIPHER_COUNT; i++) {
        struct cipher *cipher = cipher_at(ciphers, i);

        if (!cipher->has_key)
            continue;
        unkey(cipher);
        WIPE(cipher->key);
        gcm_forget(cipher->gcm);
    }
    cmac_forget(ciphers->cmac);
    ciphers->holds_keys = false;
}

static struct cipher *latest_for(struct ciphers *ciphers, enum cipher_role role,
                                 const struct rma_header *request)
{
    ciphers->holds_keys = true;
    return &ciphers->latest[role][request->service_class][request->operation / 2];
}

static void set_client_key(struct cipher *cipher, const struct fv_rma_key *key)
{
    if (!cipher->has_key || !aes_blocks_equal(&cipher->key, key)) {
        unkey(cipher);
        cipher->key = *key;
        cipher->has_key = true;
    }
}

struct cipher *ciphers_find(struct ciphers *ciphers, enum cipher_role role,
                            const struct rma_header *request, const struct fv_rma_key *key)
{
    struct cipher *cipher = latest_for(ciphers, role, request);

    set_client_key(cipher, key);
    return cipher;
}

struct cipher *ciphers_find_by_region(struct ciphers *ciphers, const struct rma_packet *request,
                                      const struct fv_rma_key *region_key, uint64_t generation)
{
    const struct rma_header *header = &request->header;
    struct cipher *cipher = latest_for(ciphers, ROLE_TARGET, header);
    struct key_binding binding = {.client = header->client, header->region, header->operation};

    memcpy(binding.gid, request->from->gid, sizeof(binding.gid));
    if (cipher->generation == generation &&
        memcmp(&cipher->binding, &binding, sizeof(binding)) == 0)
        return cipher;
    unkey(cipher);
    cipher->has_key = true;
    if (!cipher_derive(ciphers->cmac, region_key, &binding, &cipher->key))
        return NULL;
    cipher->generation = generation;
    cipher->binding = binding;
    return cipher;
}

/* Sets up the key of the packet that has this header. */
static bool set_packet_key(struct cmac *cmac, struct cipher *cipher,
                           const struct rma_header *header)
{
    enum cipher_role sender = header->kind <= RMA_SUPPLY ? ROLE_INITIATOR : ROLE_TARGET;
    struct fv_rma_key key;

    if (cipher->has_packet_key && cipher->sender == sender &&
        memcmp(&cipher->incarnation, &header->incarnation, sizeof(cipher->incarnation)) == 0)
        return true;
    cipher->sender = sender;
    cipher->incarnation = header->incarnation;
    cipher->has_packet_key =
        derive(cmac, &cipher->key, sender == ROLE_INITIATOR ? "fvrma1i" : "fvrma1t",
               &header->incarnation, sizeof(header->incarnation), &key) &&
        gcm_set_key(cipher->gcm, key.bytes);
    WIPE(key);
    return cipher->has_packet_key;
}

bool ciphers_begin_batch(struct ciphers *ciphers)
{
    uint64_t *words = ciphers->incarnation.words;

    if (!ciphers->source.draw(words))
        return false;
    words[0] ^= ciphers->source.seed.words[0];
    words[1] ^= ciphers->source.seed.words[1];
    return true;
}

bool ciphers_seal(struct ciphers *ciphers, const struct fv_rma_key *key, struct rma_header *header,
                  const uint8_t *payload, uint32_t size, uint8_t *packet)
{
    header->incarnation = ciphers->incarnation;
    header->sequence = ++ciphers->sequence;
    memcpy(packet, header, sizeof(*header));
    ciphers->holds_keys = true;
    set_client_key(&ciphers->sealer, key);
    return set_packet_key(ciphers->cmac, &ciphers->sealer, header) &&
           gcm_seal(ciphers->sealer.gcm,
                    &(struct gcm_message){header->sequence, header, sizeof(*header), payload,
                                          packet + RMA_OVERHEAD_BYTES, size},
                    packet + sizeof(*header));
}

bool ciphers_open(struct ciphers *ciphers, struct cipher *cipher, const struct rma_packet *packet,
                  uint8_t *payload)
{
    const struct rma_header *header = &packet->header;

    return set_packet_key(ciphers->cmac, cipher, header) &&
           gcm_open(cipher->gcm,
                    &(struct gcm_message){header->sequence, header, sizeof(*header),
                                          packet->payload, payload, packet->payload_size},
                    packet->tag.bytes);
}
