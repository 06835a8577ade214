/*
 * Only a real adapter's driver can set its traffic classes, so `fairverbs qos` prints the
 * equivalent commands of mlnx_qos and dcb.
 */
#include <inttypes.h>
#include <stdio.h>

#include "params/qos.h"
#include "tools/control/qos.h"

#define GBIT 1000000000

static bool is_given(const struct qos_edit *edit, enum qos_setting setting)
{
    return edit->given >> setting & 1;
}

/* mlnx_qos accepts only whole Gb/s. */
static bool has_whole_gbps_rates(const struct qos_edit *edit)
{
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        if (edit->values.max_rates_bps[i] % GBIT)
            return false;
    }
    return true;
}

static void print_mlnx_qos(const struct qos_options *options, const char *interface)
{
    const struct qos_edit *edit = &options->request.edit;
    bool has_arguments = false;

    printf("mlnx_qos -i %s", interface);
    for (enum qos_setting each = 0; each < QOS_SETTING_COUNT; each++) {
        if (is_given(edit, each) && each != QOS_DSCP2PRIO &&
            (each != QOS_RATELIMIT || has_whole_gbps_rates(edit)))
            has_arguments =
                printf(" --%s %s", qos_keys[each], qos_format(&edit->values, each).text);
    }
    for (enum adapter_setting each = 0; each < ADAPTER_SETTING_COUNT; each++) {
        if (options->for_adapter[each])
            has_arguments = printf(" --%s %s", adapter_keys[each], options->for_adapter[each]);
    }
    /* mlnx_qos refuses --dscp2prio in the same call as --trust. */
    if (edit->given_dscps && has_arguments)
        printf("\nmlnx_qos -i %s", interface);
    for (uint32_t dscp = 0; dscp < DSCP_COUNT; dscp++) {
        if (edit->given_dscps >> dscp & 1)
            printf(" --dscp2prio set,%u,%u", dscp, edit->values.priority_of_dscp[dscp]);
    }
    putchar('\n');
}

/* dcb has no trust setting: the driver trusts DSCP while its APP table has any DSCP entry. */
static void print_dcb_app(const struct qos_edit *edit, const char *interface)
{
    uint64_t dscps = is_given(edit, QOS_TRUST) ? UINT64_MAX : edit->given_dscps;
    struct qos qos = qos_default();

    qos_apply(&qos, edit);
    if (is_given(edit, QOS_TRUST) && qos.trust == TRUST_PCP) {
        printf("dcb app flush dev %s dscp-prio\n", interface);
        return;
    }
    if (!dscps)
        return;
    printf("dcb app replace dev %s dscp-prio", interface);
    for (; dscps; dscps &= dscps - 1)
        printf(" %d:%u", __builtin_ctzll(dscps), qos.priority_of_dscp[__builtin_ctzll(dscps)]);
    putchar('\n');
}

/* Turns "a,b" into " KEY 0:a 1:b". */
static void print_dcb_map(const char *key, const char *list, const char *unit)
{
    printf(" %s", key);
    for (int i = 0; list; i++) {
        const char *comma = strchr(list, ',');

        printf(" %d:%.*s%s", i, (int)strcspn(list, ","), list, unit);
        list = comma ? comma + 1 : NULL;
    }
}

static void print_dcb_maxrate(const struct qos_edit *edit, const char *interface)
{
    printf("dcb maxrate set dev %s", interface);
    print_dcb_map("tc-maxrate", qos_format(&edit->values, QOS_RATELIMIT).text, "Gbit");
    putchar('\n');
}

static void print_dcb(const struct qos_options *options, const char *interface)
{
    static const char *const ets_keys[] = {
        [QOS_PRIO_TC] = "prio-tc", [QOS_TSA] = "tc-tsa", [QOS_TCBW] = "tc-bw"};
    const struct qos_edit *edit = &options->request.edit;
    const char *pfc = options->for_adapter[ADAPTER_PFC];

    print_dcb_app(edit, interface);
    if (is_given(edit, QOS_PRIO_TC) || is_given(edit, QOS_TSA) || is_given(edit, QOS_TCBW)) {
        printf("dcb ets set dev %s", interface);
        for (enum qos_setting each = QOS_PRIO_TC; each <= QOS_TCBW; each++) {
            if (is_given(edit, each))
                print_dcb_map(ets_keys[each], qos_format(&edit->values, each).text, "");
        }
        putchar('\n');
    }
    if (is_given(edit, QOS_RATELIMIT))
        print_dcb_maxrate(edit, interface);
    if (!pfc)
        return;
    printf("dcb pfc set dev %s prio-pfc", interface);
    for (size_t i = 0; i < QOS_PRIORITIES; i++)
        printf(" %zu:%s", i, pfc[2 * i] == '1' ? "on" : "off");
    putchar('\n');
}

void qos_print_adapter_lines(const struct qos_options *options, const char *interface)
{
    const struct qos_edit *edit = &options->request.edit;
    bool needs_mlnx_qos = false;

    for (enum adapter_setting each = 0; each < ADAPTER_SETTING_COUNT; each++)
        needs_mlnx_qos |= options->for_adapter[each] && each != ADAPTER_PFC;
    if (!edit->given && !needs_mlnx_qos && !options->for_adapter[ADAPTER_PFC]) {
        printf("# This is a real adapter. To see its classes, run:\nmlnx_qos -i %s\n"
               "# or, with iproute2:\n",
               interface);
        printf("dcb app show dev %s\ndcb ets show dev %s\ndcb maxrate show dev %s\n", interface,
               interface, interface);
        return;
    }
    printf("# This is a real adapter, so nothing has been changed. As root, run:\n");
    print_mlnx_qos(options, interface);
    if (!has_whole_gbps_rates(edit))
        print_dcb_maxrate(edit, interface);
    if (needs_mlnx_qos)
        return;
    printf("# or, with iproute2:\n");
    print_dcb(options, interface);
}
