#include "cuda/fatbin.h"

#ifdef PYRONN_FATBIN
#ifdef _WIN32
#define PYRONN_SECTION ".section .rdata,\"dr\"\n"
#define PYRONN_SECTION_END ".text\n"
#else
#define PYRONN_SECTION ".pushsection .rodata\n"
#define PYRONN_SECTION_END ".popsection\n"
#endif

asm(PYRONN_SECTION ".balign 16\npyronn_fatbin:\n.incbin \"" PYRONN_FATBIN
                   "\"\n" PYRONN_SECTION_END);
#ifndef _WIN32
__attribute__((visibility("hidden")))
#endif
extern const char embedded[] asm("pyronn_fatbin");

const void* pyronn::gpu::fatbin() { return embedded; }
#else
const void* pyronn::gpu::fatbin() { return nullptr; }
#endif
