/* A fuzzer's input, read as numbers. Past its end, they are zero. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct input {
    const uint8_t *bytes;
    size_t size;
};

static inline uint32_t take(struct input *input, size_t size)
{
    uint32_t value = 0;

    for (; size && input->size; size--, input->size--)
        value = value << 8 | *input->bytes++;
    return value;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
