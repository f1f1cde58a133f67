#include "engine/comm/gloo.h"

#include <gloo/allreduce.h>
#include <gloo/common/error.h>
#include <gloo/common/logging.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <functional>

#include "common/error.h"

namespace berth {
namespace {

class RendezvousStore final : public gloo::rendezvous::Store {
 public:
  explicit RendezvousStore(Rendezvous& rendezvous) : rendezvous_(rendezvous) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    rendezvous_.put("gloo/" + key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const std::string bytes = rendezvous_.get("gloo/" + key);
    return {bytes.begin(), bytes.end()};
  }
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  Rendezvous& rendezvous_;
};

void add_floats(void* sum, const void* a, const void* b, size_t count) {
  const auto* first = static_cast<const float*>(a);
  std::transform(first, first + count, static_cast<const float*>(b), static_cast<float*>(sum),
                 std::plus());
}

class GlooCommunicator final : public Communicator {
 public:
  GlooCommunicator(const std::string& host, int rank, int size, Rendezvous& rendezvous)
      : context_(std::make_shared<gloo::rendezvous::Context>(rank, size)) {
    translating_errors([&] {
      auto device = gloo::transport::tcp::CreateDevice(host.c_str());
      RendezvousStore store(rendezvous);
      context_->setTimeout(kCollectiveTimeout);
      context_->connectFullMesh(store, device);
    });
  }

  int rank() const override { return context_->rank; }
  int size() const override { return context_->size; }

  // A ring sums each segment on one rank and passes the result round, so all get the same bits.
  // Its two buffers of 1 MiB are part of the reserve.
  void all_reduce(Tensor tensor) override {
    translating_errors([&] {
      gloo::AllreduceOptions options(context_);
      options.setAlgorithm(gloo::AllreduceOptions::Algorithm::RING);
      options.setOutput(tensor.as<float>(), tensor.size());
      options.setReduceFunction(add_floats);
      gloo::allreduce(options);
    });
  }

 private:
  template <typename Call>
  void translating_errors(const Call& call) const {
    try {
      call();
    } catch (const gloo::IoException& error) {
      fail(ErrorKind::kPeerLost, "rank {} lost touch with another: {}", rank(), error.what());
    } catch (const gloo::EnforceNotMet& error) {
      fail(ErrorKind::kSystem, "Gloo failed on rank {}: {}", rank(), error.what());
    }
  }

  std::shared_ptr<gloo::rendezvous::Context> context_;
};

}  // namespace

std::unique_ptr<Communicator> connect_gloo(const std::string& host, int rank, int size,
                                           Rendezvous& rendezvous) {
  return std::make_unique<GlooCommunicator>(host, rank, size, rendezvous);
}

}  // namespace berth
