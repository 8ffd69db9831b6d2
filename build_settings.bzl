"""Sources and flags, stated once. Bazel loads this file and setup.py runs it as Python."""

# Patterns from the project's root. The kernels need no framework.
KERNEL_SOURCES = ["src/core/*.cc", "src/cpu/*.cc", "cuda/*.cc"]
OP_SOURCES = ["src/tensorflow/*.cc"]
HEADERS = ["src/core/*.h", "src/cpu/*.h", "src/tensorflow/*.h", "cuda/*.h"]

# Without contraction, a kernel and its transpose round their positions alike.
CXX_FLAGS = ["-std=c++17", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden", "-Wall", "-Wextra"]
OPTIMISED_FLAGS = ["-O3", "-DNDEBUG"]

# nvcc turns this into a fat binary. cuda/fatbin.cc embeds the file that -DPYRONN_FATBIN="path" names.
CUDA_SOURCE = "cuda/kernels.cu"
NVCC_FLAGS = ["--fatbin", "-std=c++17", "-O3", "--fmad=false", "--ftz=true", "-Xfatbin=-compress-all"]

# Machine code for those that nvcc knows, and PTX for the newest of them.
CUDA_ARCHITECTURES = [60, 70, 75, 80, 86, 90, 100, 120]
