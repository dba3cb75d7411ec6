#include "arguments.h"

#include <string.h>

PyObject *refusal_type;

void *refuse(const sc_error *error)
{
    /* A long name may have been cut in the middle of a character. */
    PyObject *arguments = Py_BuildValue(
        "NiN", PyUnicode_DecodeUTF8(error->message, (Py_ssize_t)strlen(error->message), "replace"),
        error->status,
        PyUnicode_DecodeUTF8(error->field, (Py_ssize_t)strlen(error->field), "replace"));
    if (arguments)
        PyErr_SetObject(refusal_type, arguments);
    Py_XDECREF(arguments);
    return NULL;
}

/* Operands */

static int64_t integer_at(PyObject *tuple, Py_ssize_t position)
{
    PyObject *item = PyTuple_GetItem(tuple, position);
    return item ? PyLong_AsLongLong(item) : -1;
}

bool operand_read(operand *read, PyObject *tuple)
{
    *read = (operand){0};
    if (tuple == Py_None)
        return true;
    PyObject *shape, *strides;
    unsigned long long address;
    int dtype, unit;
    if (!PyArg_ParseTuple(tuple, "OKiOOi", &read->owner, &address, &dtype, &shape, &strides, &unit))
        return false;
    read->data = (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */

    /* Phase one refuses a rank that is too high. */
    sc_layout *layout = &read->layout;
    *layout = (sc_layout){.dtype = (sc_dtype)dtype, .rank = (int)PyTuple_Size(shape)};
    for (int axis = 0; axis < layout->rank && axis < SC_MAX_RANK; axis++) {
        layout->shape[axis] = integer_at(shape, axis);
        /* A stride that is never taken may have any value, a negative one too. */
        layout->strides[axis] = llabs(integer_at(strides, axis) / unit);
    }
    return !PyErr_Occurred();
}

size_t operand_reach(const operand *given)
{
    const sc_layout *layout = &given->layout;
    size_t last = 0;
    for (int axis = 0; axis < layout->rank && axis < SC_MAX_RANK; axis++) {
        if (layout->shape[axis] == 0)
            return 0;
        last += (size_t)(layout->shape[axis] - 1) * (size_t)layout->strides[axis];
    }
    return given->owner ? (last + 1) * sc_dtype_size(layout->dtype) : 0;
}

bool operands_overlap(const operand *a, const operand *b)
{
    uintptr_t distance = (uintptr_t)a->data - (uintptr_t)b->data;
    size_t a_reach = operand_reach(a), b_reach = operand_reach(b);
    return a_reach > 0 && b_reach > 0 && (distance < b_reach || -distance < a_reach);
}

bool operands_coincide(const operand *a, const operand *b)
{
    return a->data == b->data && memcmp(&a->layout, &b->layout, sizeof a->layout) == 0;
}

/* Attributes */

static bool read_integers(sc_value *value, PyObject *sequence)
{
    PyObject *tuple = PySequence_Tuple(sequence);
    if (!tuple)
        return false;
    Py_ssize_t count = PyTuple_Size(tuple);
    int64_t *items = PyMem_Calloc((size_t)count, sizeof *items);
    *value = (sc_value){SC_VALUE_INTS, {.ints = {items, (size_t)count}}};
    for (Py_ssize_t i = 0; items && i < count && !PyErr_Occurred(); i++)
        items[i] = integer_at(tuple, i);
    Py_DECREF(tuple);
    return items && !PyErr_Occurred();
}

static bool read_value(sc_value *value, PyObject *given)
{
    if (PyBool_Check(given))
        *value = (sc_value)SC_BOOLEAN(given == Py_True);
    else if (PyLong_Check(given))
        *value = (sc_value)SC_INT(PyLong_AsLongLong(given));
    else if (PyFloat_Check(given))
        *value = (sc_value)SC_FLOAT(PyFloat_AsDouble(given));
    else if (PyUnicode_Check(given))
        *value = (sc_value)SC_STRING(PyUnicode_AsUTF8AndSize(given, NULL));
    else
        return read_integers(value, given);
    return !PyErr_Occurred();
}

static bool refuse_attribute(const char *name, const char *rule)
{
    sc_error error;
    sc_error_set(&error, SC_ERR_INVALID, name, "%.60s %s", name, rule);
    PyErr_Clear();
    return refuse(&error);
}

bool attributes_read(attributes *read, PyObject *dict)
{
    PyObject *key, *given;
    read->count = 0;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &given);) {
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (!name)
            return false;
        if (read->count == SC_MAX_ATTRS)
            return refuse_attribute(name, "is one attribute more than any operator has");
        sc_arg *item = &read->items[read->count++];
        *item = (sc_arg){.name = name};
        if (!read_value(&item->value, given))
            return refuse_attribute(
                name, "must be a bool, a string, a number of 64 bits or a list of integers");
    }
    return true;
}

void attributes_release(attributes *read)
{
    for (sc_arg *item = read->items; item < read->items + read->count; item++)
        if (item->value.kind == SC_VALUE_INTS)
            PyMem_Free((void *)item->value.as.ints.items);
}
