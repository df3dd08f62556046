// One call from Python. Tensors are read through their Python methods, so nothing here depends on
// torch's C++ interface, and one binary serves every torch.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "core/device.h"
#include "cpu/elementwise.h"

struct _object;  // PyObject; only core/call.cpp and core/module.cpp include Python.h

namespace pcdet {

#ifdef PCDET_WITH_CUDA
constexpr bool kWithCuda = true;
#else
constexpr bool kWithCuda = false;
#endif

// A size that the first tensor to use it fixes, and that later ones must match.
struct Size {
  int value = -1;
  operator int() const { return value; }
};

struct Axis {
  Axis(Size& size) : size(&size) {}
  Axis(int64_t length) : length(length) {}
  Size* size = nullptr;
  int64_t length = 0;
};

using Shape = std::initializer_list<Axis>;

class Call;

struct Function {
  Function(const char* name, const char* parameters, void (*body)(Call&), void* entry);
  static std::vector<const Function*>& all();

  const char* name;
  const char* parameters;
  void (*body)(Call&);
  void* entry;
  int arity;
};

// Reads the arguments in order, raising a Python exception for any that does not fit.
class Call final : public Device {
 public:
  static bool import_torch();
  static _object* invoke(const Function& function, _object* const* arguments, ptrdiff_t count);

  int integer();
  Size size();
  float real();
  float* floats(Shape shape);
  Reals reals(Shape shape);
  int* ints(Shape shape);
  int64_t* longs(Shape shape);
  uint8_t* bytes(Shape shape);

  // float32, or a float32 copy of a float16 or bfloat16 tensor; an output's copy is written back.
  const float* features(Shape shape);
  float* features_out(Shape shape);

  // A CPU tensor of int64 or int32, wherever the other tensors are.
  struct HostIndices {
    void* data;
    bool wide;
  };
  HostIndices host_indices(Shape shape);

  void cpu_only() { cpu_only_ = true; }
  void require(bool condition, const char* complaint) const;

  // The result is 1 unless one of these is called.
  void returns(int64_t value);
  void returns_none();
  float* returns_tensor(std::initializer_list<int64_t> shape, bool zeroed);  // like the first argument

  // Lets other Python threads run.
  class Unlocked {
   public:
    Unlocked();
    ~Unlocked();

   private:
    void* state_;
  };

  template <class Op>
  void run(const Op& op) {
    if constexpr (kWithCuda)
      if (ordinal >= 0) return cuda::run(*this, op);
    Threads threads(torch_thread_count());
    Unlocked unlocked;
    compute(threads, op);
  }

  void fill(void* address, int byte, size_t bytes);
  void download(void* host, const void* source, size_t bytes);

 private:
  struct Copy {
    _object* target;
    _object* source;
  };

  Call(const Function& function, _object* const* arguments) : function_(function), arguments_(arguments) {}
  ~Call();

  static int torch_thread_count();
  void* allocate(size_t bytes) override;
  _object* next_tensor();
  void* typed(Shape shape, _object* dtype);
  float* widened(Shape shape, bool output);
  void* data(_object* tensor, Shape shape, bool on_host = false);
  void check_shape(_object* tensor, Shape shape, bool& empty);
  void use_device(int device);
  _object* own(_object* object);
  _object* finish();
  [[noreturn]] void reject(_object* exception, const std::string& complaint) const;

  const Function& function_;
  _object* const* arguments_;
  int position_ = -1;
  bool cpu_only_ = false, placed_ = false;
  int previous_device_ = -1;
  _object* stream_handle_ = nullptr;
  _object* result_ = nullptr;
  bool narrow_result_ = false;
  std::vector<_object*> owned_, device_scratch_;
  std::vector<void*> host_scratch_;
  std::vector<Copy> copies_;
};

}  // namespace pcdet

// Defines a function of the Python module. Its body reads the named parameters from `call`.
#define PCDET_FUNCTION(name, parameters)                                                      \
  static void name##_body(Call& call);                                                        \
  static _object* name##_entry(_object*, _object* const*, ptrdiff_t);                         \
  static const Function name##_function(#name, parameters, name##_body, (void*)name##_entry); \
  static _object* name##_entry(_object*, _object* const* arguments, ptrdiff_t count) {        \
    return Call::invoke(name##_function, arguments, count);                                   \
  }                                                                                           \
  static void name##_body(Call& call)
