/* Reads a call's arguments from the Python objects that scatterd.local has prepared. */
#ifndef PYTHON_ARGUMENTS_H
#define PYTHON_ARGUMENTS_H

#include <Python.h>

#include <scatter/scatter.h>

/* The functions here need the GIL. Those that return false have set a Python exception. */

typedef struct operand {
    PyObject *owner; /* borrowed; NULL if the operand was left out */
    char *data;
    sc_layout layout;
} operand;

/*
 * From None, or the tuple (owner, address, dtype, shape, strides, unit). Dividing the strides by
 * `unit` makes them count elements.
 */
bool operand_read(operand *read, PyObject *tuple);

/* Bytes from the first element to just past the farthest. */
size_t operand_reach(const operand *given);

bool operands_overlap(const operand *a, const operand *b);

/* Whether each element of one is the same element of the other. */
bool operands_coincide(const operand *a, const operand *b);

typedef struct attributes {
    sc_arg items[SC_MAX_ATTRS];
    size_t count;
} attributes;

/* From a dict, whose strings are borrowed. Release them after a failure too. */
bool attributes_read(attributes *read, PyObject *dict);

void attributes_release(attributes *read);

/* Raises Refusal(message, status, field). */
void *refuse(const sc_error *error);

extern PyObject *refusal_type;

#endif
