#include "secret/site_secret.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unit.h"

static char folder[] = "/tmp/fairverbs-test.XXXXXX";
static struct reason reason;

static int load_text(struct site_secret *secret, const char *text)
{
    FILE *file = fopen("given", "we");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    return site_secret_load(secret, "given", &reason);
}

TEST(default_secret_is_made_once_and_stays_private)
{
    struct site_secret first, second;
    struct stat status;

    if (eaccess(SITE_SECRET_OF_SYSTEM, R_OK) == 0)
        skip();
    assert_int_equal(site_secret_load(&first, NULL, &reason), 0);
    assert_int_equal(stat("fairverbs/secret", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(site_secret_load(&second, NULL, &reason), 0);
    assert_memory_equal(first.digest, second.digest, sizeof(first.digest));

    chmod(first.path, 0640);
    assert_int_equal(site_secret_load(&second, NULL, &reason), -EPERM);
    assert_non_null(strstr(reason.text, first.path));

    unlink(first.path);
    assert_int_equal(site_secret_load(&second, NULL, &reason), 0);
    assert_memory_not_equal(first.digest, second.digest, sizeof(first.digest));
}

TEST(secret_saved_by_an_editor_reads_the_same)
{
    struct site_secret clean, saved;

    assert_int_equal(load_text(&clean, "open sesame"), 0);
    assert_int_equal(load_text(&saved, "\xef\xbb\xbf\r\nopen sesame\r\n\r\n"), 0);
    assert_memory_equal(clean.digest, saved.digest, sizeof(clean.digest));
    assert_int_equal(load_text(&saved, " \r\n"), -EINVAL);
    assert_int_equal(site_secret_load(&saved, "missing", &reason), -ENOENT);
    assert_int_equal(site_secret_load(&saved, "/dev/zero", &reason), -EINVAL);
}

TEST(keys_differ_by_secret_purpose_and_context)
{
    struct site_secret one, other;
    uint8_t keys[5][SITE_KEY_BYTES];

    assert_int_equal(load_text(&one, "one"), 0);
    assert_int_equal(load_text(&other, "other"), 0);
    assert_int_equal(site_secret_derive(&one, "swap", "a", 1, keys[0]), 0);
    assert_int_equal(site_secret_derive(&one, "swap", "a", 1, keys[1]), 0);
    assert_int_equal(site_secret_derive(&other, "swap", "a", 1, keys[2]), 0);
    assert_int_equal(site_secret_derive(&one, "tunnel", "a", 1, keys[3]), 0);
    assert_int_equal(site_secret_derive(&one, "swap", "b", 1, keys[4]), 0);
    assert_memory_equal(keys[0], keys[1], SITE_KEY_BYTES);
    for (int i = 2; i < 5; i++)
        assert_memory_not_equal(keys[0], keys[i], SITE_KEY_BYTES);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(default_secret_is_made_once_and_stays_private),
        cmocka_unit_test(secret_saved_by_an_editor_reads_the_same),
        cmocka_unit_test(keys_differ_by_secret_purpose_and_context),
    };

    if (!mkdtemp(folder) || chdir(folder) || setenv("XDG_CONFIG_HOME", folder, 1))
        return 1;

    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return failures;
}
