// The only file that includes the cuDNN frontend, which is slow to compile. It translates
// and decides nothing: kernels/cuda/attention_paths.cc says what cuDNN is asked for.

#include "kernels/cuda/cudnn/module.h"

#include <cudnn_frontend.h>

#include <cmath>
#include <unordered_map>

#include "common/error.h"
#include "kernels/cuda/runtime.h"

namespace berth::cuda {
namespace {

namespace fe = cudnn_frontend;
using Node = std::shared_ptr<fe::graph::Tensor_attributes>;

// The names under which a graph is given its memory. The first two are followed by a Packed.
enum Uid : int64_t {
  kValues = 10,
  kOffsets = 30,
  kQueryCounts = 40,
  kKeyCounts,
  kStatistics,
};
int64_t uid(Uid kind, int packed) { return kind + packed; }

void check_cudnn(fe::error_t status, const char* doing) {
  if (status.is_good()) return;
  fail(ErrorKind::kSystem, "cuDNN failed while {}: {}", doing, status.get_message());
}

void check_cudnn(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail(ErrorKind::kSystem, "cuDNN failed while {}: {}", doing, cudnnGetErrorString(status));
}

// Writes a problem into a graph.
class Description {
 public:
  Description(fe::graph::Graph& graph, const CudnnProblem& problem)
      : graph_(graph), problem_(problem) {
    graph
        .set_io_data_type(problem.compute_dtype == DType::kBF16 ? fe::DataType_t::BFLOAT16
                                                                : fe::DataType_t::HALF)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    for (int i = 0; i < kPackedCount; ++i) {
      offsets_[i] = list(uid(kOffsets, i), problem.slots + 1, fe::DataType_t::INT64);
    }
  }

  void add_attention() {
    auto options = fe::graph::SDPA_attributes()
                       .set_attn_scale(1 / std::sqrt(static_cast<float>(problem_.head_size)))
                       .set_causal_mask(problem_.causal)
                       .set_padding_mask(true)
                       .set_seq_len_q(list(kQueryCounts, problem_.slots, fe::DataType_t::INT32))
                       .set_seq_len_kv(list(kKeyCounts, problem_.slots, fe::DataType_t::INT32))
                       .set_generate_stats(true);
    const auto [out, statistics] =
        graph_.sdpa(input(kPackedQ), input(kPackedK), input(kPackedV), options);
    as_packed(out, kPackedOut)->set_output(true);
    as_statistics(statistics)->set_output(true);
  }

 private:
  Node node() { return graph_.tensor(fe::graph::Tensor_attributes()); }
  Node input(Packed which) { return as_packed(node(), which); }

  Node list(int64_t name, int64_t count, fe::DataType_t type) {
    Node tensor = node();
    tensor->set_uid(name).set_data_type(type).set_dim({count, 1, 1, 1}).set_stride({1, 1, 1, 1});
    return tensor;
  }

  Node as_packed(Node tensor, Packed which) const {
    const int64_t stride = problem_.strides[which];
    tensor->set_uid(uid(kValues, which))
        .set_dim({problem_.slots, problem_.heads, problem_.length, problem_.head_size})
        .set_stride({problem_.length * stride, problem_.head_size, stride, 1})
        .set_ragged_offset(offsets_[which]);
    return tensor;
  }

  Node as_statistics(Node tensor) const {
    tensor->set_uid(kStatistics)
        .set_data_type(fe::DataType_t::FLOAT)
        .set_dim({problem_.slots, problem_.heads, problem_.length, 1})
        .set_stride({problem_.heads * problem_.length, problem_.length, 1, 1});
    return tensor;
  }

  fe::graph::Graph& graph_;
  const CudnnProblem& problem_;
  ForEachPacked<Node> offsets_;
};

// A real GPU has a handle, and an absent one the rest.
struct Gpu {
  Owned<cudnnHandle_t, cudnnDestroy> handle;
  std::shared_ptr<fe::DeviceProperties> properties;
  int compute_capability = 0;
};

// The engine is the first choice of cuDNN's heuristic, never a timed one.
class FrontendPlan final : public CudnnPlan {
 public:
  FrontendPlan(const Gpu& gpu, const CudnnProblem& problem) : handle_(gpu.handle.get()) {
    if (gpu.properties) {
      graph_.set_device_properties(gpu.properties).set_sm_version(gpu.compute_capability);
    }
    Description(graph_, problem).add_attention();
    check_cudnn(graph_.validate(), "checking a graph");
    check_cudnn(graph_.build_operation_graph(handle_), "reading a graph");
    check_cudnn(graph_.create_execution_plans({fe::HeurMode_t::A}), "looking for an engine");
    graph_.deselect_numeric_notes({fe::NumericalNote_t::NONDETERMINISTIC});
    check_cudnn(graph_.check_support(), "looking for an engine");
    check_cudnn(graph_.build_plans(), "compiling a plan");
    check_cudnn(graph_.get_workspace_size(workspace_bytes_), "sizing a workspace");
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }

  void enqueue(const ForEachPacked<std::byte*>& values, const CudnnScratch& scratch,
               void* stream) override {
    std::unordered_map<int64_t, void*> memory = {{kQueryCounts, scratch.query_counts},
                                                 {kKeyCounts, scratch.key_counts},
                                                 {kStatistics, scratch.statistics}};
    for (int i = 0; i < kPackedCount; ++i) {
      memory[uid(kValues, i)] = values[i];
      memory[uid(kOffsets, i)] = scratch.offsets[i];
    }
    check_cudnn(cudnnSetStream(handle_, static_cast<cudaStream_t>(stream)), "taking a stream");
    check_cudnn(graph_.execute(handle_, memory, scratch.workspace), "running attention");
  }

 private:
  cudnnHandle_t handle_;
  fe::graph::Graph graph_;
  int64_t workspace_bytes_ = 0;
};

class Frontend final : public Cudnn {
 public:
  explicit Frontend(Gpu gpu) : gpu_(std::move(gpu)) {}

  std::unique_ptr<CudnnPlan> build(const CudnnProblem& problem) override {
    return std::make_unique<FrontendPlan>(gpu_, problem);
  }

 private:
  Gpu gpu_;
};

int64_t version() { return static_cast<int64_t>(cudnnGetVersion()); }

std::unique_ptr<Cudnn> open_current() {
  cudnnHandle_t handle = nullptr;
  check_cudnn(cudnnCreate(&handle), "starting");
  return std::make_unique<Frontend>(Gpu{.handle = decltype(Gpu::handle)(handle)});
}

std::unique_ptr<Cudnn> open_absent(int compute_capability, const std::string& json) {
  auto properties = std::make_shared<fe::DeviceProperties>();
  check_cudnn(properties->deserialize({json.begin(), json.end()}), "reading a card's description");
  return std::make_unique<Frontend>(
      Gpu{.properties = std::move(properties), .compute_capability = compute_capability});
}

}  // namespace
}  // namespace berth::cuda

extern "C" [[gnu::visibility("default")]] const berth::CudnnModule berth_cudnn_module = {
    .version = berth::cuda::version,
    .open = berth::cuda::open_current,
    .open_absent = berth::cuda::open_absent,
};
