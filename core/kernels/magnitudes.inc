/* The largest magnitude among floats. Without their signs, they are in the order of their bits. */

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */

/*
 * Four streams come from memory faster than one. Only the upper bits of a float64 are compared,
 * since few processors have a maximum of 64 bits.
 */
#define DEFINE_LARGEST(name, bits, upper, most, as_number)                                         \
    static inline upper name##_raise(upper top, bits cell)                                         \
    {                                                                                              \
        upper magnitude = (upper)(cell >> 8 * (sizeof(bits) - sizeof(upper)) & (most));            \
        return magnitude > top ? magnitude : top;                                                  \
    }                                                                                              \
                                                                                                   \
    static double largest_##name(const void *memory, size_t count)                                 \
    {                                                                                              \
        const bits *cells = memory;                                                                \
        size_t quarter = count / 4;                                                                \
        upper top = 0;                                                                             \
        for (size_t i = 0; i < quarter; i++)                                                       \
            for (size_t stream = 0; stream < 4; stream++)                                          \
                top = name##_raise(top, cells[stream * quarter + i]);                              \
        for (size_t i = 4 * quarter; i < count; i++)                                               \
            top = name##_raise(top, cells[i]);                                                     \
        double largest = as_number(top);                                                           \
        return isnan(largest) ? INFINITY : largest;                                                \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

static double largest_with_upper_bits(i32 upper)
{
    double number;
    memcpy(&number, &(u64){(u64)upper << 32 | UINT32_MAX}, sizeof number);
    return number;
}

DEFINE_LARGEST(f16, u16, i16, INT16_MAX, sc_float16_widen)
DEFINE_LARGEST(bf16, u16, i16, INT16_MAX, sc_bfloat16_widen)
DEFINE_LARGEST(f32, u32, i32, INT32_MAX, sc_float_from_bits)
DEFINE_LARGEST(f64, u64, i32, INT32_MAX, largest_with_upper_bits)
