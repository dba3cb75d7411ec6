/* Writes operands and attributes into a request's JSON object. */
#ifndef CLIENT_OPERAND_H
#define CLIENT_OPERAND_H

#include "request.h"

/* Starts a member, and the object too if it is the first. The value follows in request->json. */
wire_text *scd_member(scd_request *request, const char *name);

/* Ends the object, and announces the binary operands that follow it. */
void scd_members_end(scd_request *request);

/* scd_none adds nothing. Host data is attached to the request, not copied. */
void scd_add_operand(scd_request *request, const char *name, const scd_operand *operand);

/* The same for one number, without the object around it. */
void scd_add_number(scd_request *request, const char *name, const scd_operand *number);

/* A value of kind SC_VALUE_NONE adds nothing. */
void scd_add_value(scd_request *request, const char *name, const sc_value *value);

/* For scd_filled and scd_random: adds "dtype", "shape" and "fill" or "random" as members. */
void scd_add_made(scd_request *request, const scd_operand *operand);

/* Checks an scd_host operand, and gives its layout. */
bool scd_host_layout(scd_request *request, const char *name, const scd_operand *operand,
                     sc_layout *layout);

#endif
