#include "scenarios.h"

#include <zlib.h>

#define X_CALL "'self':'x','dim':0,'index':'i','src':5,'reduce':'add'"
#define TABLE_CALL "'self':'table','dim':0,'index':'rows','src':'table','reduce':'add'"
#define INFER_INPUTS                                                                               \
    "'inputs':[{'name':'index','datatype':'INT64','shape':[2],'data':[1,1]},"                      \
    "{'name':'src','datatype':'INT32','shape':[2],'data':[3,4]}]"
#define KEYED_TABLE "{'dtype':'float32','shape':[0,64],'fill':1,'keyed':{'max_rows':4}}"
#define STEP(ids) "'index':" ids ",'lr':1,'grad':{'dtype':'float32','shape':[3,64],'fill':1}"
#define NPY(order)                                                                                 \
    "\x93NUMPY\x01@\x3e@{'descr': '>f4', 'fortran_order': " order ", 'shape': (300, 300)}\n"

enum { LARGE = 300 * 300 * 4 }; /* enough to be mapped rather than taken from the heap */

/* clang-format off */
const scenario scenarios[] = {
    {"upload of numbers", 201, 0, "PUT /v1/tensors/new?ttl=600",
     .body = "{'data':[[1,2],[3,4]],'dtype':'float16','metadata':{'a rather long key':'b'}}"},
    {"upload of base64", 200, 0, "PUT /v1/tensors/x",
     .body = "{'dtype':'float32','shape':[2,2],'data':'AACAPwAAAEAAAEBAAACAQA=='}"},
    {"upload of a fill", 200, 0, "PUT /v1/tensors/table",
     .body = "{'dtype':'int32','shape':[100000],'fill':7}"},
    {"upload in UTF-16", 201, 0, "PUT /v1/tensors/new",
     .body = "\xff\xfe{@'@d@t@y@p@e@'@:@'@b@o@o@l@'@,@'@d@a@t@a@'@:@[@1@]@}@"},
    {"upload of bytes", 200, 0,
     "PUT /v1/tensors/x?dtype=int32&shape=300,300&metadata=%7B%22a%22:%22b%22%7D", .zeros = LARGE},
    {"upload in chunks", 200, CHUNKED, "PUT /v1/tensors/x?dtype=int32&shape=300,300", .zeros = LARGE},
    {"upload of npy", 201, 0, "PUT /v1/tensors/new", NPY("False"), .zeros = LARGE},
    {"upload of Fortran npy", 201, 0, "PUT /v1/tensors/new", NPY("True "), .zeros = LARGE},
    {"upload without a name", 201, KEYED | VARIES, "POST /v1/tensors",
     .body = "{'dtype':'int8','data':[1]}"},
    {"patch", 200, KEYED, "PATCH /v1/tensors/x?offset=4", .zeros = 8},
    {"patch in chunks", 200, CHUNKED, "PATCH /v1/tensors/table?offset=64", .zeros = LARGE},
    {"resize", 200, KEYED, "POST /v1/tensors/table/resize",
     .body = "{'rows':2000,'random':{'normal':[0,1],'seed':1}}"},
    {"rename", 200, KEYED, "POST /v1/tensors/x/rename", .body = "{'to':'new'}"},
    {"delete", 204, KEYED, .line = "DELETE /v1/tensors/x"},

    {"keyed table made", 201, KEYED | VARIES, "PUT /v1/tensors/new", .body = KEYED_TABLE},
    {"step that makes a state, inserts and evicts", 200, KEYED | TABLES, "POST /v1/ops/SparseAdam",
     .body = "{'table':'users'," STEP("[7,3,-1]") "}"},
    {"look-up of missing ids", 200, TABLES, "POST /v1/ops/IndexSelect",
     .body = "{'self':'users','index':{'dtype':'int8','data':[2,9]}}"},
    {"idle rows removed", 200, KEYED | VARIES | TABLES, "POST /v1/ops/RemoveRows",
     .body = "{'table':'users','idle':0}"},
    {"resize with a part", 200, KEYED | VARIES | TABLES, "POST /v1/tensors/table/resize",
     .body = "{'rows':1600}"},
    {"part uploaded", 201, KEYED | TABLES, "PUT /v1/tensors/table:adagrad_rows",
     .body = "{'dtype':'float32','shape':[1500],'fill':1}"},
    {"import", 200, KEYED, "POST /v1/import?prefix=p.",
     "\x68@@@@@@@{'a':{'dtype':'U8','shape':[2],'data_offsets':[0,2]},"
     "'b':{'dtype':'U8','shape':[],'data_offsets':[2,3]}}", .zeros = 3},

    {"download", 200, .line = "GET /v1/tensors/x"},
    {"download of base64", 200, .line = "GET /v1/tensors/table"},
    {"download of values", 200, .line = "GET /v1/tensors/table?format=values"},
    {"download of npy", 200, .line = "GET /v1/tensors/table?format=npy"},
    {"download of a range", 206, 0, "GET /v1/tensors/table?format=raw",
     .header = "Range: bytes=8-99999"},
    {"listing", 200, VARIES, .line = "GET /v1/tensors?limit=3"},

    {"call", 200, 0, "POST /v1/ops/Scatter?format=values",
     .body = "{" X_CALL ",'workspace_size':1000000}"},
    {"call with inline operands", 200, 0, "POST /v1/ops/GatherNd",
     .body = "{'input':{'dtype':'int8','data':[1,2]},'indices':{'dtype':'int32','data':[[1]]}}"},
    {"call with a binary operand", 200, FRAMED, "POST /v1/ops/ScatterNd",
     "{'input':'x','indices':{'dtype':'int64','shape':[45000,1],'bytes_at':0},'inplace':true,"
     "'updates':{'dtype':'int32','shape':[45000],'fill':1},'reduce':'add'}", .zeros = LARGE},
    {"call into a new tensor", 200, 0, "POST /v1/ops/Scatter",
     .body = "{" TABLE_CALL ",'out':'a_name_of_some_length'}"},
    {"call that overlaps its input", 200, KEYED | BRIEF, "POST /v1/ops/Scatter?format=raw",
     .body = "{" TABLE_CALL ",'inplace':true}"},
    {"call with a key", 200, KEYED | BRIEF, "POST /v1/ops/Scatter?format=values",
     .body = "{" X_CALL ",'inplace':true}"},
    {"call with a bad index", 400, 0, "POST /v1/ops/Scatter",
     .body = "{'self':'x','dim':0,'index':{'dtype':'int64','data':[0,9]},'src':1,'inplace':true}"},
    {"batch that reads", 200, VARIES, "POST /v1/batch",
     .body = "{'calls':[{'op':'Scatter'," X_CALL "},{'op':'IndexSelect','self':'table','index':[1]}]}"},
    {"batch that writes", 200, KEYED | VARIES, "POST /v1/batch",
     .body = "{'calls':[{'op':'Scatter'," TABLE_CALL ",'inplace':true},{'rename':'x','to':'new'},"
             "{'op':'Gather','self':'i','dim':0,'index':[0],'out':'made'}]}"},
    {"batch that writes and answers with data", 200, KEYED | VARIES, "POST /v1/batch?format=values",
     .body = "{'calls':[{'op':'Scatter'," X_CALL ",'inplace':true},{'delete':'rows'}]}"},
    {"phase one", 201, KEYED | VARIES, "POST /v1/ops/Gather/workspace-size",
     .body = "{'self':'x','dim':0,'index':{'dtype':'int64','data':[0,3]},'repeatable':true}"},
    {"phase two", 200, KEYED, .line = "POST /v1/executors/$E/execute"},
    {"phase two on a stream", 202, QUEUED, "POST /v1/executors/$E/execute",
     .body = "{'stream':'$S'}"},
    {"executor shown", 200, VARIES, .line = "GET /v1/executors/$E"},
    {"executor dropped", 204, .line = "DELETE /v1/executors/$E"},
    {"stream made", 201, KEYED | VARIES, .line = "POST /v1/streams"},
    {"call on a stream", 202, QUEUED, "POST /v1/ops/Scatter",
     .body = "{" X_CALL ",'out':'new','stream':'$S'}"},
    {"stream synchronized", 200, KEYED | VARIES, .line = "POST /v1/streams/$S/synchronize"},
    {"stream dropped", 204, .line = "DELETE /v1/streams/$S"},

    {"inference", 200, 0, "POST /v2/models/Scatter/infer",
     .body = "{'id':'1'," INFER_INPUTS ",'parameters':{'self':'x','dim':0}}"},
    {"inference in place", 200, KEYED | BRIEF, "POST /v2/models/Scatter/infer",
     .body = "{" INFER_INPUTS ",'outputs':[{'name':'out'}],'parameters':{'self':'x','dim':0,"
             "'reduce':'add','inplace':true,'binary_data_output':true}}"},
    {"inference with compression", 200, DEFLATED, "POST /v2/models/Gather/infer",
     "{'inputs':[],'parameters':{'self':'table','index':'rows','dim':0,'binary_data_output':true}}",
     .header = "Accept-Encoding: deflate"},
    {"model shown", 200, .line = "GET /v2/models/ScatterNd"},

    {"operators shown", 200, .line = "GET /v1/ops"},
    {"daemon shown", 200, VARIES, .line = "GET /v1"},
    {"metrics", 200, VARIES, .line = "GET /metrics"},
    {"snapshot", 200, VARIES, .line = "POST /v1/snapshot"},
    {"export", 200, .line = "GET /v1/export"},
    {"new connection", 200, REDIAL, .line = "GET /healthz"},
};
/* clang-format on */

const size_t scenario_count = sizeof scenarios / sizeof *scenarios;

void stage_set(stage *self, const scenario *for_scenario, raw_conn *c)
{
    EXPECT(c, 201, "PUT /v1/tensors/x {'dtype':'int32','data':[1,2,3,4],'metadata':{'k':'v'}}");
    EXPECT(c, 201, "PUT /v1/tensors/i {'dtype':'int64','data':[3,0,3]}");
    EXPECT(c, 201, "PUT /v1/tensors/table {'dtype':'float32','shape':[1500,64],'fill':1}");
    EXPECT(c, 201, "PUT /v1/tensors/rows {'dtype':'int32','shape':[1000,64],'fill':2}");
    EXPECT(c, 201, "POST /v1/ops/Scatter/workspace-size {" TABLE_CALL ",'inplace':true}");
    self->executor = raw_string(c, "executor");
    EXPECT(c, 201, "POST /v1/streams");
    self->stream = raw_string(c, "stream");
    self->key++;
    if (!(for_scenario->flags & TABLES))
        return;
    EXPECT(c, 201, "PUT /v1/tensors/users " KEYED_TABLE);
    EXPECT(c, 200, "POST /v1/ops/SparseAdagrad {'table':'users'," STEP("[1,2,3]") "}");
    EXPECT(c, 200, "POST /v1/ops/SparseAdagrad {'table':'table'," STEP("[1,2,3]") "}");
}

/* `out` is zeroed, and has room for the ids. Returns the size. */
static size_t expand(const char *text, const stage *on, char *out)
{
    char *at = out;
    for (; text && *text; text++) {
        if (*text == '$')
            at = stpcpy(at, *++text == 'E' ? on->executor.text : on->stream.text);
        else
            *at++ = (char)(*text == '\'' ? '"' : *text == '@' ? '\0' : *text);
    }
    return (size_t)(at - out);
}

static int send_deflated(raw_conn *c, const char *line, const char *body, size_t size)
{
    Bytef deflated[1024];
    uLongf deflated_size = sizeof deflated;
    REQUIRE(compress(deflated, &deflated_size, (const Bytef *)body, size) == Z_OK);
    raw_with(c, "Content-Encoding: deflate");
    return raw_exchange(c, line, deflated, deflated_size);
}

static int send_chunked(raw_conn *c, const char *line, const char *body, size_t size)
{
    short_text opening = short_format("%zx\r\n", size);
    const char *closing = "\r\n0\r\n\r\n";
    raw_with(c, "Transfer-Encoding: chunked");
    if (raw_send_head(c, line, -1) && raw_send(c, opening.text, strlen(opening.text)) &&
        raw_send(c, body, size))
        raw_send(c, closing, strlen(closing));
    return raw_read(c);
}

int scenario_play(const scenario *self, const stage *on, raw_conn *c)
{
    short_text line = {""};
    expand(self->line, on, line.text);
    char *body = calloc(1, sizeof(short_text) + self->zeros);
    REQUIRE(body);
    size_t size = expand(self->body, on, body);

    if (self->flags & REDIAL)
        raw_hang_up(c);
    if (self->flags & KEYED)
        raw_with(c, "Idempotency-Key: %u", on->key);
    if (self->flags & FRAMED)
        raw_with(c, "Inference-Header-Content-Length: %zu", size);
    if (self->header)
        raw_with(c, "%s", self->header);
    size += self->zeros;
    int status = self->flags & DEFLATED  ? send_deflated(c, line.text, body, size)
                 : self->flags & CHUNKED ? send_chunked(c, line.text, body, size)
                                         : raw_exchange(c, line.text, body, size);
    free(body);
    return status;
}
