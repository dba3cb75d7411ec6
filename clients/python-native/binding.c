/*
 * libscatter for scatterd.local, which is its only caller and vouches for the addresses that it
 * passes. Nothing here knows any one operator.
 */
#include "arguments.h"
#include "memory.h"

#include <unistd.h>

/* Runtimes */

typedef struct owned_runtime {
    sc_runtime *runtime;
    pid_t process;
} owned_runtime;

static void destroy_runtime(PyObject *capsule)
{
    owned_runtime *owned = PyCapsule_GetPointer(capsule, NULL);
    if (owned->process == getpid()) /* A fork's child has none of the threads to join. */
        sc_runtime_destroy(owned->runtime);
    PyMem_Free(owned);
}

static PyObject *new_runtime(PyObject *module, PyObject *arguments)
{
    (void)module;
    sc_runtime_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "I", &options.workers))
        return NULL;
    owned_runtime *owned = PyMem_Malloc(sizeof *owned);
    if (!owned)
        return PyErr_NoMemory();
    owned->process = getpid();
    sc_error error;
    PyObject *capsule = sc_runtime_create(&options, &owned->runtime, &error) == SC_OK
                            ? PyCapsule_New(owned, NULL, destroy_runtime)
                            : refuse(&error);
    if (!capsule) {
        sc_runtime_destroy(owned->runtime);
        PyMem_Free(owned);
    }
    return capsule;
}

/* A converter for PyArg_ParseTuple. */
static int read_runtime(PyObject *capsule, sc_runtime **runtime)
{
    const owned_runtime *owned = PyCapsule_GetPointer(capsule, NULL);
    *runtime = owned ? owned->runtime : NULL;
    return owned != NULL;
}

/* The registry */

static const sc_op *find_op(const sc_runtime *runtime, const char *name)
{
    const sc_op *op = sc_op_find(runtime, name);
    if (op)
        return op;
    sc_error error;
    sc_error_set(&error, SC_ERR_INVALID, NULL, "there is no built-in operator \"%.60s\"", name);
    return refuse(&error);
}

/* Takes `item`'s reference. After any failure `*list` is NULL. */
static void append(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) < 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *dtype_names(uint32_t dtypes)
{
    PyObject *names = PyList_New(0);
    for (sc_dtype dtype = 0; names && dtype < SC_DTYPE_COUNT; dtype++)
        if (dtypes & SC_DTYPE_BIT(dtype))
            append(&names, PyUnicode_FromString(sc_dtype_name(dtype)));
    return names;
}

static PyObject *describe(PyObject *module, PyObject *arguments)
{
    (void)module;
    sc_runtime *runtime;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&s", read_runtime, &runtime, &name))
        return NULL;
    const sc_op *op = find_op(runtime, name);
    if (!op)
        return NULL;
    PyObject *inputs = PyList_New(0);
    for (const sc_port *port = op->inputs; inputs && port < op->inputs + op->input_count; port++)
        append(&inputs, Py_BuildValue("{ss sN sN sN}", "name", port->name, "dtypes",
                                      dtype_names(port->dtypes), "scalar",
                                      PyBool_FromLong(port->flags & SC_PORT_SCALAR_OK), "written",
                                      PyBool_FromLong(port->flags & SC_PORT_WRITTEN)));
    PyObject *attrs = inputs ? PyList_New(0) : NULL;
    for (const sc_attr *attr = op->attrs; attrs && attr < op->attrs + op->attr_count; attr++)
        append(&attrs, Py_BuildValue("{ss}", "name", attr->name));
    return Py_BuildValue("{ss sN sN}", "name", op->name, "inputs", inputs, "attributes", attrs);
}

/* Phase one */

typedef struct call {
    const sc_op *op;
    operand inputs[SC_MAX_INPUTS], output;
    sc_plan *plan;
} call;

static bool overlaps_write_set(const call *made, size_t input, bool inplace)
{
    const operand *own = &made->inputs[input];
    for (size_t i = 0; i < made->op->input_count; i++)
        if (i != input && made->op->inputs[i].flags & SC_PORT_WRITTEN &&
            operands_overlap(own, &made->inputs[i]))
            return true;
    return !(inplace && input == 0) && operands_overlap(own, &made->output);
}

static bool plan_call(call *made, sc_runtime *runtime, const attributes *given, uint32_t scalars,
                      bool inplace)
{
    bool has_output = made->output.owner != NULL;
    sc_request request = {
        .size = sizeof request,
        .args = given->items,
        .arg_count = given->count,
        .output = has_output ? &made->output.layout : NULL,
        .scalars = scalars,
        .inplace = inplace || (has_output && made->op->flags & SC_OP_INPLACE &&
                               operands_coincide(&made->inputs[0], &made->output)),
        .disposable_output = !has_output,
    };
    for (size_t i = 0; i < made->op->input_count; i++) {
        request.inputs[i] = made->inputs[i].owner ? &made->inputs[i].layout : NULL;
        request.overlaps |= (uint32_t)(has_output && overlaps_write_set(made, i, request.inplace))
                            << i;
    }
    sc_error error;
    return sc_plan_create(runtime, made->op, &request, &made->plan, &error) == SC_OK ||
           refuse(&error);
}

/* From the tuple (runtime, operator, inputs, output, scalars, inplace, attributes). */
static bool prepare_call(call *made, PyObject *tuple)
{
    sc_runtime *runtime;
    const char *name;
    PyObject *inputs, *output, *dict;
    unsigned scalars;
    int inplace;
    if (!PyArg_ParseTuple(tuple, "O&sOOIpO!", read_runtime, &runtime, &name, &inputs, &output,
                          &scalars, &inplace, &PyDict_Type, &dict))
        return false;
    made->op = find_op(runtime, name);
    if (!made->op || !operand_read(&made->output, output))
        return false;
    for (size_t i = 0; i < made->op->input_count; i++) {
        PyObject *input = PyList_GetItem(inputs, (Py_ssize_t)i);
        if (!input || !operand_read(&made->inputs[i], input))
            return false;
    }
    attributes given;
    bool planned =
        attributes_read(&given, dict) && plan_call(made, runtime, &given, scalars, inplace);
    attributes_release(&given);
    return planned;
}

static PyObject *shape_of(const sc_layout *layout)
{
    PyObject *shape = PyList_New(0);
    for (int axis = 0; shape && axis < layout->rank; axis++)
        append(&shape, PyLong_FromLongLong(layout->shape[axis]));
    return shape;
}

static PyObject *plan(PyObject *module, PyObject *tuple)
{
    (void)module;
    call made;
    if (!prepare_call(&made, tuple))
        return NULL;
    const sc_plan_info *info = sc_plan_describe(made.plan);
    PyObject *said =
        Py_BuildValue("K {ss sN} {ss sI sK}", (unsigned long long)info->workspace_size, "dtype",
                      sc_dtype_name(info->output.dtype), "shape", shape_of(&info->output), "mode",
                      info->mode, "cores", info->cores, "work", (unsigned long long)info->work);
    sc_plan_destroy(made.plan);
    return said;
}

/* Phase two */

static PyObject *execute(const call *made)
{
    workspace room = workspace_take(sc_plan_describe(made->plan)->workspace_size);
    if (!room.memory)
        return PyErr_NoMemory();
    sc_binding binding = {.size = sizeof binding,
                          .output = made->output.data,
                          .workspace = room.memory,
                          .workspace_size = room.size};
    for (size_t i = 0; i < made->op->input_count; i++)
        binding.inputs[i] = made->inputs[i].data;

    sc_error error;
    PyThreadState *thread = PyEval_SaveThread();
    sc_status status = sc_execute(made->plan, &binding, &error);
    PyEval_RestoreThread(thread);
    workspace_return(room);
    return status == SC_OK ? Py_NewRef(made->output.owner) : refuse(&error);
}

static PyObject *execute_into_new(call *made, PyObject *allocate)
{
    const sc_layout *layout = &sc_plan_describe(made->plan)->output;
    PyObject *tuple = PyObject_CallFunction(allocate, "Ni", shape_of(layout), layout->dtype);
    PyObject *result = NULL;
    if (tuple && operand_read(&made->output, tuple)) {
        prefer_huge_pages(made->output.data, operand_reach(&made->output));
        result = execute(made);
    }
    Py_XDECREF(tuple);
    return result;
}

static PyObject *run(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *tuple, *allocate;
    call made;
    if (!PyArg_UnpackTuple(arguments, "run", 2, 2, &tuple, &allocate) ||
        !prepare_call(&made, tuple))
        return NULL;
    PyObject *result = made.output.owner ? execute(&made) : execute_into_new(&made, allocate);
    sc_plan_destroy(made.plan);
    return result;
}

/* The module */

/* The start of NumPy's PyArrayInterface. The stable ABI of Python 3.10 has no buffer protocol. */
typedef struct array_interface {
    int two, rank;
    char kind;
    int item_size, flags;
    intptr_t *shape, *strides;
    void *data;
} array_interface;

static PyObject *address(PyObject *module, PyObject *capsule)
{
    (void)module;
    const array_interface *array = PyCapsule_GetPointer(capsule, NULL);
    return array ? PyLong_FromVoidPtr(array->data) : NULL;
}

static PyMethodDef functions[] = {
    {"runtime", new_runtime, METH_VARARGS, "runtime(workers): a pool; 0 is one worker a CPU."},
    {"describe", describe, METH_VARARGS, "describe(runtime, operator): its prototype."},
    {"plan", plan, METH_O, "plan(call): the workspace's size, the output and the tiling."},
    {"run", run, METH_VARARGS, "run(call, allocate): the owner of the output."},
    {"address", address, METH_O, "address(array.__array_struct__): that of the first element."},
    {0},
};

PyMODINIT_FUNC PyInit_binding(void);

PyMODINIT_FUNC PyInit_binding(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "scatterd_native.binding",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (!module)
        return NULL;
    refusal_type = PyErr_NewException("scatterd_native.binding.Refusal", NULL, NULL);
    PyObject *dtypes = dtype_names(UINT32_MAX);
    if (PyModule_AddObjectRef(module, "Refusal", refusal_type) < 0 ||
        PyModule_AddObjectRef(module, "DTYPES", dtypes) < 0 ||
        PyModule_AddStringConstant(module, "VERSION", sc_version()) < 0)
        Py_CLEAR(module);
    Py_XDECREF(dtypes);
    return module;
}
