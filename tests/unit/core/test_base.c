#include "support.h"

#include "base/cgroup.h"
#include "base/half.h"
#include "base/names.h"

#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <sys/stat.h>

static void dtypes_are_known_by_their_usual_names(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        sc_dtype dtype;
    } names[] = {{"FLOAT", SC_FLOAT32},
                 {"FP32", SC_FLOAT32},
                 {"DT_FLOAT", SC_FLOAT32},
                 {"ACL_FLOAT", SC_FLOAT32},
                 {"DOUBLE", SC_FLOAT64},
                 {"half", SC_FLOAT16},
                 {"ACL_BF16", SC_BFLOAT16},
                 {"torch.int64", SC_INT64},
                 {"I8", SC_INT8},
                 {"U8", SC_UINT8},
                 {"U16", SC_UINT16},
                 {"f32", SC_FLOAT32},
                 {"F64", SC_FLOAT64},
                 {"i64", SC_INT64},
                 {"F8_E4M3", SC_FLOAT8_E4M3FN},
                 {"torch.float8_e5m2", SC_FLOAT8_E5M2},
                 {"Bool", SC_BOOL},
                 {"np.complex128", SC_COMPLEX128}};
    sc_dtype dtype;
    for (size_t i = 0; i < SC_COUNT_OF(names); i++) {
        assert_true(sc_dtype_parse(names[i].text, &dtype));
        assert_int_equal(dtype, names[i].dtype);
    }
    assert_false(sc_dtype_parse("int", &dtype));
    assert_false(sc_dtype_parse("i8", &dtype));
    assert_false(sc_dtype_parse("u8", &dtype));
    assert_false(sc_dtype_parse("float8_e4m3fnuz", &dtype));
    assert_false(sc_dtype_parse("", &dtype));
    assert_null(sc_dtype_name(SC_DTYPE_COUNT));
    assert_string_equal(sc_dtype_list_of(SC_INDEX_DTYPES).text, "int32 or int64");
    assert_non_null(strstr(sc_dtype_list_of(SC_ALL_DTYPES).text, "complex64 or complex128"));
    assert_non_null(strstr(sc_dtype_list_of(UINT32_MAX).text, "float8_e4m3fn or float8_e5m2"));
    assert_int_equal(SC_ALL_DTYPES, 0xfff); /* plug-ins are built with these values */
    assert_int_equal(SC_INDEX_DTYPES, 0x30);
    assert_int_equal(SC_ALL_DTYPES | SC_INTEGER_DTYPES | SC_FLOAT8_DTYPES, SC_KNOWN_DTYPES);
}

/* Each finite number reads back as itself, and each midpoint goes to the even neighbour. */
static void check_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(float), uint16_t infinity)
{
    for (uint16_t bits = 0; bits < infinity; bits++) {
        float value = widen(bits);
        float gap = bits + 1 < infinity ? widen(bits + 1) - value : value - widen(bits - 1);
        float midpoint = value + gap / 2;
        assert_true(gap > 0);
        assert_int_equal(narrow(value), bits);
        assert_int_equal(narrow(-value), bits | 0x8000);
        assert_int_equal(narrow(midpoint), bits + bits % 2);
        assert_int_equal(narrow(nextafterf(midpoint, 0)), bits);
        assert_int_equal(narrow(nextafterf(midpoint, INFINITY)), bits + 1);
    }
    assert_true(isinf(widen(infinity)));
    assert_int_equal(narrow(INFINITY), infinity);
    assert_true(isnan(widen(narrow(sc_float_from_bits(0x7f800001)))));
}

static void halves_round_to_nearest_even(void **state)
{
    (void)state;
    assert_true(sc_float16_widen(0x3c00) == 1 && sc_float16_widen(1) == 0x1p-24F);
    assert_true(sc_float16_widen(0x7bff) == 65504 && sc_bfloat16_widen(0x3f80) == 1);
    check_rounding(sc_float16_widen, sc_float16_narrow, 0x7c00);
    check_rounding(sc_bfloat16_widen, sc_bfloat16_narrow, 0x7f80);
}

static void impossible_layouts_are_refused(void **state)
{
    (void)state;
    static const struct {
        sc_layout layout;
        const char *message;
    } cases[] = {
        {{SC_INT8, 9, {0}, {0}}, "x has rank 9"},
        {{SC_DTYPE_COUNT, 0, {0}, {0}}, "dtype number 17"},
        {{SC_INT8, 2, {2, -1}, {0}}, "[2, -1], but a size cannot be negative"},
        {{SC_INT16, 2, {INT64_C(1) << 31, INT64_C(1) << 31}, {0}}, "size in bytes overflows"},
        {{SC_INT8, 3, {0, INT64_MAX, 2}, {0}}, "size in bytes overflows"},
        {{SC_INT8, 1, {2}, {-1}}, "a stride cannot be negative"},
        {{SC_INT16, 1, {3}, {INT64_C(1) << 62}}, "reach in bytes overflows"},
    };
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++) {
        sc_error error;
        assert_error(sc_layout_check(&cases[i].layout, "x", &error), &error, SC_ERR_INVALID, "x",
                     cases[i].message);
    }
}

static void self_overlap_follows_the_stride_rule(void **state)
{
    (void)state;
    static const struct {
        sc_layout layout;
        bool overlaps;
    } cases[] = {
        {{SC_INT8, 2, {3, 4}, {4, 1}}, false}, {{SC_INT8, 2, {3, 4}, {1, 3}}, false},
        {{SC_INT8, 2, {3, 4}, {7, 2}}, false}, {{SC_INT8, 2, {1, 4}, {0, 1}}, false},
        {{SC_INT8, 2, {0, 4}, {0, 0}}, false}, {{SC_INT8, 2, {3, 4}, {3, 1}}, true},
        {{SC_INT8, 2, {3, 4}, {0, 1}}, true},  {{SC_INT8, 2, {2, 2}, {5, 5}}, true},
        {{SC_INT8, 2, {2, 3}, {3, 2}}, true}, /* Its cells differ, but its axes interleave. */
    };
    for (size_t i = 0; i < SC_COUNT_OF(cases); i++)
        assert_int_equal(sc_layout_overlaps_itself(&cases[i].layout), cases[i].overlaps);
}

static void the_nearest_name_is_suggested(void **state)
{
    (void)state;
    static const char *const known[] = {"self", "dim", "index", "src", "reduce", "include_self"};
    static const char *const meant[][2] = {{"axis", "dim"},
                                           {"reduction", "reduce"},
                                           {"indx", "index"},
                                           {"updates", "src"},
                                           {"includeSelf", "include_self"}};
    for (size_t i = 0; i < SC_COUNT_OF(meant); i++)
        assert_string_equal(sc_nearest_name(meant[i][0], known, SC_COUNT_OF(known)), meant[i][1]);
    assert_null(sc_nearest_name("temperature", known, SC_COUNT_OF(known)));
}

static void write_file(const char *root, const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

static void control_groups_of_both_versions_are_read(void **state)
{
    (void)state;
    char root[] = "/tmp/scatter-cgroup-XXXXXX";
    assert_non_null(mkdtemp(root));
    assert_int_equal(sc_cgroup_cpus(root), INT64_MAX);

    write_file(root, "proc/self/cgroup", "0::/pod/app\n");
    write_file(root, "sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
    write_file(root, "sys/fs/cgroup/pod/app/memory.max", "max\n");
    assert_int_equal(sc_cgroup_cpus(root), INT64_MAX);
    assert_int_equal(sc_cgroup_memory(root), INT64_MAX);
    write_file(root, "sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
    write_file(root, "sys/fs/cgroup/memory.max", "1048576\n");
    assert_int_equal(sc_cgroup_cpus(root), 3);
    assert_int_equal(sc_cgroup_memory(root), 1048576);
    write_file(root, "sys/fs/cgroup/pod/app/memory.high", "2097152\n");
    assert_int_equal(sc_cgroup_memory(root), 1048576);
    write_file(root, "sys/fs/cgroup/memory.high", "524288\n");
    assert_int_equal(sc_cgroup_memory(root), 524288);
    write_file(root, "sys/fs/cgroup/memory.high", "max\n");
    assert_int_equal(sc_cgroup_memory(root), 1048576);

    /* In a container, the group that /proc names is mounted as the root. */
    write_file(root, "proc/self/cgroup", "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n");
    write_file(root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    write_file(root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_file(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n");
    assert_int_equal(sc_cgroup_cpus(root), 1);
    assert_int_equal(sc_cgroup_memory(root), 4096);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dtypes_are_known_by_their_usual_names),
        cmocka_unit_test(halves_round_to_nearest_even),
        cmocka_unit_test(impossible_layouts_are_refused),
        cmocka_unit_test(self_overlap_follows_the_stride_rule),
        cmocka_unit_test(the_nearest_name_is_suggested),
        cmocka_unit_test(control_groups_of_both_versions_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
