/* Checks a request against what an operator's prototype states. */
#ifndef PLAN_PROTOTYPE_H
#define PLAN_PROTOTYPE_H

#include <scatter/scatter.h>

/* Fills inputs[0 .. op->input_count). */
sc_status sc_bind_inputs(const sc_op *op, const sc_request *request, sc_layout *inputs,
                         sc_error *error);

/* Fills attrs[0 .. op->attr_count), whose strings and lists still belong to the request. */
sc_status sc_bind_attrs(const sc_op *op, const sc_request *request, sc_value *attrs,
                        sc_error *error);

#endif
