/* Helpers with which a fuzz target reads its input. The module has no state of its own. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct input {
    const uint8_t *bytes;
    size_t size;
};

/* Consumes up to `size` bytes as a big-endian number. An exhausted input gives zero. */
static inline uint32_t take(struct input *input, size_t size)
{
    uint32_t value = 0;

    for (; size && input->size; size--, input->size--)
        value = value << 8 | *input->bytes++;
    return value;
}

/*
 * Makes up to three small changes, which the input chooses, to a valid object. A nearly valid
 * object passes a parser's first checks, which random bytes seldom do.
 */
static inline void mutate(struct input *input, void *good, size_t size)
{
    static const uint64_t edges[] = {0, 1, 2, 64, 4096, INT32_MAX, UINT32_MAX, UINT64_MAX};

    for (uint32_t count = take(input, 1) % 4; count; count--) {
        uint32_t code = take(input, 1);
        size_t width = (size_t)1 << code % 4;
        size_t offset = take(input, 2) % (size / width) * width;
        uint64_t value = edges[code / 8 % 8] - code / 128;

        for (size_t i = 0; code & 4 && i < width; i++)
            value = value << 8 | take(input, 1);
        memcpy((uint8_t *)good + offset, &value, width);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
