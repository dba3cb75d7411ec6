/* The one table that describes the element types. */
#ifndef BASE_DTYPE_H
#define BASE_DTYPE_H

#include <scatter/scatter.h>

typedef enum sc_dtype_kind {
    SC_KIND_BOOL,
    SC_KIND_UNSIGNED,
    SC_KIND_SIGNED,
    SC_KIND_FLOAT,
    SC_KIND_COMPLEX,
} sc_dtype_kind;

typedef struct sc_dtype_info {
    const char *name;
    sc_dtype_kind kind;
    uint8_t size;
    sc_dtype part;           /* the type of a complex number's halves; otherwise the type itself */
    uint8_t text_width;      /* the most characters that one element takes in JSON */
    const char *npy;         /* NumPy's code; void ("V2") for a type that NumPy lacks */
    const char *safetensors; /* for a complex type, the code of its part */
    const char *inference;   /* the Open Inference datatype; ours where the protocol has none */
    const char *range;       /* the values that it holds, for messages; NULL if complex */
} sc_dtype_info;

/* Indexed by sc_dtype. Code that needs more than a row tells has a switch with no default. */
extern const sc_dtype_info sc_dtypes[];

/* Every dtype of this build. */
#define SC_KNOWN_DTYPES (SC_DTYPE_BIT(SC_DTYPE_COUNT) - 1)

static inline bool sc_dtype_valid(sc_dtype dtype)
{
    return (unsigned)dtype < SC_DTYPE_COUNT;
}

static inline size_t sc_dtype_alignment(sc_dtype dtype)
{
    return sc_dtypes[sc_dtypes[dtype].part].size;
}

/* Takes any letter case and the usual aliases: "FP32", "F32", "DT_FLOAT", "torch.int64". */
bool sc_dtype_parse(const char *text, sc_dtype *dtype);

typedef struct sc_dtype_list {
    char text[SC_DTYPE_COUNT * 20]; /* a name has 16 characters at most */
} sc_dtype_list;

/* "int32 or int64", for messages. */
sc_dtype_list sc_dtype_list_of(uint32_t dtypes);

#endif
