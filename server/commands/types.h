/* What the commands are told. The structs own nothing. */
#ifndef SERVER_COMMANDS_TYPES_H
#define SERVER_COMMANDS_TYPES_H

#include "proto/tensor/operand.h"

#include <scatter/scatter.h>

typedef struct st_state st_state;

/* Each must be set. The comments give the refusal. */
typedef struct st_limits {
    uint64_t memory;     /* bytes; WIRE_NO_SPACE */
    uint64_t tensors;    /* WIRE_NO_SPACE */
    uint64_t executors;  /* WIRE_UNAVAILABLE */
    uint64_t streams;    /* WIRE_UNAVAILABLE */
    uint64_t queued;     /* commands that wait, or run in a pool; WIRE_UNAVAILABLE */
    uint64_t work;       /* sc_plan_info.work of one call; WIRE_TOO_LARGE */
    double idle_seconds; /* after which an executor or a stream expires */
    uint64_t key_bytes;  /* of idempotency keys; WIRE_UNAVAILABLE */
    uint64_t key_ttl_ms;
} st_limits;

/* The values of the headers, or NULL. They are judged in the same instant as the command. */
typedef struct st_condition {
    const char *if_match;
    const char *if_none_match;
} st_condition;

/* What phase one is told. */
typedef struct st_call {
    const sc_op *op;
    wire_operand inputs[SC_MAX_INPUTS]; /* in the prototype's order */
    sc_arg args[SC_MAX_ATTRS];
    size_t arg_count;
    wire_operand out; /* a name or a view; all zero if there is none */
    bool inplace;
    double ttl; /* seconds, for an `out` that is created; 0 for none */
} st_call;

/* What phase two is told. All zero is fine. */
typedef struct st_launch {
    wire_operand workspace; /* a name or a view; all zero if there is none */
    bool has_workspace_size;
    uint64_t workspace_size;
    const char *stream; /* its id, or NULL */
    /* On the tensor that the call writes, or else on its first stored input. Not with a stream. */
    st_condition condition;
    bool read_stored; /* the reply will hold the result's bytes even if it is stored */
    bool may_block;   /* the calling thread has nothing else to do for a few milliseconds */
} st_launch;

enum { ST_MOST_ITEMS = 1024 };

/* An item of a batch: a call, or else a rename of `name`, or without `to` its deletion. */
typedef struct st_batch_item {
    const st_call *call;
    bool read_stored; /* as in st_launch */
    const char *name, *to;
    double ttl; /* that a renamed tensor gets; 0 for none */
    st_condition condition;
} st_batch_item;

#endif
