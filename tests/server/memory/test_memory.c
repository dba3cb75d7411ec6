#include "base/alloc.h"
#include "base/checked.h"
#include "fixture.h"
#include "server/common/clock.h"
#include "server/memory/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

static int create(void **memory)
{
    *memory = st_memory_create(64 * MIB);
    return *memory ? 0 : -1;
}

static int destroy(void **memory)
{
    uint64_t used = st_memory_usage_of(*memory).used;
    st_memory_destroy(*memory);
    return used == 0 ? 0 : -1;
}

static st_buffer buffer_of(st_memory *memory, uint64_t size)
{
    st_buffer buffer = {0};
    wire_fault fault;
    REQUIRE(st_buffer_resize(memory, &buffer, size, &fault));
    return buffer;
}

static void refuses_past_the_limit(void **memory)
{
    st_buffer full = buffer_of(*memory, 64 * MIB);
    const uint64_t sizes[] = {1, MIB, 64 * MIB + 1, INT64_MAX, UINT64_MAX - 63, UINT64_MAX};
    for (size_t i = 0; i < SC_COUNT_OF(sizes); i++) {
        st_buffer more = {0};
        wire_fault fault;
        assert_false(st_buffer_resize(*memory, &more, sizes[i], &fault));
        assert_fault(fault, WIRE_NO_SPACE, "of the 67108864 that --max-memory allows");
        assert_false(st_buffer_zeros(*memory, &more, sizes[i], &fault));
        assert_false(
            st_buffer_resize(*memory, &full, sc_saturating_add(full.size, sizes[i]), &fault));
        assert_int_equal(full.size, 64 * MIB);
    }
    st_buffer_release(*memory, &full);
}

static void only_small_bookkeeping_draws_on_the_reserve(void **memory)
{
    const sc_allocator *allocator = st_memory_allocator(*memory);
    st_buffer full = buffer_of(*memory, 64 * MIB);
    wire_fault fault;
    assert_true(st_memory_has_room(*memory, &fault));
    void *small = sc_allocate(allocator, 1000);
    assert_non_null(small);
    assert_false(st_memory_has_room(*memory, &fault));
    assert_null(sc_allocate(allocator, MIB));
    assert_null(allocator->allocate(allocator->context, SIZE_MAX));
    sc_release(allocator, small);
    st_buffer_release(*memory, &full);
}

static void resizing_keeps_contents_and_alignment(void **memory)
{
    const uint64_t sizes[] = {100, 120, 300 << 10, 3 * MIB + 1, 40 * MIB, 63 * MIB, 5 * MIB, 100};
    st_buffer buffer = buffer_of(*memory, 7);
    memcpy(buffer.data, "scatter", 7);
    for (size_t i = 0; i < SC_COUNT_OF(sizes); i++) {
        wire_fault fault;
        assert_true(st_buffer_resize(*memory, &buffer, sizes[i], &fault));
        assert_memory_equal(buffer.data, "scatter", 7);
        ((char *)buffer.data)[sizes[i] - 1] = 1;
        assert_int_equal((uintptr_t)buffer.data % (sizes[i] >= 2 * MIB ? 2 * MIB : 64), 0);
        assert_in_range(st_memory_usage_of(*memory).used, sizes[i], sizes[i] + getpagesize());
    }
    st_buffer_release(*memory, &buffer);
}

static void zeros_are_never_old_pages_and_are_not_touched(void **memory)
{
    const uint64_t sizes[] = {1000, 8 * MIB};
    for (size_t i = 0; i < SC_COUNT_OF(sizes); i++) {
        st_buffer buffer = buffer_of(*memory, sizes[i]);
        memset(buffer.data, 0xff, buffer.size);
        st_buffer_release(*memory, &buffer);
        wire_fault fault;
        assert_true(st_buffer_zeros(*memory, &buffer, sizes[i], &fault));
        unsigned char resident = 0;
        if (sizes[i] > MIB)
            assert_int_equal(mincore(buffer.data, 1, &resident), 0);
        assert_int_equal(resident & 1, 0);
        assert_null(memchr(buffer.data, 0xff, buffer.size));
        st_buffer_release(*memory, &buffer);
    }
}

static void warm_pages_are_reused_and_given_back(void **memory)
{
    st_buffer buffer = buffer_of(*memory, 8 * MIB);
    *(char *)buffer.data = 'w';
    st_buffer_release(*memory, &buffer);
    assert_int_equal(st_memory_usage_of(*memory).warm, 8 * MIB);
    for (size_t size = 7 * MIB; size <= 8 * MIB; size += MIB) {
        buffer = buffer_of(*memory, size);
        assert_int_equal(*(char *)buffer.data, 'w');
        st_buffer_release(*memory, &buffer);
    }

    buffer = buffer_of(*memory, 60 * MIB);
    assert_int_equal(st_memory_usage_of(*memory).warm, 0);
    st_buffer_release(*memory, &buffer);

    st_buffer many[100];
    for (size_t i = 0; i < SC_COUNT_OF(many); i++)
        many[i] = buffer_of(*memory, i < 10 ? 3 * MIB : MIB / 4);
    for (size_t i = 0; i < SC_COUNT_OF(many); i++) {
        st_buffer_release(*memory, &many[i]);
        assert_in_range(st_memory_usage_of(*memory).warm, 1, 16 * MIB);
    }
    st_memory_tidy(*memory, st_now() + 60 * ST_SECOND);
    assert_int_equal(st_memory_usage_of(*memory).warm, 0);
}

static void a_spare_gives_way_only_if_that_helps(void **memory)
{
    st_evictable spare = {0};
    st_buffer kept = buffer_of(*memory, 30 * MIB);
    st_buffer buffer = buffer_of(*memory, 30 * MIB);
    st_evictable_keep(*memory, &spare, &buffer);
    assert_false(st_buffer_acquire(*memory, &buffer, 10 * MIB, ST_NEED_OPTIONAL, false));
    assert_false(st_buffer_acquire(*memory, &buffer, 40 * MIB, ST_NEED_REQUEST, false));
    assert_int_equal(st_memory_usage_of(*memory).used, 60 * MIB);
    assert_true(st_buffer_acquire(*memory, &buffer, 10 * MIB, ST_NEED_REQUEST, false));
    assert_null(st_evictable_take(*memory, &spare).data);
    st_buffer_release(*memory, &buffer);
    st_buffer_release(*memory, &kept);
}

static void holes_in_the_heap_are_not_lent_out_twice(void **unused)
{
    (void)unused;
    enum { SMALL = 2000, COUNT = 90000 };
    st_memory *memory = st_memory_create(192 * MIB);
    st_buffer *small = calloc(COUNT, sizeof *small);
    REQUIRE(memory && small);
    for (size_t i = 0; i < COUNT; i++) {
        small[i] = buffer_of(memory, SMALL);
        memset(small[i].data, 1, SMALL);
    }
    bool is_glibcs_heap = mallinfo2().uordblks >= COUNT * SMALL; /* not under a sanitizer */
    for (size_t i = 0; i < COUNT; i += 2)
        st_buffer_release(memory, &small[i]);

    /* The count alone has room for it, but no page was freed. */
    st_buffer large = {0};
    wire_fault fault;
    assert_int_equal(st_buffer_zeros(memory, &large, 80 * MIB, &fault), !is_glibcs_heap);
    st_buffer_release(memory, &large);

    /* The holes themselves can be filled, and once they join up they are given back. */
    for (size_t i = 0; i < COUNT; i += 2)
        small[i] = buffer_of(memory, SMALL);
    for (size_t i = 0; i < COUNT; i++)
        st_buffer_release(memory, &small[i]);
    assert_true(st_buffer_zeros(memory, &large, 192 * MIB, &fault));
    st_buffer_release(memory, &large);
    free(small);
    st_memory_destroy(memory);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create, destroy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(refuses_past_the_limit),
        TEST(only_small_bookkeeping_draws_on_the_reserve),
        TEST(resizing_keeps_contents_and_alignment),
        TEST(zeros_are_never_old_pages_and_are_not_touched),
        TEST(warm_pages_are_reused_and_given_back),
        TEST(a_spare_gives_way_only_if_that_helps),
        cmocka_unit_test(holes_in_the_heap_are_not_lent_out_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
