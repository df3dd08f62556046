// Runs the CPU build's parallel loops on the OpenMP runtime that torch has loaded, or on one thread without it.
// manylinux allows no link to libgomp, and a second runtime would ignore torch.set_num_threads.
#include <dlfcn.h>

namespace {

struct Runtime {
  using Parallel = void (*)(void (*)(void*), void*, unsigned, unsigned);
  using Query = int (*)();
  Parallel parallel = Parallel(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  Query max_threads = Query(dlsym(RTLD_DEFAULT, "omp_get_max_threads"));
  Query num_threads = Query(dlsym(RTLD_DEFAULT, "omp_get_num_threads"));
  Query thread_num = Query(dlsym(RTLD_DEFAULT, "omp_get_thread_num"));
  Query in_parallel = Query(dlsym(RTLD_DEFAULT, "omp_in_parallel"));
};

const Runtime& runtime() {
  static const Runtime found;
  return found;
}

}  // namespace

extern "C" {

void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  runtime().parallel ? runtime().parallel(body, data, threads, flags) : body(data);
}
int omp_get_max_threads() { return runtime().parallel ? runtime().max_threads() : 1; }
int omp_get_num_threads() { return runtime().parallel ? runtime().num_threads() : 1; }
int omp_get_thread_num() { return runtime().parallel ? runtime().thread_num() : 0; }
int omp_in_parallel() { return runtime().parallel ? runtime().in_parallel() : 0; }
}
