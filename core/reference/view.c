#include "view.h"

#include <string.h>

const char *const ref_bounds_names[] = {"strict", "wrap", "skip", "clip", NULL};
const char ref_out_of_memory[] = "the result does not fit in memory";

int ref_find(const char *const *names, const char *name)
{
    for (int i = 0; name && names[i]; i++) {
        if (strcmp(names[i], name) == 0)
            return i;
    }
    return -1;
}

int64_t ref_count(int rank, const int64_t *shape)
{
    int64_t count = 1;
    for (int d = 0; d < rank; d++) {
        if (shape[d] < 0)
            return -1;
        if (shape[d] == 0)
            count = 0;
    }
    for (int d = 0; d < rank; d++) {
        if (__builtin_mul_overflow(count, shape[d], &count) || count > INT64_MAX / 64)
            return -1;
    }
    return count;
}

bool ref_well_formed(const ref_tensor *tensor)
{
    return tensor->rank >= 0 && tensor->rank <= MAX_RANK &&
           ref_count(tensor->rank, tensor->shape) >= 0;
}

const char *ref_element(const ref_tensor *tensor, const ref_dtype *dtype, int64_t position)
{
    int64_t offset = 0;
    for (int d = tensor->rank - 1; d >= 0; d--) {
        offset += position % tensor->shape[d] * tensor->strides[d];
        position /= tensor->shape[d];
    }
    return (const char *)tensor->data + (size_t)offset * dtype->size;
}

bool ref_holds_integers(const ref_tensor *tensor)
{
    const ref_dtype *dtype = ref_dtype_find(tensor->dtype);
    return dtype && (dtype->kind == REF_SIGNED || dtype->kind == REF_UNSIGNED);
}

int64_t ref_coordinate(const ref_tensor *index, int64_t position, int64_t size, int bounds)
{
    const ref_dtype *dtype = ref_dtype_find(index->dtype);
    int64_t value = ref_load(dtype, ref_element(index, dtype, position)).integer;
    if (value < 0 && dtype->kind == REF_UNSIGNED)
        value = INT64_MAX;
    if (value < 0 && bounds == WRAP)
        value += size;
    if (bounds == CLIP)
        value = value < 0 ? 0 : value >= size ? size - 1 : value;
    return value >= 0 && value < size ? value : -1;
}
