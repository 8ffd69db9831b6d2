// Runs the network as machine code from `saved_model_cli aot_compile_cpu`.
#define EIGEN_USE_THREADS
#include <thread>

#include "network.h"
#include "samples.h"
#include "unsupported/Eigen/CXX11/Tensor"

int main(int argc, char** argv) {
  if (argc != 4) fail("expected INPUT OUTPUT REPEATS");

  Eigen::ThreadPool pool(std::max(std::thread::hardware_concurrency(), 1u));
  const Eigen::ThreadPoolDevice device(&pool, pool.NumThreads());
  Network network;
  network.set_thread_pool(&device);

  read_file(argv[1], network.arg0_data(), network.arg0_size());
  time_calls(std::atoi(argv[3]), [&] {
    if (!network.Run()) fail(network.error_msg());
  });
  write_file(argv[2], network.result0_data(), network.result0_size());
}
