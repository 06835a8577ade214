#include "cipher/entropy.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>

static bool find_generator(void)
{
    unsigned a, b, c, d;

    return __get_cpuid(1, &a, &b, &c, &d) && c & bit_RDRND;
}

static bool read_generator(uint64_t *word)
{
    uint64_t value;
    bool is_valid;

    __asm__ volatile("rdrand %0" : "=r"(value), "=@ccc"(is_valid) : : "memory");
    *word = value;
    return is_valid;
}
#else
#include <sys/auxv.h>

static bool find_generator(void)
{
    return getauxval(AT_HWCAP2) & HWCAP2_RNG;
}

static bool read_generator(uint64_t *word)
{
    uint64_t value;
    bool is_valid;

    /* The register is RNDR, whose name the assembler accepts only for Armv8.5. */
    __asm__ volatile("mrs %0, s3_3_c2_c4_0" : "=r"(value), "=@ccne"(is_valid) : : "memory");
    *word = value;
    return is_valid;
}
#endif

static bool has_generator;

static void note_generator(void)
{
    has_generator = find_generator();
}

static bool draw_from_processor(uint64_t words[2])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, note_generator);
    /* Some processors with faulty firmware report success, and always give the same number. */
    return has_generator && read_generator(&words[0]) && read_generator(&words[1]) &&
           words[0] != words[1];
}

static bool draw_from_kernel(uint64_t words[2])
{
    long size;

    do
        size = syscall(SYS_getrandom, words, 2 * sizeof(*words), 0L);
    while (size < 0 && errno == EINTR);
    return size == 2 * sizeof(*words);
}

bool entropy_draw_secret(uint64_t words[2])
{
    uint64_t more[2];

    if (!draw_from_kernel(words))
        return false;
    if (draw_from_processor(more)) {
        words[0] ^= more[0];
        words[1] ^= more[1];
    }
    return true;
}

bool entropy_draw(uint64_t words[2])
{
    return draw_from_processor(words) || draw_from_kernel(words);
}
