#include "base/json_text.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "unit.h"

#define MANY 700000

static struct reason reason;

/* Whether an array of `count` such items is taken. */
static bool takes_array(const char *item, size_t count, size_t most_containers)
{
    char *text = malloc(count * (strlen(item) + 1) + 2), *end = text;

    for (size_t i = 0; i < count; i++) {
        *end++ = i ? ',' : '[';
        end = stpcpy(end, item);
    }
    *end++ = ']';

    json_t *document = json_text_parse(text, (size_t)(end - text), most_containers, &reason);
    bool is_taken = document;
    json_decref(document);
    free(text);
    return is_taken;
}

static void expect_cause(const char *cause)
{
    if (!strstr(reason.text, cause))
        fail_msg("the cause was '%s'", reason.text);
}

TEST(texts_denser_than_any_document_are_refused)
{
    assert_false(takes_array("{}", MANY, JSON_TEXT_ANY_COUNT));
    expect_cause("it has 700001 objects and arrays");
    assert_false(takes_array("[]            \r\n\t", MANY, JSON_TEXT_ANY_COUNT));
    expect_cause("objects and arrays");
    assert_false(takes_array("1", MANY, JSON_TEXT_ANY_COUNT));
    expect_cause("it has 700000 values");
}

TEST(the_densest_intents_are_taken)
{
    char *text = malloc(MANY * sizeof(",\"abc\":{}")), *end = text;

    /* With fewer than three letters there are too few names to matter. */
    for (int i = 0; i < MANY; i++) {
        int letters[] = {'#' + i % 91, '#' + i / 91 % 91, '#' + i / 91 / 91};

        for (size_t j = 0; j < ARRAY_SIZE(letters); j++)
            letters[j] += letters[j] >= '\\';
        end += sprintf(end, "%c\"%c%c%c\":{}", i ? ',' : '{', letters[0], letters[1], letters[2]);
    }
    *end++ = '}';

    json_t *accounts = json_text_parse(text, (size_t)(end - text), JSON_TEXT_ANY_COUNT, &reason);
    assert_int_equal(json_object_size(accounts), MANY);
    json_decref(accounts);
    free(text);
    assert_true(takes_array("\"rc\"", MANY, JSON_TEXT_ANY_COUNT));
}

TEST(the_callers_limit_binds_however_sparse_the_text_is)
{
    assert_true(takes_array("{\"action\": \"deny\"}", 99, 100));
    assert_false(takes_array("{\"action\": \"deny\"}", 100, 100));
    assert_true(takes_array("\"some word\"", 400, 100));
    assert_false(takes_array("\"some word\"", 401, 100));
}

TEST(strings_hide_their_brackets_and_nothing_else)
{
    assert_true(takes_array("\"{{,,\\\"[[,,\"", 4, 1));
    assert_false(takes_array("\"\\\\\",{}", 1, 1));
}

static void *fail_to_allocate(size_t size)
{
    (void)size;
    return NULL;
}

TEST(every_refusal_has_a_cause)
{
    assert_null(json_text_parse(NULL, 0, 1, &reason));
    expect_cause("empty");
    assert_null(json_text_parse("\xef\xbb\xbf \r\n", 6, 1, &reason));
    expect_cause("white space");
    assert_null(json_text_parse("{\"a\":1,\n\"a\":2}", 14, 1, &reason));
    expect_cause("line 2");
    json_set_alloc_funcs(fail_to_allocate, free);
    assert_null(json_text_parse("[]", 2, 1, &reason));
    json_set_alloc_funcs(malloc, free);
    expect_cause("memory");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_denser_than_any_document_are_refused),
        cmocka_unit_test(the_densest_intents_are_taken),
        cmocka_unit_test(the_callers_limit_binds_however_sparse_the_text_is),
        cmocka_unit_test(strings_hide_their_brackets_and_nothing_else),
        cmocka_unit_test(every_refusal_has_a_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
