// Libraries and their symbols at run time. Each function returns null for what is not there.
#pragma once

namespace pyronn {

void* loaded_library(const char* name);  // only if the process has it already
void* open_system_library(const char* name);
void* find_symbol(void* library, const char* name);

}  // namespace pyronn
