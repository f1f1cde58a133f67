#include "engine/comm/gloo.h"

#include <gloo/allgather.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/common/error.h>
#include <gloo/common/logging.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/store.h>
#include <gloo/transport/tcp/device.h>
#include <sched.h>

#include <future>
#include <mutex>

#include "common/error.h"
#include "engine/comm/host_communicator.h"

namespace berth {
namespace {

using GlooDevice = std::shared_ptr<gloo::transport::Device>;
using GlooBuffer = gloo::transport::UnboundBuffer;

class RendezvousStore final : public gloo::rendezvous::Store {
 public:
  RendezvousStore(Rendezvous& rendezvous, std::string prefix)
      : rendezvous_(rendezvous), prefix_(std::move(prefix)) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    rendezvous_.put(prefix_ + key, {data.begin(), data.end()});
  }
  std::vector<char> get(const std::string& key) override {
    const std::string bytes = rendezvous_.get(prefix_ + key);
    return {bytes.begin(), bytes.end()};
  }
  void wait(const std::vector<std::string>& keys) override {
    for (const std::string& key : keys) get(key);
  }

 private:
  Rendezvous& rendezvous_;
  std::string prefix_;
};

template <typename Call>
auto translating_errors(const Call& call) {
  try {
    return call();
  } catch (const gloo::IoException& error) {
    fail(ErrorKind::kPeerLost, "this rank lost touch with another: {}", error.what());
  } catch (const gloo::Exception& error) {
    fail(ErrorKind::kPeerLost, "this rank cannot connect to another: {}; see --advertise-address",
         error.what());
  } catch (const gloo::EnforceNotMet& error) {
    fail(ErrorKind::kSystem, "Gloo failed: {}", error.what());
  }
}

// A device's thread spins for as long as a sender holds the socket's lock. If it has just taken the
// core from that sender, that is a whole time slice. It inherits the policy set here, under which a
// thread that wakes does not take the core from another.
GlooDevice open_device(const std::string& host) {
  const auto open = [&] {
    const sched_param priority = {};
    ::sched_setscheduler(0, SCHED_BATCH, &priority);
    return gloo::transport::tcp::CreateDevice(host.c_str());
  };
  return std::async(std::launch::async, open).get();
}

class GlooCollectives final : public HostCollectives {
 public:
  // `name` keeps the group's keys apart from every other group's.
  GlooCollectives(GlooDevice device, Rendezvous& rendezvous, std::string name, int rank, int size)
      : rendezvous_(rendezvous),
        name_(std::move(name)),
        context_(std::make_shared<gloo::rendezvous::Context>(rank, size)) {
    RendezvousStore store(rendezvous, name_);
    context_->setTimeout(kCollectiveTimeout);
    translating_errors([&] { context_->connectFullMesh(store, device); });
  }

  int rank() const override { return context_->rank; }
  int size() const override { return context_->size; }

  std::unique_ptr<HostCollectives> subgroup(std::span<const int> members) override {
    const auto place = std::find(members.begin(), members.end(), rank()) - members.begin();
    return std::make_unique<GlooCollectives>(
        context_->getDevice(), rendezvous_, fmt::format("{}{}.{}/", name_, splits_++, members[0]),
        static_cast<int>(place), static_cast<int>(members.size()));
  }

  void broadcast(std::span<std::byte> bytes, int root) override {
    gloo::BroadcastOptions options(context_);
    options.setRoot(root);
    run(gloo::broadcast, options, {}, bytes);
  }

  void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) override {
    gloo::AllgatherOptions options(context_);
    if (mine.data() == &all[mine.size() * rank()]) mine = {};
    run(gloo::allgather, options, mine, all);
  }

  void all_to_all(std::span<const std::byte> sent, std::span<std::byte> received) override {
    gloo::AlltoallOptions options(context_);
    run(gloo::alltoall, options, sent, received);
  }

  void interrupt() override {
    // A wait that times out is Gloo's one way to close every connection and fail all later calls.
    try {
      context_->createUnboundBuffer(nullptr, 0)->waitRecv(std::chrono::milliseconds(0));
    } catch (const gloo::IoException&) {
      // That does not wake a thread whose message was half way across.
      const std::lock_guard lock(mutex_);
      for (GlooBuffer* buffer : in_use_) {
        buffer->abortWaitSend();
        buffer->abortWaitRecv();
      }
    }
  }

 private:
  template <typename Options>
  void run(void (*collective)(Options&), Options& options, std::span<const std::byte> input,
           std::span<std::byte> output) {
    if (!input.empty()) options.template setInput<std::byte>(lend(input));
    options.template setOutput<std::byte>(lend(output));
    try {
      translating_errors([&] { collective(options); });
    } catch (...) {
      take_back();
      throw;
    }
    take_back();
  }

  std::unique_ptr<GlooBuffer> lend(std::span<const std::byte> bytes) {
    auto buffer = context_->createUnboundBuffer(const_cast<std::byte*>(bytes.data()), bytes.size());
    const std::lock_guard lock(mutex_);
    in_use_.push_back(buffer.get());
    return buffer;
  }

  void take_back() {
    const std::lock_guard lock(mutex_);
    in_use_.clear();
  }

  Rendezvous& rendezvous_;
  std::string name_;
  int splits_ = 0;
  std::shared_ptr<gloo::rendezvous::Context> context_;
  std::mutex mutex_;
  std::vector<GlooBuffer*> in_use_;  // Those of the collective in hand.
};

}  // namespace

std::unique_ptr<Communicator> connect_gloo(const std::string& host, int rank, int size,
                                           Rendezvous& rendezvous) {
  GlooDevice device = translating_errors([&] { return open_device(host); });
  return make_host_communicator(
      std::make_unique<GlooCollectives>(std::move(device), rendezvous, "gloo/", rank, size));
}

}  // namespace berth
