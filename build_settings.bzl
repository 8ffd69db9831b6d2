"""Sources and flags, stated once. Bazel loads this file and setup.py runs it as Python."""

# Patterns from the project's root. The kernels need no framework.
KERNEL_SOURCES = ["src/api/*.cc", "src/core/*.cc", "src/cpu/*.cc", "src/xla/*.cc", "cuda/*.cc"]
OP_SOURCES = ["src/tensorflow/*.cc"]
HEADERS = ["src/api/*.h", "src/core/*.h", "src/cpu/*.h", "src/tensorflow/*.h", "src/xla/*.h", "src/xla/plugin/*.h", "cuda/*.h"]

# Without contraction, a kernel and its transpose round their positions alike.
CXX_FLAGS = ["-std=c++17", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden", "-Wall", "-Wextra"]
OPTIMISED_FLAGS = ["-O3", "-DNDEBUG"]

# nvcc turns this into a fat binary. cuda/fatbin.cc embeds the file that -DPYRONN_FATBIN="path" names.
CUDA_SOURCE = "cuda/kernels.cu"
FATBIN_SOURCE = "cuda/fatbin.cc"
NVCC_FLAGS = ["--fatbin", "-std=c++17", "-O3", "--fmad=false", "--ftz=true", "-Xfatbin=-compress-all"]

# Machine code for those that nvcc knows, and PTX for all later ones.
CUDA_ARCHITECTURES = [60, 70, 75, 80, 86, 87, 90, 100, 120]

# What each system adds. The library exports only pyronn_*, so that its C++ runtime and TensorFlow's
# never meet.
EXPORTS = "src/api/exports.lds"
POSIX_FLAGS = ["-fPIC", "-pthread"]
LINUX_LINK_FLAGS = ["-pthread", "-ldl", "-Wl,-z,defs", "-Wl,--gc-sections", "-Wl,--version-script=" + EXPORTS]
STATIC_RUNTIME_FLAGS = ["-static-libstdc++"]

# On macOS each symbol is bound to one library, so the two C++ runtimes need no list of exports.
MACOS_LINK_FLAGS = ["-Wl,-dead_strip", "-Wl,-install_name,@rpath/pyronn_ops.so"]

# GCC cannot align the Windows stack for AVX, and a DLL that needs MinGW's own DLLs does not load.
WINDOWS_GCC_FLAGS = ["-Wa,-muse-unaligned-vector-move"]
WINDOWS_LINK_FLAGS = ["-static", "-Wl,--gc-sections", "-Wl,--no-insert-timestamp"]

DEBUG_FLAGS = ["-Og", "-g", "-D_GLIBCXX_ASSERTIONS"]

# The package carries these, so that `pyronn-layers build-plugin` can compile the XLA plug-in.
PLUGIN_SOURCES = ["src/api/pyronn.h", "src/xla/plugin/*.cc", "src/xla/plugin/*.h"]
