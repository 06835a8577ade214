/* Queries, limits, and the lifetimes of objects. */
#include <endian.h>
#include <errno.h>
#include <sys/mman.h>

#include "fixture/traffic.h"

static struct ibv_device_attr query_device(struct ibv_context *context)
{
    struct ibv_device_attr device;

    assert_int_equal(ibv_query_device(context, &device), 0);
    return device;
}

static void device_reports_its_identity_and_limits(void)
{
    struct ibv_context *context = device_open();
    struct ibv_device_attr device = query_device(context);

    assert_int_equal(context->device->transport_type, IBV_TRANSPORT_IB);
    assert_int_not_equal(device.node_guid, 0);
    assert_int_equal(device.node_guid, ibv_get_device_guid(context->device));
    assert_true(context->num_comp_vectors >= 1);
    assert_true(device.phys_port_cnt >= 1);
    assert_true(device.max_pd > 0 && device.max_mr > 0 && device.max_mr_size > 0);
    assert_true(device.max_cq > 0 && device.max_cqe > 0);
    assert_true(device.max_qp > 0 && device.max_qp_wr > 0);
    assert_true(device.max_sge >= MAX_SGES && device.max_sge_rd >= MAX_SGES);
    assert_true(device.max_qp_rd_atom >= MAX_READS_IN_FLIGHT);
    assert_true(device.max_qp_init_rd_atom >= MAX_READS_IN_FLIGHT);
    assert_true(device.page_size_cap & page_size());
}

static void extended_query_agrees_with_the_plain_one(void)
{
    struct ibv_context *context = device_open();
    struct ibv_device_attr plain = query_device(context);
    struct ibv_device_attr_ex extended;

    assert_int_equal(ibv_query_device_ex(context, NULL, &extended), 0);
    assert_string_equal(extended.orig_attr.fw_ver, plain.fw_ver);
    assert_int_equal(extended.orig_attr.node_guid, plain.node_guid);
    assert_int_equal(extended.orig_attr.max_qp_wr, plain.max_qp_wr);
    assert_int_equal(extended.orig_attr.phys_port_cnt, plain.phys_port_cnt);
}

static void port_is_active(void)
{
    struct ibv_port_attr port = query_port(device_open());

    assert_int_equal(port.state, IBV_PORT_ACTIVE);
    assert_in_range(port.max_mtu, IBV_MTU_256, IBV_MTU_4096);
    assert_in_range(port.active_mtu, IBV_MTU_256, port.max_mtu);
    assert_in_range(port.link_layer, IBV_LINK_LAYER_INFINIBAND, IBV_LINK_LAYER_ETHERNET);
    assert_true(port.gid_tbl_len > device_gid_index());
    assert_true(port.max_msg_sz >= 4 * MIB);
}

static void ports_that_do_not_exist_are_refused(void)
{
    struct ibv_context *context = device_open();
    struct ibv_port_attr port;

    assert_int_equal(ibv_query_port(context, 0, &port), EINVAL);
    assert_int_equal(ibv_query_port(context, query_device(context).phys_port_cnt + 1, &port),
                     EINVAL);
}

static void gid_queries_agree(void)
{
    struct ibv_context *context = device_open();
    const union ibv_gid empty = {0};
    struct ibv_gid_entry entry;
    union ibv_gid gid;

    assert_int_equal(ibv_query_gid(context, PORT, device_gid_index(), &gid), 0);
    assert_memory_not_equal(&gid, &empty, sizeof(gid));
    assert_int_equal(ibv_query_gid_ex(context, PORT, device_gid_index(), &entry, 0), 0);
    assert_memory_equal(&entry.gid, &gid, sizeof(gid));
    assert_int_equal(entry.gid_index, device_gid_index());
    assert_int_equal(entry.port_num, PORT);
    assert_int_equal(ibv_query_gid(context, PORT, query_port(context).gid_tbl_len, &gid), -1);
}

static void first_pkey_is_the_default_partition(void)
{
    struct ibv_context *context = device_open();
    __be16 pkey;

    assert_int_equal(ibv_query_pkey(context, PORT, 0, &pkey), 0);
    assert_int_equal(be16toh(pkey), 0xffff);
    assert_int_equal(ibv_get_pkey_index(context, PORT, pkey), 0);
    assert_int_equal(ibv_query_pkey(context, PORT, query_port(context).pkey_tbl_len, &pkey), -1);
}

static void objects_describe_themselves(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_qp_init_attr attributes = qp_init_attributes(&self);

    attributes.qp_context = &attributes;
    attributes.recv_cq = cq_new(&self, &self);
    endpoint_create_qp(&self, attributes);

    assert_ptr_equal(self.pd->context, self.context);
    assert_ptr_equal(self.buffer.mr->context, self.context);
    assert_ptr_equal(self.buffer.mr->pd, self.pd);
    assert_int_equal((uintptr_t)self.buffer.mr->addr, self.buffer.iova);
    assert_int_equal(self.buffer.mr->length, self.options.buffer_size);
    assert_ptr_equal(attributes.recv_cq->context, self.context);
    assert_ptr_equal(attributes.recv_cq->cq_context, &self);
    assert_true(self.cq->cqe >= self.options.cq_depth);
    assert_ptr_equal(self.qp->context, self.context);
    assert_ptr_equal(self.qp->qp_context, &attributes);
    assert_ptr_equal(self.qp->pd, self.pd);
    assert_ptr_equal(self.qp->send_cq, self.cq);
    assert_ptr_equal(self.qp->recv_cq, attributes.recv_cq);
    assert_int_equal(self.qp->qp_type, IBV_QPT_RC);
    assert_in_range(self.qp->qp_num, 2, 0xffffff);
}

static void qp_is_granted_at_least_what_it_asked_for(void)
{
    struct options options = default_options();

    options.queue_depth = 100;
    options.signal_all = true;

    struct endpoint self = endpoint_open(options);
    struct ibv_qp_attr attributes;
    struct ibv_qp_init_attr created;

    assert_true(self.capacity.max_send_wr >= 100 && self.capacity.max_recv_wr >= 100);
    assert_true(self.capacity.max_send_sge >= MAX_SGES && self.capacity.max_recv_sge >= MAX_SGES);
    assert_true(self.capacity.max_inline_data >= MAX_INLINE_SIZE);
    assert_int_equal(ibv_query_qp(self.qp, &attributes, IBV_QP_CAP, &created), 0);
    assert_memory_equal(&created.cap, &self.capacity, sizeof(self.capacity));
    assert_ptr_equal(created.send_cq, self.cq);
    assert_ptr_equal(created.recv_cq, self.cq);
    assert_int_equal(created.qp_type, IBV_QPT_RC);
    assert_true(created.sq_sig_all);
}

static void creation_reports_the_capacity_granted(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_qp_init_attr attributes = qp_init_attributes(&self);
    struct ibv_qp *twin = ibv_create_qp(self.pd, &attributes);

    assert_non_null(twin);
    assert_int_equal(ibv_destroy_qp(twin), 0);
    if (!skip_check_on_soft_roce("reports the queue depths asked for, though it rounds them up"))
        assert_memory_equal(&attributes.cap, &self.capacity, sizeof(self.capacity));
}

static void qp_attributes_read_back_as_set(void)
{
    struct options options = default_options();

    options.rnr_retry = 5;
    options.retry_count = 4;

    struct pair pair = pair_open(options);
    struct ibv_qp_attr set = connection_attributes(&pair.a, endpoint_address(&pair.b));
    int mask =
        required_mask(IBV_QPS_INIT) | required_mask(IBV_QPS_RTR) | required_mask(IBV_QPS_RTS);
    struct ibv_qp_attr read;
    struct ibv_qp_init_attr created;

    assert_int_equal(ibv_query_qp(pair.a.qp, &read, mask, &created), 0);
    assert_int_equal(read.qp_state, IBV_QPS_RTS);
    assert_int_equal(read.port_num, set.port_num);
    assert_int_equal(read.pkey_index, set.pkey_index);
    assert_int_equal(read.qp_access_flags, set.qp_access_flags);
    assert_int_equal(read.path_mtu, set.path_mtu);
    assert_int_equal(read.dest_qp_num, set.dest_qp_num);
    assert_int_equal(read.rq_psn, set.rq_psn);
    assert_int_equal(read.sq_psn, set.sq_psn);
    assert_int_equal(read.max_rd_atomic, set.max_rd_atomic);
    assert_int_equal(read.max_dest_rd_atomic, set.max_dest_rd_atomic);
    assert_int_equal(read.min_rnr_timer, set.min_rnr_timer);
    assert_int_equal(read.rnr_retry, set.rnr_retry);
    assert_int_equal(read.timeout, set.timeout);
    assert_int_equal(read.retry_cnt, set.retry_cnt);
    assert_true(read.ah_attr.is_global);
    assert_int_equal(read.ah_attr.grh.sgid_index, set.ah_attr.grh.sgid_index);
    assert_memory_equal(&read.ah_attr.grh.dgid, &set.ah_attr.grh.dgid, sizeof(union ibv_gid));
}

static void pd_with_a_region_or_a_qp_is_busy(void)
{
    struct endpoint with_region = endpoint_open(default_options());
    struct endpoint with_qp = endpoint_open(default_options());

    release(with_region.qp);
    assert_int_equal(ibv_dealloc_pd(with_region.pd), EBUSY);
    release(with_qp.buffer.mr);
    assert_int_equal(ibv_dealloc_pd(with_qp.pd), EBUSY);
}

static void cq_of_a_qp_is_busy(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_qp_init_attr attributes = qp_init_attributes(&self);

    attributes.send_cq = cq_new(&self, NULL);
    attributes.recv_cq = cq_new(&self, NULL);
    endpoint_create_qp(&self, attributes);
    assert_int_equal(ibv_destroy_cq(attributes.send_cq), EBUSY);
    assert_int_equal(ibv_destroy_cq(attributes.recv_cq), EBUSY);
}

static void objects_still_work_after_a_refused_destruction(void)
{
    struct options options = default_options();

    options.with_channel = true;

    struct pair pair = pair_open(options);

    assert_int_equal(ibv_destroy_comp_channel(pair.a.channel), EBUSY);
    assert_int_equal(ibv_destroy_cq(pair.a.cq), EBUSY);
    assert_int_equal(ibv_dealloc_pd(pair.a.pd), EBUSY);
    expect_working(&pair);
}

static void qp_can_be_destroyed_with_work_outstanding(void)
{
    struct pair doomed = pair_open(default_options());
    struct pair other = doomed;

    other.a.cq = cq_new(&other.a, NULL);
    other.b.cq = cq_new(&other.b, NULL);
    other = pair_sibling(&other);
    for (uint64_t id = 0; id < 16; id++) {
        post_receive(&doomed.a, id, span_all(doomed.a.buffer));
        post(&doomed.a, id, IBV_WR_SEND, span_all(doomed.a.buffer), NO_SPAN);
    }
    release(doomed.a.qp);
    expect_working(&other);
}

static void closing_one_context_leaves_the_others_working(void)
{
    struct ibv_context *first = device_open();
    struct pair pair = pair_open(default_options());

    release(first);
    release(device_open());
    expect_working(&pair);
}

static void device_works_again_after_its_last_context_closed(void)
{
    for (int i = 0; i < 20; i++)
        release(device_open());

    struct pair pair = pair_open(default_options());

    expect_working(&pair);
}

static void cq_beyond_the_limits_is_refused(void)
{
    struct ibv_context *context = device_open();

    assert_null(ibv_create_cq(context, query_device(context).max_cqe + 1, NULL, NULL, 0));
    assert_int_equal(errno, EINVAL);
    assert_null(ibv_create_cq(context, 0, NULL, NULL, 0));
    assert_int_equal(errno, EINVAL);
    assert_null(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors));
    assert_int_equal(errno, EINVAL);
}

static void expect_qp_refused(const struct endpoint *endpoint, struct ibv_qp_cap capacity)
{
    struct ibv_qp_init_attr attributes = qp_init_attributes(endpoint);

    attributes.cap = capacity;
    assert_null(ibv_create_qp(endpoint->pd, &attributes));
    assert_int_equal(errno, EINVAL);
}

static void qp_beyond_the_limits_is_refused(void)
{
    struct endpoint self = endpoint_open(default_options());
    struct ibv_device_attr device = query_device(self.context);

    expect_qp_refused(&self, (struct ibv_qp_cap){device.max_qp_wr + 1, 1, 1, 1, 0});
    expect_qp_refused(&self, (struct ibv_qp_cap){1, device.max_qp_wr + 1, 1, 1, 0});
    expect_qp_refused(&self, (struct ibv_qp_cap){1, 1, device.max_sge + 1, 1, 0});
    expect_qp_refused(&self, (struct ibv_qp_cap){1, 1, 1, device.max_sge + 1, 0});
    expect_qp_refused(&self, (struct ibv_qp_cap){1, 1, 1, 1, MIB});
}

static void queues_at_the_limits_work(void)
{
    struct ibv_device_attr device = query_device(device_open());
    struct options options = default_options();

    options.cq_depth = device.max_cqe;

    struct pair pair = pair_open_unconnected(options);
    struct ibv_qp_init_attr deep = qp_init_attributes(&pair.a);
    struct ibv_qp_init_attr wide = qp_init_attributes(&pair.b);

    deep.cap = (struct ibv_qp_cap){device.max_qp_wr, device.max_qp_wr, 1, 1, 0};
    wide.cap = (struct ibv_qp_cap){1, 1, device.max_sge, device.max_sge, 0};
    endpoint_create_qp(&pair.a, deep);
    endpoint_create_qp(&pair.b, wide);
    pair_connect(&pair);
    expect_working(&pair);
}

static void remote_write_without_local_write_is_refused(void)
{
    struct ibv_pd *pd = pd_new(device_open());
    uint8_t *bytes = memory_new(MEMORY_ALIGNED, page_size());

    assert_null(ibv_reg_mr(pd, bytes, page_size(), IBV_ACCESS_REMOTE_WRITE));
    assert_int_equal(errno, EINVAL);
    assert_null(ibv_reg_mr(pd, bytes, page_size(), IBV_ACCESS_REMOTE_ATOMIC));
    assert_int_equal(errno, EINVAL);
}

static void expect_unreachable(struct ibv_pd *pd, void *bytes, size_t size, unsigned access)
{
    assert_null(ibv_reg_mr(pd, bytes, size, access));
    assert_int_equal(errno, EFAULT);
}

static void memory_that_is_not_all_mapped_is_refused(void)
{
    const size_t page = page_size();
    struct endpoint self = endpoint_open(default_options());
    uint8_t *pages = memory_new(MEMORY_ALIGNED, 3 * page);

    assert_return_code(munmap(pages + page, page), errno);
    expect_unreachable(self.pd, pages + page, page, FULL_ACCESS);
    expect_unreachable(self.pd, pages, 3 * page, FULL_ACCESS);
    expect_unreachable(self.pd, pages, page + 1, 0);
    expect_unreachable(self.pd, NULL, page, FULL_ACCESS);
    expect_bytes(pages, page, GUARD_BYTE);
    assert_null(ibv_reg_mr(self.pd, pages, SIZE_MAX, FULL_ACCESS));
}

static void access_that_the_mapping_forbids_is_refused(void)
{
    struct ibv_pd *pd = pd_new(device_open());
    uint8_t *page = memory_new(MEMORY_SHARED, page_size());

    assert_return_code(mprotect(page, page_size(), PROT_READ), errno);
    expect_unreachable(pd, page, page_size(), IBV_ACCESS_LOCAL_WRITE);
    assert_return_code(mprotect(page, page_size(), PROT_NONE), errno);
    expect_unreachable(pd, page, page_size(), IBV_ACCESS_REMOTE_READ);
}

int main(int argc, char **argv)
{
    const struct test tests[] = {
        TEST(device_reports_its_identity_and_limits),
        TEST(extended_query_agrees_with_the_plain_one),
        TEST(port_is_active),
        TEST(ports_that_do_not_exist_are_refused),
        TEST(gid_queries_agree),
        TEST(first_pkey_is_the_default_partition),
        TEST(objects_describe_themselves),
        TEST(qp_is_granted_at_least_what_it_asked_for),
        TEST(creation_reports_the_capacity_granted),
        TEST(qp_attributes_read_back_as_set),
        TEST(pd_with_a_region_or_a_qp_is_busy),
        TEST(cq_of_a_qp_is_busy),
        TEST(objects_still_work_after_a_refused_destruction),
        TEST(qp_can_be_destroyed_with_work_outstanding),
        TEST(closing_one_context_leaves_the_others_working),
        TEST(device_works_again_after_its_last_context_closed),
        TEST(cq_beyond_the_limits_is_refused),
        TEST(qp_beyond_the_limits_is_refused),
        TEST(queues_at_the_limits_work),
        TEST(remote_write_without_local_write_is_refused),
        TEST(memory_that_is_not_all_mapped_is_refused),
        TEST(access_that_the_mapping_forbids_is_refused),
    };

    harness_init(argc, argv);
    return !harness_run(tests, ARRAY_SIZE(tests), NULL);
}
