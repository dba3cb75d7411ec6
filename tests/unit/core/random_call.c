#include "random_call.h"

#include "base/half.h"
#include "engine/mode.h"

#include <math.h>

static sc_layout shape_of(int rank, int64_t first, int64_t second)
{
    return (sc_layout){.rank = rank, .shape = {first, second}};
}

/* Layouts that still lack dtype and strides. */
typedef struct shapes {
    sc_layout self, index;
    int64_t dim;
    bool tuples;
} shapes;

static sc_layout any_shape(rng *source, int rank)
{
    sc_layout layout = {.rank = rank};
    int64_t largest = rank <= 2 ? 40 : rank <= 4 ? 7 : 3;
    for (int axis = 0; axis < rank; axis++)
        layout.shape[axis] = one_in(source, 40) ? 0 : random_between(source, 1, largest);
    return layout;
}

static shapes any_along(rng *source)
{
    int rank = (int)random_between(source, 0, one_in(source, 3) ? SC_MAX_RANK : 3);
    shapes out = {any_shape(source, rank), any_shape(source, rank),
                  random_between(source, 0, rank - 1), false};
    for (int axis = 0; axis < rank; axis++)
        if (axis != out.dim && (out.index.shape[axis] > out.self.shape[axis] || !one_in(source, 3)))
            out.index.shape[axis] = out.self.shape[axis];
    if (one_in(source, 2))
        out.dim -= sc_max(rank, 1);
    return out;
}

static shapes any_tuples(rng *source)
{
    int rank = (int)random_between(source, 0, one_in(source, 3) ? SC_MAX_RANK : 3);
    int depth = (int)random_between(source, 0, rank);
    int batch = (int)random_between(source, 0, sc_min(2, SC_MAX_RANK - (rank - depth)));
    shapes out = {any_shape(source, rank), any_shape(source, batch), 0, true};
    while (batch > 0 && sc_layout_elements(&out.index) > 60 && depth < rank)
        out.index.shape[0] /= 2;
    out.index.shape[out.index.rank++] = depth;
    return out;
}

/* Columns with other axes on both sides of `dim`, which a shorter index keeps from merging. */
static shapes planes(rng *source, int64_t rows, int64_t columns)
{
    shapes out = {{.rank = 4, .shape = {2, 3, 2, columns}}, .dim = random_between(source, 0, 2)};
    out.self.shape[out.dim] = rows;
    out.index = out.self;
    out.index.shape[out.dim] += random_between(source, 0, 2);
    out.index.shape[3] -= random_between(source, 0, 2);
    return out;
}

static shapes shapes_for(rng *source, family kind)
{
    int64_t few = random_between(source, 2, 9), some = random_between(source, 64, 150);
    int64_t many = random_between(source, 900, 2500), wide = random_between(source, 450, 520);
    static const int64_t short_rows[] = {2, 3, 4, 5, 8, 16};
    int64_t short_row = short_rows[random_between(source, 0, SC_COUNT_OF(short_rows) - 1)];
    switch (kind) {
    case MANY_LANES:
        return (shapes){shape_of(2, some, few), shape_of(2, some, some / 3), 1, false};
    case COLUMNS:
        return (shapes){shape_of(2, few + 8, wide), shape_of(2, few + 4, wide - few), 0, false};
    case ONE_LANE:
        return (shapes){shape_of(1, many * few / 5, 0), shape_of(1, many, 0), 0, false};
    case SPARSE:
        return (shapes){shape_of(2, some, 40), shape_of(2, some, 2), 0, true};
    case ROWS:
        return (shapes){shape_of(2, some, few * few), {.rank = 3, .shape = {2, some, 1}}, 0, true};
    case UNIFORM_ROWS:
        return (shapes){shape_of(2, some, few + 20), shape_of(2, some / 2, few + 20), 0, false};
    case SORTED_ROWS:
        return (shapes){shape_of(2, some / 4, random_between(source, 1, 1 << few)),
                        shape_of(2, (many >> few / 2) + some, 1), 0, true};
    case HISTOGRAM:
        return (shapes){shape_of(1, few + some / 16, 0), shape_of(1, many, 0), 0, false};
    case SMALL_TABLE:
        return (shapes){shape_of(1, some, 0), shape_of(1, many + 500, 0), 0, false};
    case LONG_LANES:
        return (shapes){shape_of(2, 4 * few, some / 4), shape_of(2, 4 * few, 2 * some), 1, false};
    case LONG_CHUNKS:
        return (shapes){shape_of(1, 8000 + many, 0), shape_of(1, 16000 + many, 0), 0, false};
    case SHORT_ROWS:
        return (shapes){shape_of(2, 4 * some, short_row), shape_of(2, many / 2, 1), 0, true};
    case SHORT_LANES:
        return (shapes){shape_of(2, wide, few), shape_of(2, wide, random_between(source, 1, 7)), 1,
                        false};
    case FEW_COLUMNS:
        return (shapes){shape_of(2, some, few), shape_of(2, wide, few), 0, false};
    case FEW_ROWS:
        return (shapes){shape_of(2, few, short_row), shape_of(2, many / 2, 1), 0, true};
    case LONG_ROWS:
        return (shapes){shape_of(2, 3, SC_BUFFER / 4 + some), shape_of(2, few, 1), 0, true};
    case PLANES:
        return planes(source, few, some);
    case ANY_ALONG:
        return any_along(source);
    default:
        return any_tuples(source);
    }
}

void scramble_strides(rng *source, sc_layout *layout, bool may_broadcast)
{
    int order[SC_MAX_RANK] = {0};
    for (int i = 0; i < layout->rank; i++) {
        int j = one_in(source, 2) ? i : (int)random_between(source, 0, i);
        order[i] = order[j];
        order[j] = i;
    }
    int64_t stride = one_in(source, 4) ? 2 : 1;
    for (int i = layout->rank - 1; i >= 0; i--) {
        layout->strides[order[i]] = may_broadcast && one_in(source, 4) ? 0 : stride;
        stride = stride * sc_max(layout->shape[order[i]], 1) + one_in(source, 4);
    }
}

static operand place(rng *source, random_call *call, const sc_layout *shape, sc_dtype dtype,
                     bool is_view, bool may_broadcast)
{
    operand placed = {dense_layout(dtype, shape->rank, shape->shape), 0};
    if (is_view)
        scramble_strides(source, &placed.layout, may_broadcast);
    size_t alignment = sc_dtype_alignment(dtype);
    placed.start = (call->size / alignment + random_between(source, 1, 5)) * alignment;
    call->size = placed.start + sc_layout_reach(&placed.layout);
    return placed;
}

static sc_layout values_shape(rng *source, const random_call *call)
{
    const sc_layout *self = &call->self.layout;
    sc_layout shape = call->index.layout;
    if (call->scalar) {
        shape.rank = 0;
    } else if (call->tuples) {
        for (int64_t axis = shape.shape[--shape.rank]; axis < self->rank; axis++)
            shape.shape[shape.rank++] = self->shape[axis];
    } else if (!call->gathers && shape.rank > 0 && one_in(source, 4)) {
        shape.shape[random_between(source, 0, shape.rank - 1)] += 1;
    }
    return shape;
}

/* Moves an input onto the output's bytes. */
static void overlay(rng *source, random_call *call, operand *input, int number)
{
    size_t shift = random_between(source, 0, 3) * sc_dtype_size(input->layout.dtype);
    input->start = call->out.start + shift;
    size_t end = input->start + sc_layout_reach(&input->layout);
    call->size = end > call->size ? end : call->size;
    call->overlaps |= 1U << number;
}

sc_dtype any_index_dtype(rng *source)
{
    static const sc_dtype others[] = {SC_INT8, SC_INT16, SC_UINT8, SC_UINT16, SC_UINT32, SC_UINT64};
    if (one_in(source, 4))
        return others[random_between(source, 0, SC_COUNT_OF(others) - 1)];
    return one_in(source, 2) ? SC_INT32 : SC_INT64;
}

static void place_operands(rng *source, random_call *call, const shapes *chosen, sc_dtype dtype,
                           int64_t view_odds)
{
    sc_dtype index_dtype = any_index_dtype(source);
    call->index = place(source, call, &chosen->index, index_dtype, one_in(source, view_odds), true);
    call->self =
        place(source, call, &chosen->self, dtype, one_in(source, view_odds), !call->inplace);
    sc_layout values = values_shape(source, call);
    if (!call->gathers)
        call->values = place(source, call, &values, dtype, one_in(source, view_odds), true);
    call->out = call->inplace ? call->self
                              : place(source, call, call->gathers ? &values : &chosen->self, dtype,
                                      one_in(source, view_odds), false);
    if (!call->gathers && one_in(source, 8))
        overlay(source, call, &call->values, 2);
    if (!call->inplace && one_in(source, 8))
        overlay(source, call, &call->self, 0);
}

static double random_real(rng *source, bool wild)
{
    static const double special[] = {0.0,      -0.0,  INFINITY, -INFINITY, NAN,
                                     0x1p-140, 65504, 0x1p-20,  0x1p-1060, -1};
    if (wild && one_in(source, 6))
        return special[random_between(source, 0, SC_COUNT_OF(special) - 1)];
    /* Near one, so that products stay finite, and with a full mantissa, so that order shows. */
    double magnitude = 0.5 + (double)(random_bits(source) >> 11) * 0x1.4p-53;
    return one_in(source, 2) ? magnitude : -magnitude;
}

uint64_t random_part(rng *source, sc_dtype dtype, bool wild)
{
    uint64_t bits = random_bits(source);
    double real = random_real(source, wild);
    if (wild && one_in(source, 4))
        return dtype == SC_FLOAT16 && one_in(source, 4) ? 0x7c01 : bits; /* a signalling NaN */
    switch (dtype) {
    case SC_BOOL:
        return one_in(source, 2) ? 0 : bits % 3;
    case SC_FLOAT16:
        return sc_float16_narrow((float)real);
    case SC_BFLOAT16:
        return sc_bfloat16_narrow((float)real);
    case SC_FLOAT32:
        return sc_float_bits((float)real);
    case SC_FLOAT64:
        memcpy(&bits, &real, sizeof bits);
        return bits;
    default:
        return bits | 1; /* Products of odd numbers never wrap to zero. */
    }
}

void refill_call(rng *source, random_call *call)
{
    sc_dtype part = sc_dtypes[call->self.layout.dtype].part;
    size_t size = sc_dtype_size(part);
    size_t index_end = call->index.start + sc_layout_reach(&call->index.layout);
    bool wild = one_in(source, 3);
    for (size_t at = (index_end / size + 1) * size; at + size <= call->size; at += size) {
        uint64_t bits = random_part(source, part, wild);
        memcpy(call->memory + at, &bits, size);
    }
}

static void set_index(random_call *call, int64_t position, int64_t value)
{
    size_t size = sc_dtype_size(call->index.layout.dtype);
    size_t at = call->index.start + offset_of(&call->index.layout, position) * size;
    memcpy(call->memory + at, &value, size);
}

static int64_t size_indexed_at(const random_call *call, int64_t position)
{
    const sc_layout *self = &call->self.layout, *index = &call->index.layout;
    if (call->tuples)
        return self->shape[position % index->shape[index->rank - 1]];
    return self->rank == 0 ? 1 : self->shape[(call->dim + self->rank) % self->rank];
}

static int64_t outside(rng *source, int64_t size)
{
    int64_t values[] = {size,      -size - 1,       INT32_MAX, INT32_MIN, INT64_MIN + size,
                        -size - 2, INT64_C(1) << 32};
    return values[random_between(source, 0, SC_COUNT_OF(values) - 1)];
}

typedef enum spread { EVEN, SKEWED, ASCENDING, SQUARES, SAWTOOTH, CONSTANT } spread;

static int64_t random_index(rng *source, const random_call *call, spread how, int64_t position)
{
    int64_t size = size_indexed_at(call, position);
    int64_t value = random_between(source, 0, size - 1);
    int64_t count = sc_layout_elements(&call->index.layout);
    if (how == SKEWED)
        value >>= random_between(source, 0, 12);
    else if (how == ASCENDING)
        value = position * size / count;
    else if (how == SQUARES) /* It ascends in runs of many lengths, and at last in leaps. */
        value = position * position / count * size / count;
    else if (how == SAWTOOTH) /* It descends only between the check pass's blocks. */
        value = position % SC_BLOCK * size / SC_BLOCK;
    else if (how == CONSTANT)
        value = size / 2;

    const sc_dtype_info *dtype = &sc_dtypes[call->index.layout.dtype];
    bool is_signed = dtype->kind == SC_KIND_SIGNED;
    int64_t held = dtype->size < 4 ? INT64_C(1) << (8 * dtype->size - is_signed) : INT64_MAX;
    bool is_lenient = call->bounds == SC_BOUNDS_SKIP || call->bounds == SC_BOUNDS_CLIP;
    if (is_lenient && one_in(source, 9))
        return one_in(source, 2) ? -1 : outside(source, size);
    bool wraps = call->bounds == SC_BOUNDS_WRAP && is_signed && one_in(source, 3);
    return (wraps ? value - size : value) % held;
}

static void fill_index(rng *source, random_call *call, family kind)
{
    int64_t repeats = kind == UNIFORM_ROWS ? call->index.layout.shape[1] : 1;
    int64_t count = sc_layout_elements(&call->index.layout), value = 0;
    spread how = one_in(source, 2) ? EVEN : (spread)random_between(source, SKEWED, CONSTANT);
    if (kind == SORTED_ROWS)
        how = (spread)random_between(source, ASCENDING, SQUARES);
    for (int64_t position = 0; position < count; position++) {
        if (position % repeats == 0)
            value = random_index(source, call, how, position);
        set_index(call, position, value);
    }
    int64_t odd_one = one_in(source, 2) ? count - 1 : random_between(source, 0, count - 1);
    if (count > 0 && one_in(source, 12))
        set_index(call, odd_one, outside(source, size_indexed_at(call, odd_one)));
    else if (count > 0 && one_in(source, 6))
        set_index(call, odd_one, 0);
}

random_call make_call(rng *source, family kind, sc_dtype dtype, sc_reduce reduce, bool gathers)
{
    static const char *const ops[2][2] = {{"Scatter", "ScatterNd"}, {"Gather", "GatherNd"}};
    shapes chosen = shapes_for(source, kind);
    random_call call = {.op = ops[gathers][chosen.tuples],
                        .gathers = gathers,
                        .tuples = chosen.tuples,
                        .dim = chosen.dim,
                        .reduce = reduce};
    call.scalar = !gathers && one_in(source, 8);
    call.inplace = !gathers && one_in(source, 2);
    call.disposable = !call.inplace && one_in(source, 2);
    call.include_self = !one_in(source, 3);
    call.bounds = (sc_bounds)random_between(source, SC_BOUNDS_STRICT, SC_BOUNDS_CLIP);

    place_operands(source, &call, &chosen, dtype, kind >= ANY_ALONG ? 2 : 5);
    call.memory = memset(allocate(call.size), 0x5a, call.size);
    refill_call(source, &call);
    fill_index(source, &call, kind);
    return call;
}

ref_tensor as_reference(const sc_layout *layout, const void *data)
{
    ref_tensor tensor = {.dtype = sc_dtype_name(layout->dtype), .rank = layout->rank, .data = data};
    memcpy(tensor.shape, layout->shape, sizeof tensor.shape);
    memcpy(tensor.strides, layout->strides, sizeof tensor.strides);
    return tensor;
}

bool is_nan(sc_dtype part, const unsigned char *cell)
{
    union {
        uint16_t half;
        float single;
        double wide;
    } value;
    memcpy(&value, cell, sc_dtype_size(part));
    return (part == SC_FLOAT16 && isnan(sc_float16_widen(value.half))) ||
           (part == SC_BFLOAT16 && isnan(sc_bfloat16_widen(value.half))) ||
           (part == SC_FLOAT32 && isnan(value.single)) || (part == SC_FLOAT64 && isnan(value.wide));
}

bool is_defined(sc_dtype dtype, sc_reduce reduce)
{
    bool orders = reduce == SC_REDUCE_MAX || reduce == SC_REDUCE_MIN;
    if (SC_DTYPE_BIT(dtype) & SC_FLOAT8_DTYPES)
        return reduce == SC_REDUCE_NONE;
    return dtype == SC_BOOL ? reduce != SC_REDUCE_MEAN
                            : !orders || sc_dtypes[dtype].kind != SC_KIND_COMPLEX;
}
