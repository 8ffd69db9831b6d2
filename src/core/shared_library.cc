#include "src/core/shared_library.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace pyronn {

#ifdef _WIN32
void* loaded_library(const char* name) { return GetModuleHandleA(name); }

void* open_system_library(const char* name) {
  return LoadLibraryExA(name, nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
}

void* find_symbol(void* library, const char* name) {
  if (!library) return nullptr;
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}
#else
void* loaded_library(const char* name) { return dlopen(name, RTLD_NOW | RTLD_NOLOAD); }
void* open_system_library(const char* name) { return dlopen(name, RTLD_NOW); }
void* find_symbol(void* library, const char* name) {
  return library ? dlsym(library, name) : nullptr;
}
#endif

}  // namespace pyronn
