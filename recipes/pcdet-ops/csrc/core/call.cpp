#include <Python.h>

#include "core/call.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <stdexcept>

namespace pcdet {
namespace {

struct PythonError {};  // the Python exception is already set

PyObject* checked(PyObject* object) {
  if (!object) throw PythonError();
  return object;
}

class Ref {
 public:
  explicit Ref(PyObject* object) : object_(checked(object)) {}
  Ref(const Ref&) = delete;
  ~Ref() { Py_DECREF(object_); }
  operator PyObject*() const { return object_; }

 private:
  PyObject* object_;
};

// Looked up once: a call then costs no search by name.
struct {
  PyObject *tensor, *float32, *float64, *float16, *bfloat16, *int32, *int64, *uint8;
  PyObject *dtype, *shape;
  PyObject *data_ptr, *get_device, *is_contiguous, *get_num_threads;
  PyObject *current_stream, *raw_alloc, *raw_delete;  // null if torch has no CUDA
} torch;

template <class... Arguments>
PyObject* apply(PyObject* callable, Arguments... arguments) {
  return PyObject_CallFunctionObjArgs(callable, static_cast<PyObject*>(arguments)..., nullptr);
}

std::string text(PyObject* object) {
  const Ref string(PyObject_Str(object));
  const char* characters = PyUnicode_AsUTF8AndSize(string, nullptr);
  if (!characters) throw PythonError();
  return characters;
}

std::string type_name(PyObject* object) {
  return text(Ref(PyObject_GetAttrString(reinterpret_cast<PyObject*>(Py_TYPE(object)), "__name__")));
}

std::string device_name(int ordinal) { return ordinal < 0 ? "the CPU" : "cuda:" + std::to_string(ordinal); }

}  // namespace

Function::Function(const char* name, const char* parameters, void (*body)(Call&), void* entry)
    : name(name), parameters(parameters), body(body), entry(entry) {
  arity = 1 + std::count(parameters, parameters + strlen(parameters), ',');
  all().push_back(this);
}

std::vector<const Function*>& Function::all() {
  static std::vector<const Function*> functions;
  return functions;
}

bool Call::import_torch() try {
  const Ref module(PyImport_ImportModule("torch"));
  auto get = [](PyObject* owner, const char* name) { return checked(PyObject_GetAttrString(owner, name)); };
  torch.tensor = get(module, "Tensor");
  torch.float32 = get(module, "float32");
  torch.float64 = get(module, "float64");
  torch.float16 = get(module, "float16");
  torch.bfloat16 = get(module, "bfloat16");
  torch.int32 = get(module, "int32");
  torch.int64 = get(module, "int64");
  torch.uint8 = get(module, "uint8");
  torch.dtype = checked(PyUnicode_InternFromString("dtype"));
  torch.shape = checked(PyUnicode_InternFromString("shape"));
  torch.data_ptr = get(torch.tensor, "data_ptr");
  torch.get_device = get(torch.tensor, "get_device");
  torch.is_contiguous = get(torch.tensor, "is_contiguous");
  torch.get_num_threads = get(module, "get_num_threads");
  const Ref core(get(module, "_C"));
  if (PyObject_HasAttrString(core, "_cuda_cudaCachingAllocator_raw_alloc")) {
    torch.current_stream = get(core, "_cuda_getCurrentRawStream");
    torch.raw_alloc = get(core, "_cuda_cudaCachingAllocator_raw_alloc");
    torch.raw_delete = get(core, "_cuda_cudaCachingAllocator_raw_delete");
  }
  return true;
} catch (const PythonError&) {
  return false;
}

PyObject* Call::invoke(const Function& function, PyObject* const* arguments, ptrdiff_t count) try {
  if (count != function.arity)
    return PyErr_Format(PyExc_TypeError, "%s(%s) takes %d arguments, not %zd", function.name,
                        function.parameters, function.arity, count);
  Call call(function, arguments);
  function.body(call);
  return call.finish();
} catch (const PythonError&) {
  return nullptr;
} catch (const std::bad_alloc&) {
  return PyErr_NoMemory();
} catch (const std::out_of_range& error) {
  return PyErr_Format(PyExc_IndexError, "%s", error.what());
} catch (const std::invalid_argument& error) {
  return PyErr_Format(PyExc_ValueError, "%s", error.what());
} catch (const std::exception& error) {
  return PyErr_Format(PyExc_RuntimeError, "%s: %s", function.name, error.what());
}

PyObject* Call::finish() {
  for (Copy copy : copies_) own(PyObject_CallMethod(copy.target, "copy_", "(O)", copy.source));
  if (!result_) return PyLong_FromLong(1);
  if (narrow_result_) return PyObject_CallMethod(result_, "type_as", "(O)", arguments_[0]);
  return Py_NewRef(result_);
}

Call::~Call() {
  if (!device_scratch_.empty()) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    // The allocator reuses a block only on the same stream, so kernels still in flight are safe.
    for (PyObject* address : device_scratch_) Py_XDECREF(apply(torch.raw_delete, address));
    PyErr_Restore(type, value, traceback);
  }
  for (void* address : host_scratch_) free(address);
  for (PyObject* object : owned_) Py_DECREF(object);
  Py_XDECREF(stream_handle_);
  if constexpr (kWithCuda) {
    try {
      if (previous_device_ != ordinal && previous_device_ >= 0) cuda::select(previous_device_);
    } catch (const std::runtime_error&) {  // a broken context reports itself on its next use
    }
  }
}

PyObject* Call::own(PyObject* object) {
  owned_.push_back(checked(object));
  return object;
}

int Call::torch_thread_count() { return int(PyLong_AsLong(Ref(apply(torch.get_num_threads)))); }

void* Call::allocate(size_t bytes) {
  if (ordinal < 0) {
    host_scratch_.push_back(malloc(bytes));
    if (!host_scratch_.back()) throw std::bad_alloc();
    return host_scratch_.back();
  }
  device_scratch_.push_back(own(apply(torch.raw_alloc, Ref(PyLong_FromSize_t(bytes)), stream_handle_)));
  return PyLong_AsVoidPtr(device_scratch_.back());
}

void Call::reject(PyObject* exception, const std::string& complaint) const {
  const char* name = function_.parameters;
  for (int i = 0; i < position_; ++i) name = strchr(name, ',') + 2;
  PyErr_Format(exception, "%s: `%s` (argument %d) %s", function_.name,
               std::string(name, strcspn(name, ",")).c_str(), position_ + 1, complaint.c_str());
  throw PythonError();
}

void Call::require(bool condition, const char* complaint) const {
  if (condition) return;
  PyErr_Format(PyExc_ValueError, "%s: %s", function_.name, complaint);
  throw PythonError();
}

int Call::integer() {
  PyObject* argument = arguments_[++position_];
  if (!PyIndex_Check(argument)) reject(PyExc_TypeError, "must be an integer, not " + type_name(argument));
  int overflow;
  long long value = PyLong_AsLongLongAndOverflow(argument, &overflow);
  if (value == -1 && PyErr_Occurred()) throw PythonError();
  if (overflow || value != int(value)) reject(PyExc_ValueError, "does not fit in 32 bits");
  return int(value);
}

Size Call::size() {
  int value = integer();
  if (value < 0 || value > kMaxSize)
    reject(PyExc_ValueError,
           "must be between 0 and " + std::to_string(kMaxSize) + ", not " + std::to_string(value));
  return {value};
}

float Call::real() {
  PyObject* argument = arguments_[++position_];
  double value = PyFloat_AsDouble(argument);
  if (value == -1 && PyErr_Occurred()) {
    PyErr_Clear();
    reject(PyExc_TypeError, "must be one number, not " + type_name(argument));
  }
  return float(value);
}

PyObject* Call::next_tensor() {
  PyObject* argument = arguments_[++position_];
  if (!PyObject_TypeCheck(argument, reinterpret_cast<PyTypeObject*>(torch.tensor)))
    reject(PyExc_TypeError, "must be a tensor, not " + type_name(argument));
  return argument;
}

void Call::check_shape(PyObject* tensor, Shape shape, bool& empty) {
  const Ref found(PyObject_GetAttr(tensor, torch.shape));
  bool fits = PyTuple_Size(found) == Py_ssize_t(shape.size());
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    const Axis& axis = shape.begin()[i];
    int64_t length = PyLong_AsLongLong(PyTuple_GetItem(found, i));
    if (length < 0) throw PythonError();
    if (length > kMaxSize) reject(PyExc_ValueError, "has an axis longer than " + std::to_string(kMaxSize));
    if (axis.size && axis.size->value < 0) axis.size->value = int(length);
    fits = length == (axis.size ? axis.size->value : axis.length);
    empty |= length == 0;
  }
  if (fits) return;
  std::string wanted;
  for (const Axis& axis : shape) {
    int64_t length = axis.size ? axis.size->value : axis.length;
    wanted += (wanted.empty() ? "" : ", ") + (length < 0 ? "*" : std::to_string(length));
  }
  reject(PyExc_ValueError, "must have shape [" + wanted + "], not " + text(Ref(PySequence_List(found))));
}

void Call::use_device(int device) {
  if (placed_) {
    if (device != ordinal)
      reject(PyExc_ValueError, "is on " + device_name(device) + ", but the tensors before it are on " +
                                   device_name(ordinal) + "; move them to one device");
    return;
  }
  placed_ = true;
  if (device < 0) return;
  if (!kWithCuda || !torch.current_stream)
    reject(PyExc_RuntimeError, "is on a GPU, but this build has no CUDA; use a GPU environment, or .cpu()");
  if constexpr (kWithCuda) previous_device_ = cuda::select(device);
  ordinal = device;
  stream_handle_ = checked(apply(torch.current_stream, Ref(PyLong_FromLong(device))));
  stream = PyLong_AsVoidPtr(stream_handle_);
}

void* Call::data(PyObject* tensor, Shape shape, bool on_host) {
  bool empty = false;
  check_shape(tensor, shape, empty);
  if (Ref(apply(torch.is_contiguous, tensor)) != Py_True)
    reject(PyExc_ValueError, "must be contiguous; call .contiguous() on it");
  int device = int(PyLong_AsLong(Ref(apply(torch.get_device, tensor))));
  if (device >= 0 && (on_host || cpu_only_))
    reject(PyExc_ValueError, "must be on the CPU; call .cpu() on it");
  if (!on_host) use_device(device);
  void* address = PyLong_AsVoidPtr(Ref(apply(torch.data_ptr, tensor)));
  if (!address && !empty) reject(PyExc_ValueError, "holds no data; is it a meta or fake tensor?");
  return address;
}

void* Call::typed(Shape shape, PyObject* dtype) {
  PyObject* tensor = next_tensor();
  const Ref found(PyObject_GetAttr(tensor, torch.dtype));
  if (found != dtype) reject(PyExc_TypeError, "must be " + text(dtype) + ", not " + text(found));
  return data(tensor, shape);
}

float* Call::floats(Shape shape) { return static_cast<float*>(typed(shape, torch.float32)); }
int* Call::ints(Shape shape) { return static_cast<int*>(typed(shape, torch.int32)); }
int64_t* Call::longs(Shape shape) { return static_cast<int64_t*>(typed(shape, torch.int64)); }
uint8_t* Call::bytes(Shape shape) { return static_cast<uint8_t*>(typed(shape, torch.uint8)); }

Reals Call::reals(Shape shape) {
  PyObject* tensor = next_tensor();
  const Ref dtype(PyObject_GetAttr(tensor, torch.dtype));
  if (dtype != torch.float32 && dtype != torch.float64)
    reject(PyExc_TypeError, "must be torch.float32 or torch.float64, not " + text(dtype));
  return {data(tensor, shape), dtype == torch.float64};
}

float* Call::widened(Shape shape, bool output) {
  PyObject* tensor = next_tensor();
  const Ref dtype(PyObject_GetAttr(tensor, torch.dtype));
  if (dtype == torch.float32) return static_cast<float*>(data(tensor, shape));
  if (dtype != torch.float16 && dtype != torch.bfloat16)
    reject(PyExc_TypeError, "must be torch.float32, torch.float16 or torch.bfloat16, not " + text(dtype));
  data(tensor, shape);
  PyObject* detached = own(PyObject_CallMethod(tensor, "detach", nullptr));
  PyObject* wide = own(PyObject_CallMethod(detached, "float", nullptr));
  if (output) copies_.push_back({detached, wide});
  return static_cast<float*>(PyLong_AsVoidPtr(Ref(apply(torch.data_ptr, wide))));
}

const float* Call::features(Shape shape) { return widened(shape, false); }
float* Call::features_out(Shape shape) { return widened(shape, true); }

Call::HostIndices Call::host_indices(Shape shape) {
  PyObject* tensor = next_tensor();
  const Ref dtype(PyObject_GetAttr(tensor, torch.dtype));
  if (dtype != torch.int64 && dtype != torch.int32)
    reject(PyExc_TypeError, "must be torch.int64 or torch.int32, not " + text(dtype));
  return {data(tensor, shape, true), dtype == torch.int64};
}

void Call::returns(int64_t value) { result_ = own(PyLong_FromLongLong(value)); }

void Call::returns_none() { result_ = Py_None; }

float* Call::returns_tensor(std::initializer_list<int64_t> shape, bool zeroed) {
  const Ref lengths(PyTuple_New(shape.size()));
  for (size_t i = 0; i < shape.size(); ++i)
    PyTuple_SetItem(lengths, i, checked(PyLong_FromLongLong(shape.begin()[i])));
  const Ref create(PyObject_GetAttrString(arguments_[0], zeroed ? "new_zeros" : "new_empty"));
  result_ = own(PyObject_Call(create, Ref(PyTuple_Pack(1, static_cast<PyObject*>(lengths))),
                              Ref(Py_BuildValue("{sO}", "dtype", torch.float32))));
  narrow_result_ = Ref(PyObject_GetAttr(arguments_[0], torch.dtype)) != torch.float32;
  return static_cast<float*>(PyLong_AsVoidPtr(Ref(apply(torch.data_ptr, result_))));
}

void Call::fill(void* address, int byte, size_t bytes) {
  if constexpr (kWithCuda)
    if (ordinal >= 0) return cuda::fill(*this, address, byte, bytes);
  memset(address, byte, bytes);
}

void Call::download(void* host, const void* source, size_t bytes) {
  Unlocked unlocked;
  if constexpr (kWithCuda)
    if (ordinal >= 0) return cuda::download(*this, host, source, bytes);
  memcpy(host, source, bytes);
}

Call::Unlocked::Unlocked() : state_(PyEval_SaveThread()) {}

Call::Unlocked::~Unlocked() { PyEval_RestoreThread(static_cast<PyThreadState*>(state_)); }

}  // namespace pcdet
