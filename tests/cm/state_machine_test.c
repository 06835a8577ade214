/* roce/cm.c on virtual time. */
#include <errno.h>
#include <string.h>

#include "roce/cm.h"
#include "unit/random.h"
#include "unit/unit.h"

#define NO_DATA ((struct cm_private){0})

static struct cm_end active, passive;
static struct cm_output output;
static uint64_t now_ns;

static void start(bool is_datagram)
{
    cm_init(&active, 1, is_datagram);
    cm_init(&passive, 2, is_datagram);
    active.local.qpn = 101;
    passive.local.qpn = 202;
    now_ns = SECOND;
}

/* Hands the last output's message, which must be of this type, to an end. Returns the event. */
static enum cm_event pass(enum cm_message_type type, struct cm_end *to)
{
    struct cm_message message = output.message;

    assert_int_equal(message.type, type);
    cm_receive(to, &message, now_ns, &output);
    return output.event;
}

static void expire(struct cm_end *end)
{
    assert_true(end->deadline_ns != NEVER);
    cm_expire(end, end->deadline_ns - 1, &output);
    assert_true(output.event == CM_NO_EVENT && output.message.type == CM_NO_MESSAGE);
    now_ns = end->deadline_ns;
    cm_expire(end, now_ns, &output);
}

/* Advances the handshake until one end is in this state. */
static void advance_to(enum cm_state state)
{
    start(false);
    assert_int_equal(cm_connect(&active, NO_DATA, now_ns, &output), 0);
    if (state == CM_REQ_SENT)
        return;
    assert_int_equal(pass(CM_REQ, &passive), CM_EVENT_REQUEST);
    if (state == CM_REQ_RECEIVED)
        return;
    assert_int_equal(cm_accept(&passive, NO_DATA, now_ns, &output), 0);
    assert_int_equal(pass(CM_REP, &active), CM_EVENT_REPLY);
    if (state == CM_REP_RECEIVED)
        return;
    assert_int_equal(cm_confirm(&active, &output), 0);
    if (state == CM_REP_SENT)
        return;
    assert_int_equal(pass(CM_RTU, &passive), CM_EVENT_ESTABLISHED);
}

TEST(connection_is_made_and_ended)
{
    advance_to(CM_ESTABLISHED);
    assert_int_equal(active.remote.qpn, 202);
    assert_int_equal(passive.remote.qpn, 101);
    assert_true(active.deadline_ns == NEVER && passive.deadline_ns == NEVER);

    assert_int_equal(cm_disconnect(&passive, now_ns, &output), 0);
    assert_int_equal(pass(CM_DREQ, &active), CM_EVENT_DISCONNECTED);
    assert_int_equal(output.message.type, CM_NO_MESSAGE);
    assert_int_equal(cm_disconnect(&active, now_ns, &output), 0);
    assert_int_equal(pass(CM_DREP, &passive), CM_EVENT_DISCONNECTED);
    expire(&passive);
    assert_int_equal(output.event, CM_EVENT_TIME_WAIT_EXIT);
    assert_true(passive.state == CM_CLOSED && passive.deadline_ns == NEVER);
}

TEST(private_data_is_bounded_and_padded)
{
    static const uint8_t zeros[CM_MAX_PRIVATE_SIZE + 1];

    start(false);
    assert_int_equal(cm_connect(&active, (struct cm_private){zeros, 57}, now_ns, &output), -EINVAL);
    assert_int_equal(cm_connect(&active, (struct cm_private){"abc", 3}, now_ns, &output), 0);
    assert_memory_equal(output.message.private_data, "abc", 3);
    assert_memory_equal(output.message.private_data + 3, zeros, CM_MAX_PRIVATE_SIZE - 3);
    pass(CM_REQ, &passive);
    assert_int_equal(cm_accept(&passive, (struct cm_private){zeros, 197}, now_ns, &output),
                     -EINVAL);
    assert_int_equal(cm_reject(&passive, CM_REJ_CONSUMER, (struct cm_private){zeros, 149}, &output),
                     -EINVAL);
    assert_int_equal(passive.state, CM_REQ_RECEIVED);
}

TEST(calls_in_a_wrong_state_are_refused)
{
    start(false);
    assert_int_equal(cm_accept(&passive, NO_DATA, now_ns, &output), -EINVAL);
    assert_int_equal(cm_reject(&passive, CM_REJ_CONSUMER, NO_DATA, &output), -EINVAL);
    assert_int_equal(cm_confirm(&active, &output), -EINVAL);
    assert_int_equal(cm_disconnect(&active, now_ns, &output), -EINVAL);
    advance_to(CM_ESTABLISHED);
    assert_int_equal(cm_connect(&active, NO_DATA, now_ns, &output), -EINVAL);
    assert_int_equal(cm_notify(&passive, &output), -EISCONN);
    assert_int_equal(output.message.type, CM_NO_MESSAGE);
}

TEST(unanswered_request_is_repeated_and_then_given_up)
{
    int sent = 1;

    advance_to(CM_REQ_SENT);
    for (expire(&active); output.message.type == CM_REQ; expire(&active))
        sent++;
    assert_int_equal(sent, CM_TRIES);
    assert_int_equal(output.event, CM_EVENT_UNREACHABLE);
    assert_int_equal(output.message.status, CM_REJ_TIMEOUT);
}

TEST(end_that_retries_fast_repeats_sooner_at_first)
{
    start(false);
    active.retries_fast = true;
    cm_connect(&active, NO_DATA, now_ns, &output);
    for (uint64_t gap_ns = CM_FAST_RETRY_NS; gap_ns < 4 * CM_RETRY_NS; gap_ns *= 2) {
        assert_int_equal(active.deadline_ns - now_ns, gap_ns < CM_RETRY_NS ? gap_ns : CM_RETRY_NS);
        expire(&active);
    }
}

TEST(answers_carry_the_transaction_of_their_request)
{
    advance_to(CM_REP_SENT);

    uint64_t connecting = passive.last.transaction;
    assert_true(connecting && output.message.transaction == connecting);
    pass(CM_RTU, &passive);
    cm_disconnect(&passive, now_ns, &output);

    uint64_t disconnecting = output.message.transaction;
    assert_true(disconnecting != connecting);
    pass(CM_DREQ, &active);
    cm_disconnect(&active, now_ns, &output);
    assert_int_equal(output.message.transaction, disconnecting);
}

TEST(slow_program_is_waited_for)
{
    advance_to(CM_REQ_RECEIVED);
    for (int i = 0; i < 3 * CM_TRIES; i++) {
        expire(&active);
        assert_int_equal(pass(CM_REQ, &passive), CM_NO_EVENT);
        assert_int_equal(pass(CM_MRA, &active), CM_NO_EVENT);
    }
    assert_int_equal(active.state, CM_REQ_SENT);
}

TEST(lost_rtu_is_made_up_for)
{
    advance_to(CM_REP_SENT);
    expire(&passive);
    assert_int_equal(pass(CM_REP, &active), CM_NO_EVENT);
    assert_int_equal(pass(CM_RTU, &passive), CM_EVENT_ESTABLISHED);

    advance_to(CM_REP_SENT);
    assert_int_equal(cm_notify(&passive, &output), 0);
    assert_int_equal(output.event, CM_EVENT_ESTABLISHED);
}

TEST(crossing_disconnects_give_one_event_each)
{
    struct cm_output theirs;

    advance_to(CM_ESTABLISHED);
    cm_disconnect(&passive, now_ns, &theirs);
    cm_disconnect(&active, now_ns, &output);
    assert_int_equal(pass(CM_DREQ, &passive), CM_EVENT_DISCONNECTED);
    assert_int_equal(pass(CM_DREP, &active), CM_EVENT_DISCONNECTED);
    output = theirs;
    assert_int_equal(pass(CM_DREQ, &active), CM_NO_EVENT);
    assert_int_equal(pass(CM_DREP, &passive), CM_NO_EVENT);
}

TEST(unanswered_disconnect_ends_by_itself)
{
    advance_to(CM_ESTABLISHED);
    cm_disconnect(&active, now_ns, &output);
    while (output.message.type == CM_DREQ)
        expire(&active);
    assert_int_equal(output.event, CM_EVENT_DISCONNECTED);
}

TEST(end_that_goes_away_says_so)
{
    advance_to(CM_REQ_RECEIVED);
    cm_abandon(&active, now_ns, &output);
    assert_int_equal(pass(CM_REJ, &passive), CM_EVENT_REJECTED);
    advance_to(CM_REP_RECEIVED);
    cm_abandon(&passive, now_ns, &output);
    assert_int_equal(output.message.status, CM_REJ_CONSUMER);
    assert_int_equal(pass(CM_REJ, &active), CM_EVENT_REJECTED);
    advance_to(CM_ESTABLISHED);
    cm_abandon(&active, now_ns, &output);
    assert_int_equal(pass(CM_DREQ, &passive), CM_EVENT_DISCONNECTED);
}

TEST(stray_and_foreign_messages_change_nothing)
{
    advance_to(CM_REQ_SENT);

    struct cm_message request = output.message;
    cm_receive_stray(&request, &output);
    assert_int_equal(output.message.status, CM_REJ_INVALID_SERVICE);
    assert_int_equal(pass(CM_REJ, &active), CM_EVENT_REJECTED);

    advance_to(CM_ESTABLISHED);
    output.message = (struct cm_message){.type = CM_DREQ, .source = 9, .destination = active.id};
    assert_int_equal(pass(CM_DREQ, &active), CM_NO_EVENT);
    output.message = (struct cm_message){.type = CM_DREQ, .source = passive.id, .destination = 9};
    assert_int_equal(pass(CM_DREQ, &active), CM_NO_EVENT);
    assert_int_equal(active.state, CM_ESTABLISHED);
}

TEST(datagram_service_is_resolved_or_refused)
{
    start(true);
    cm_connect(&active, NO_DATA, now_ns, &output);
    assert_int_equal(pass(CM_SIDR_REQ, &passive), CM_EVENT_REQUEST);
    assert_int_equal(cm_accept(&passive, NO_DATA, now_ns, &output), 0);
    expire(&active); /* The reply was lost. */
    assert_int_equal(pass(CM_SIDR_REQ, &passive), CM_NO_EVENT);
    assert_int_equal(pass(CM_SIDR_REP, &active), CM_EVENT_ESTABLISHED);
    assert_int_equal(active.remote.qpn, 202);

    start(true);
    cm_connect(&active, NO_DATA, now_ns, &output);
    pass(CM_SIDR_REQ, &passive);
    assert_int_equal(cm_reject(&passive, CM_REJ_CONSUMER, NO_DATA, &output), 0);
    assert_int_equal(output.message.status, CM_SIDR_REJECTED);
    assert_int_equal(pass(CM_SIDR_REP, &active), CM_EVENT_UNREACHABLE);
}

/* Plays the programs: each answers at once, and the passive end disconnects as soon as it can. */
static void react(struct cm_end *end, unsigned *events)
{
    assert_false(*events & (1U << output.event) & ~(1U << CM_NO_EVENT));
    *events |= 1U << output.event;
    if (output.event == CM_EVENT_REQUEST)
        cm_accept(end, NO_DATA, now_ns, &output);
    else if (output.event == CM_EVENT_REPLY)
        cm_confirm(end, &output);
    else if (output.event == CM_EVENT_ESTABLISHED || end->state == CM_DREQ_RECEIVED)
        cm_disconnect(end, now_ns, &output);
}

TEST(each_event_comes_once_though_a_third_of_the_messages_is_lost)
{
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        struct cm_end *ends[] = {&active, &passive};
        unsigned events[2] = {0};
        struct random random = {seed};
        int sender = 0;

        advance_to(CM_REQ_SENT);
        while (active.state != CM_CLOSED || passive.state != CM_CLOSED) {
            if (output.message.type != CM_NO_MESSAGE && random_below(&random, 3)) {
                sender = !sender;
                pass(output.message.type, ends[sender]);
            } else {
                sender = passive.deadline_ns < active.deadline_ns;
                expire(ends[sender]);
            }
            react(ends[sender], &events[sender]);
        }
        if (!(events[0] & events[1] & (1U << CM_EVENT_DISCONNECTED)) ||
            !(events[1] & (1U << CM_EVENT_ESTABLISHED)))
            fail_msg("seed %lu: events %#x and %#x", seed, events[0], events[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connection_is_made_and_ended),
        cmocka_unit_test(private_data_is_bounded_and_padded),
        cmocka_unit_test(calls_in_a_wrong_state_are_refused),
        cmocka_unit_test(unanswered_request_is_repeated_and_then_given_up),
        cmocka_unit_test(end_that_retries_fast_repeats_sooner_at_first),
        cmocka_unit_test(answers_carry_the_transaction_of_their_request),
        cmocka_unit_test(slow_program_is_waited_for),
        cmocka_unit_test(lost_rtu_is_made_up_for),
        cmocka_unit_test(crossing_disconnects_give_one_event_each),
        cmocka_unit_test(unanswered_disconnect_ends_by_itself),
        cmocka_unit_test(end_that_goes_away_says_so),
        cmocka_unit_test(stray_and_foreign_messages_change_nothing),
        cmocka_unit_test(datagram_service_is_resolved_or_refused),
        cmocka_unit_test(each_event_comes_once_though_a_third_of_the_messages_is_lost),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
