/* The built-in operators with positional arguments, as aclnn has them. */
#include <scatterd/client.h>

#define COUNT(type, ...) (sizeof(type[]){__VA_ARGS__} / sizeof(type))
#define INPUTS(...)                                                                                \
    .inputs = (scd_input[]){__VA_ARGS__}, .input_count = COUNT(scd_input, __VA_ARGS__)
#define ATTRS(...) .attrs = (scd_attr[]){__VA_ARGS__}, .attr_count = COUNT(scd_attr, __VA_ARGS__)
#define CALL(name, ...) (&(scd_op_call){.size = sizeof(scd_op_call), .op = name, __VA_ARGS__})

/* Each operator's two forms name their parameters alike. */
#define SCATTER                                                                                    \
    CALL("Scatter", INPUTS({"self", self}, {"index", index}, {"src", src}),                        \
         ATTRS({"dim", SC_INT(dim)}, {"reduce", SC_INT(reduce)}), .out = out)
#define SCATTER_ND                                                                                 \
    CALL("ScatterNd", INPUTS({"input", input}, {"indices", indices}, {"updates", updates}),        \
         ATTRS({"reduce", SC_INT(reduce)}), .out = out)
#define GATHER                                                                                     \
    CALL("Gather", INPUTS({"self", self}, {"index", index}), ATTRS({"dim", SC_INT(dim)}),          \
         .out = out)
#define GATHER_ND CALL("GatherNd", INPUTS({"input", input}, {"indices", indices}), .out = out)
#define INDEX_SELECT                                                                               \
    CALL("IndexSelect", INPUTS({"self", self}, {"index", index}), ATTRS({"dim", SC_INT(dim)}),     \
         .out = out)
#define INDEX_REDUCE                                                                               \
    CALL("IndexReduce",                                                                            \
         INPUTS({"self", self}, {"index", index}, {"src", src}, {"src_index", src_index},          \
                {"weights", weights}),                                                             \
         ATTRS({"dim", SC_INT(dim)}, {"reduce", SC_INT(reduce)}), .out = out)
#define SEGMENT_REDUCE                                                                             \
    CALL("SegmentReduce",                                                                          \
         INPUTS({"src", src}, {"offsets", offsets}, {"src_index", src_index},                      \
                {"weights", weights}),                                                             \
         ATTRS({"reduce", SC_INT(reduce)}), .out = out)

scd_status scd_scatter_get_workspace_size(scd_client *client, scd_operand self, int64_t dim,
                                          scd_operand index, scd_operand src, sc_reduce reduce,
                                          scd_operand out, const scd_call_options *options,
                                          uint64_t *workspace_size, scd_executor **executor)
{
    return scd_call_get_workspace_size(client, SCATTER, options, workspace_size, executor);
}

scd_status scd_scatter(scd_client *client, scd_operand self, int64_t dim, scd_operand index,
                       scd_operand src, sc_reduce reduce, scd_operand out,
                       const scd_call_options *options)
{
    return scd_call(client, SCATTER, options);
}

scd_status scd_scatter_nd_get_workspace_size(scd_client *client, scd_operand input,
                                             scd_operand indices, scd_operand updates,
                                             sc_reduce reduce, scd_operand out,
                                             const scd_call_options *options,
                                             uint64_t *workspace_size, scd_executor **executor)
{
    return scd_call_get_workspace_size(client, SCATTER_ND, options, workspace_size, executor);
}

scd_status scd_scatter_nd(scd_client *client, scd_operand input, scd_operand indices,
                          scd_operand updates, sc_reduce reduce, scd_operand out,
                          const scd_call_options *options)
{
    return scd_call(client, SCATTER_ND, options);
}

scd_status scd_gather_get_workspace_size(scd_client *client, scd_operand self, int64_t dim,
                                         scd_operand index, scd_operand out,
                                         const scd_call_options *options, uint64_t *workspace_size,
                                         scd_executor **executor)
{
    return scd_call_get_workspace_size(client, GATHER, options, workspace_size, executor);
}

scd_status scd_gather(scd_client *client, scd_operand self, int64_t dim, scd_operand index,
                      scd_operand out, const scd_call_options *options)
{
    return scd_call(client, GATHER, options);
}

scd_status scd_gather_nd_get_workspace_size(scd_client *client, scd_operand input,
                                            scd_operand indices, scd_operand out,
                                            const scd_call_options *options,
                                            uint64_t *workspace_size, scd_executor **executor)
{
    return scd_call_get_workspace_size(client, GATHER_ND, options, workspace_size, executor);
}

scd_status scd_gather_nd(scd_client *client, scd_operand input, scd_operand indices,
                         scd_operand out, const scd_call_options *options)
{
    return scd_call(client, GATHER_ND, options);
}

scd_status scd_index_select_get_workspace_size(scd_client *client, scd_operand self, int64_t dim,
                                               scd_operand index, scd_operand out,
                                               const scd_call_options *options,
                                               uint64_t *workspace_size, scd_executor **executor)
{
    return scd_call_get_workspace_size(client, INDEX_SELECT, options, workspace_size, executor);
}

scd_status scd_index_select(scd_client *client, scd_operand self, int64_t dim, scd_operand index,
                            scd_operand out, const scd_call_options *options)
{
    return scd_call(client, INDEX_SELECT, options);
}

scd_status scd_index_reduce_get_workspace_size(scd_client *client, scd_operand self, int64_t dim,
                                               scd_operand index, scd_operand src,
                                               scd_operand src_index, scd_operand weights,
                                               sc_reduce reduce, scd_operand out,
                                               const scd_call_options *options,
                                               uint64_t *workspace_size, scd_executor **executor)
{
    return scd_call_get_workspace_size(client, INDEX_REDUCE, options, workspace_size, executor);
}

scd_status scd_index_reduce(scd_client *client, scd_operand self, int64_t dim, scd_operand index,
                            scd_operand src, scd_operand src_index, scd_operand weights,
                            sc_reduce reduce, scd_operand out, const scd_call_options *options)
{
    return scd_call(client, INDEX_REDUCE, options);
}

scd_status scd_segment_reduce_get_workspace_size(scd_client *client, scd_operand src,
                                                 scd_operand offsets, scd_operand src_index,
                                                 scd_operand weights, sc_reduce reduce,
                                                 scd_operand out, const scd_call_options *options,
                                                 uint64_t *workspace_size, scd_executor **executor)
{
    return scd_call_get_workspace_size(client, SEGMENT_REDUCE, options, workspace_size, executor);
}

scd_status scd_segment_reduce(scd_client *client, scd_operand src, scd_operand offsets,
                              scd_operand src_index, scd_operand weights, sc_reduce reduce,
                              scd_operand out, const scd_call_options *options)
{
    return scd_call(client, SEGMENT_REDUCE, options);
}
