// Runs a SavedModel that holds the native ops, through TensorFlow's C API and without Python.
#include <vector>

#include "samples.h"
#include "tensorflow/c/c_api.h"

namespace {

TF_Status* const status = TF_NewStatus();

void check() {
  if (TF_GetCode(status) != TF_OK) fail(TF_Message(status));
}

// `name` is "op:index", as `saved_model_cli show` prints it.
TF_Output find_tensor(TF_Graph* graph, const std::string& name) {
  const size_t colon = name.rfind(':');
  TF_Operation* op = TF_GraphOperationByName(graph, name.substr(0, colon).c_str());
  const int index = colon == name.npos ? 0 : std::atoi(name.c_str() + colon + 1);
  if (!op || index < 0 || index >= TF_OperationNumOutputs(op))
    fail("the model has no tensor " + name);
  return {op, index};
}

// A batch of one.
TF_Tensor* read_input(TF_Graph* graph, TF_Output input, const char* path) {
  const int rank = TF_GraphGetTensorNumDims(graph, input, status);
  if (rank < 1) fail("the model's input must have a known rank and a batch axis");
  std::vector<int64_t> shape(rank);
  TF_GraphGetTensorShape(graph, input, shape.data(), rank, status);
  check();
  shape[0] = 1;
  size_t bytes = sizeof(float);
  for (int64_t size : shape) {
    if (size < 0) fail("the model's input must have known sizes after the batch axis");
    bytes *= size;
  }
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, shape.data(), rank, bytes);
  read_file(path, TF_TensorData(tensor), bytes);
  return tensor;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 8) fail("expected OP_LIBRARY MODEL INPUT_NAME OUTPUT_NAME INPUT OUTPUT REPEATS");

  TF_LoadLibrary(argv[1], status);  // registers the ops, so it comes before the model
  check();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, nullptr, argv[2], &tag, 1, graph, nullptr, status);
  check();

  const TF_Output input = find_tensor(graph, argv[3]), output = find_tensor(graph, argv[4]);
  TF_Tensor *sinogram = read_input(graph, input, argv[5]), *image = nullptr;
  time_calls(std::atoi(argv[7]), [&] {
    TF_DeleteTensor(image);
    TF_SessionRun(session, nullptr, &input, &sinogram, 1, &output, &image, 1, nullptr, 0, nullptr,
                  status);
    check();
  });
  write_file(argv[6], TF_TensorData(image), TF_TensorByteSize(image));

  TF_DeleteTensor(image);
  TF_DeleteTensor(sinogram);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}
