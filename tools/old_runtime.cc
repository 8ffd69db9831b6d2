// The two functions that GCC 14 calls and the libstdc++ of manylinux_2_28 lacks. They go into the
// prebuilt XLA plug-in, which shares C++ objects with TensorFlow and so must share its runtime too.
#include <cxxabi.h>

#include <exception>
#include <new>

#pragma GCC visibility push(hidden)

[[noreturn]] void throw_bad_length() asm("_ZSt28__throw_bad_array_new_lengthv");
[[noreturn]] void call_terminate(void* exception) noexcept asm("__cxa_call_terminate");

void throw_bad_length() { throw std::bad_array_new_length(); }

void call_terminate(void* exception) noexcept {
  if (exception) abi::__cxa_begin_catch(exception);
  std::terminate();
}

#pragma GCC visibility pop
