/*
 * The program is assembled here, with the offsets of the running kernel's structures, which come
 * from the kernel's BTF. Building the product therefore needs no BPF compiler or kernel headers.
 */
#include "services/swap/cgroups/labels.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/*
 * The kernel lets a program read its structures only under a licence that is compatible with its
 * own.
 */
#define PROGRAM_LICENCE "Dual MIT/GPL"
#define PAGE_SECTORS_SHIFT 3
#define KERNEL_MINOR_BITS 20
/* The table is an array map whose elements are rows, because an element takes at least 8 bytes. */
#define ROW_SHIFT 12
#define ROW_LABELS (1U << ROW_SHIFT)
#define MAX_INSTRUCTIONS 64

/* Calls preserve the registers from DEPTH on. */
enum {
    RESULT,
    ARGUMENT_1,
    ARGUMENT_2,
    DEPTH = BPF_REG_6,
    OBJECT,
    PAGE,
    LABEL,
    FRAME
};

/* The targets of jumps. */
enum place {
    NEXT_CGROUP,
    FOUND,
    STORE,
    END,
    PLACES
};

struct program {
    struct btf *btf;
    const char *missing; /* A member that the kernel's structures lack. */
    struct bpf_insn code[MAX_INSTRUCTIONS];
    int count, places[PLACES];
};

/* The byte offset of a member, which may be inside an anonymous member; or -1. */
// NOLINTNEXTLINE(misc-no-recursion): the kernel nests anonymous members only a few deep.
static int find_member(const struct btf *btf, const struct btf_type *type, const char *name)
{
    for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = btf_members(type) + i;
        const char *own = btf__name_by_offset(btf, member->name_off);
        int inner = !*own ? find_member(btf, btf__type_by_id(btf, member->type), name)
                    : strcmp(own, name) == 0 ? 0
                                             : -1;

        if (inner >= 0)
            return (int)btf_member_bit_offset(type, i) / 8 + inner;
    }
    return -1;
}

static int offset_of(struct program *program, const char *structure, const char *member)
{
    int id = btf__find_by_name_kind(program->btf, structure, BTF_KIND_STRUCT);
    int offset = id < 0 ? -1 : find_member(program->btf, btf__type_by_id(program->btf, id), member);

    if (offset < 0)
        program->missing = member;
    return offset;
}

static void emit(struct program *program, uint8_t code, uint8_t to, uint8_t from, int offset,
                 uint32_t constant)
{
    program->code[program->count++] =
        (struct bpf_insn){code, to, from, (int16_t)offset, (int32_t)constant};
}

/* A load through a null kernel pointer gives zero. */
static void load(struct program *program, uint8_t size, uint8_t to, uint8_t from, int offset)
{
    emit(program, BPF_LDX | BPF_MEM | size, to, from, offset, 0);
}

static void store(struct program *program, uint8_t size, uint8_t to, int offset, uint8_t from)
{
    emit(program, BPF_STX | BPF_MEM | size, to, from, offset, 0);
}

static void with_constant(struct program *program, uint8_t operation, uint8_t to, uint32_t constant)
{
    emit(program, BPF_ALU64 | BPF_K | operation, to, 0, 0, constant);
}

static void with_register(struct program *program, uint8_t operation, uint8_t to, uint8_t from)
{
    emit(program, BPF_ALU64 | BPF_X | operation, to, from, 0, 0);
}

/* The jump's offset holds the place until resolve_jumps(). */
static void jump(struct program *program, uint8_t condition, uint8_t left, uint32_t right,
                 enum place place)
{
    emit(program, BPF_JMP | BPF_K | condition, left, 0, place, right);
}

static void mark(struct program *program, enum place place)
{
    program->places[place] = program->count;
}

static void resolve_jumps(struct program *program)
{
    for (int i = 0; i < program->count; i++) {
        struct bpf_insn *each = &program->code[i];

        if (BPF_CLASS(each->code) == BPF_JMP && BPF_OP(each->code) != BPF_CALL &&
            BPF_OP(each->code) != BPF_EXIT)
            each->off = (int16_t)(program->places[each->off] - i - 1);
    }
}

/* Looks up the key that is in ARGUMENT_1. RESULT then points to the value, or is null. */
static void look_up(struct program *program, int map, uint8_t key_size)
{
    store(program, key_size, FRAME, -8, ARGUMENT_1);
    // NOLINTNEXTLINE(misc-redundant-expression): two of the fields are zero.
    emit(program, BPF_LD | BPF_DW | BPF_IMM, ARGUMENT_1, BPF_PSEUDO_MAP_FD, 0, map);
    emit(program, 0, 0, 0, 0, 0); /* The second half of that instruction. */
    with_register(program, BPF_MOV, ARGUMENT_2, FRAME);
    with_constant(program, BPF_ADD, ARGUMENT_2, -8);
    emit(program, BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_map_lookup_elem);
}

/* The kernel merges only the bios of one cgroup, so a request's first bio speaks for them all. */
static void assemble(struct program *p, const struct labels *labels, dev_t device)
{
    load(p, BPF_DW, OBJECT, ARGUMENT_1, 0); /* The tracepoint's argument is the request. */
    load(p, BPF_DW, PAGE, OBJECT, offset_of(p, "request", "__sector"));
    with_constant(p, BPF_RSH, PAGE, PAGE_SECTORS_SHIFT);
    load(p, BPF_DW, OBJECT, OBJECT, offset_of(p, "request", "bio"));
    load(p, BPF_DW, ARGUMENT_1, OBJECT, offset_of(p, "bio", "bi_bdev"));
    load(p, BPF_W, ARGUMENT_1, ARGUMENT_1, offset_of(p, "block_device", "bd_dev"));
    jump(p, BPF_JNE, ARGUMENT_1, major(device) << KERNEL_MINOR_BITS | minor(device), END);
    load(p, BPF_DW, OBJECT, OBJECT, offset_of(p, "bio", "bi_blkg"));
    with_constant(p, BPF_MOV, LABEL, 0);
    with_constant(p, BPF_MOV, DEPTH, 0);

    mark(p, NEXT_CGROUP);
    jump(p, BPF_JEQ, OBJECT, 0, STORE);
    jump(p, BPF_JEQ, DEPTH, LABELS_MAX_DEPTH, STORE);
    load(p, BPF_DW, ARGUMENT_1, OBJECT, offset_of(p, "blkcg_gq", "blkcg"));
    load(p, BPF_DW, ARGUMENT_1, ARGUMENT_1,
         offset_of(p, "blkcg", "css") + offset_of(p, "cgroup_subsys_state", "cgroup"));
    load(p, BPF_DW, ARGUMENT_1, ARGUMENT_1, offset_of(p, "cgroup", "kn"));
    load(p, BPF_DW, ARGUMENT_1, ARGUMENT_1, offset_of(p, "kernfs_node", "id"));
    look_up(p, labels->cgroup_map, BPF_DW);
    jump(p, BPF_JNE, RESULT, 0, FOUND);
    load(p, BPF_DW, OBJECT, OBJECT, offset_of(p, "blkcg_gq", "parent"));
    with_constant(p, BPF_ADD, DEPTH, 1);
    jump(p, BPF_JA, 0, 0, NEXT_CGROUP);

    mark(p, FOUND);
    load(p, BPF_B, LABEL, RESULT, 0);

    mark(p, STORE);
    with_register(p, BPF_MOV, ARGUMENT_1, PAGE);
    with_constant(p, BPF_RSH, ARGUMENT_1, ROW_SHIFT);
    look_up(p, labels->table_map, BPF_W);
    jump(p, BPF_JEQ, RESULT, 0, END);
    with_constant(p, BPF_AND, PAGE, ROW_LABELS - 1);
    with_register(p, BPF_ADD, RESULT, PAGE);
    store(p, BPF_B, RESULT, 0, LABEL);

    mark(p, END);
    with_constant(p, BPF_MOV, RESULT, 0);
    emit(p, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
    resolve_jumps(p);
}

static int refusal(struct reason *reason, int error, const char *what)
{
    return reason_set(reason, error, "the kernel refuses %s: %s%s", what, strerror(-error),
                      error == -EPERM ? "; the export needs CAP_BPF and CAP_PERFMON" : "");
}

static int create_maps(struct labels *labels, uint64_t pages, struct reason *reason)
{
    LIBBPF_OPTS(bpf_map_create_opts, mappable, .map_flags = BPF_F_MMAPABLE);
    size_t size = align_up(pages, ROW_LABELS);
    int table_map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "fv_swap_labels", sizeof(uint32_t),
                                   ROW_LABELS, size / ROW_LABELS, &mappable);

    if (table_map < 0)
        return refusal(reason, table_map, "a BPF map");

    int cgroup_map = bpf_map_create(BPF_MAP_TYPE_HASH, "fv_swap_cgroups", sizeof(uint64_t),
                                    sizeof(uint8_t), APP_TABLE_SIZE, NULL);
    void *table = cgroup_map < 0 ? MAP_FAILED
                                 : mmap(NULL, size, PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_POPULATE, table_map, 0);

    if (table == MAP_FAILED) {
        int error = -errno;

        close(table_map);
        if (cgroup_map >= 0)
            close(cgroup_map);
        return refusal(reason, error, "a BPF map");
    }
    labels->table_map = table_map;
    labels->cgroup_map = cgroup_map;
    labels->table_bytes = size;
    labels->table = table;
    return 0;
}

/* Returns the program's descriptor, or a negative errno. */
static int load_program(const struct labels *labels, dev_t device, struct reason *reason)
{
    struct program program = {.btf = btf__parse_raw("/sys/kernel/btf/vmlinux")};

    if (!program.btf)
        return reason_set(reason, -ENOTSUP, "cannot read the kernel's BTF: %s", strerror(errno));
    assemble(&program, labels, device);

    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP,
                .attach_btf_id = btf__find_by_name_kind(program.btf, "btf_trace_block_rq_issue",
                                                        BTF_KIND_TYPEDEF));
    btf__free(program.btf);
    if (program.missing)
        return reason_set(reason, -ENOTSUP,
                          "this kernel's block layer has no '%s'; Linux 6.1 or later has",
                          program.missing);

    int fd = bpf_prog_load(BPF_PROG_TYPE_TRACING, "fv_swap_label", PROGRAM_LICENCE, program.code,
                           program.count, &options);
    return fd < 0 ? refusal(reason, fd, "the BPF program") : fd;
}

int labels_attach(struct labels *labels, dev_t device, uint64_t pages, struct reason *reason)
{
    int error = labels->table ? 0 : create_maps(labels, pages, reason);
    int program = error ? error : load_program(labels, device, reason);

    if (program < 0)
        return program;
    labels->link = bpf_raw_tracepoint_open(NULL, program);
    labels->is_attached = labels->link >= 0;
    close(program);
    return labels->is_attached ? 0 : refusal(reason, labels->link, "the tracepoint");
}

void labels_detach(struct labels *labels)
{
    if (!labels->is_attached)
        return;
    /* A run of the program that is still under way then stores no label either. */
    labels_assign(labels, (uint64_t[APP_TABLE_SIZE]){0}, &(struct reason){0});
    close(labels->link);
    labels->is_attached = false;
    for (size_t i = 0; i < labels->table_bytes; i++)
        atomic_store_explicit(&labels->table[i], 0, memory_order_relaxed);
}

void labels_close(struct labels *labels)
{
    if (!labels->table)
        return;
    labels_detach(labels);
    munmap((void *)labels->table, labels->table_bytes);
    close(labels->table_map);
    close(labels->cgroup_map);
    labels->table = NULL;
}

int labels_assign(struct labels *labels, const uint64_t ids[APP_TABLE_SIZE], struct reason *reason)
{
    for (size_t i = 0; i < APP_TABLE_SIZE; i++) {
        if (labels->cgroup_ids[i] && labels->cgroup_ids[i] != ids[i])
            bpf_map_delete_elem(labels->cgroup_map, &labels->cgroup_ids[i]);
    }
    memcpy(labels->cgroup_ids, ids, sizeof(labels->cgroup_ids));
    for (size_t i = 0; i < APP_TABLE_SIZE; i++) {
        int error =
            ids[i] ? bpf_map_update_elem(labels->cgroup_map, &ids[i], &(uint8_t){i + 1}, BPF_ANY)
                   : 0;

        if (error)
            return refusal(reason, error, "a cgroup's label");
    }
    return 0;
}
