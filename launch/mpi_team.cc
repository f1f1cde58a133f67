#include "launch/mpi_team.h"

#include <algorithm>
#include <numeric>

#include "common/failure.h"
#include "common/host.h"

namespace berth {

std::string broadcast_text(Communicator& group, std::string text, int root) {
  size_t length = text.size();
  group.broadcast_bytes(std::as_writable_bytes(std::span(&length, 1)), root);
  text.resize(length);
  group.broadcast_bytes(std::as_writable_bytes(std::span(text)), root);
  return text;
}

MpiTeam::MpiTeam(MpiWorld& world) : world_(world) {
  std::vector<int> ranks(world.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  everyone_ = world.group(ranks, /*timeout=*/std::nullopt);
  hosts_ = everyone_->gather(world.first_on_host());
  host_names_ = gather_text(host_name());
}

std::string MpiTeam::node_of(int rank) const {
  const std::string& name = host_names_[host_of(rank)];
  const auto first = std::find(host_names_.begin(), host_names_.end(), name) - host_names_.begin();
  return first == host_of(rank) ? name : fmt::format("{}#{}", name, host_of(rank));
}

std::string MpiTeam::describe(int rank) const {
  return fmt::format("process {} on {}", rank, node_of(rank));
}

std::vector<std::string> MpiTeam::gather_text(const std::string& mine) const {
  const std::vector<size_t> lengths = everyone_->gather(mine.size());
  std::string padded = mine;
  padded.resize(*std::max_element(lengths.begin(), lengths.end()));
  std::string all(padded.size() * size(), '\0');
  everyone_->gather_bytes(std::as_bytes(std::span(padded)), std::as_writable_bytes(std::span(all)));
  std::vector<std::string> texts(size());
  for (int rank = 0; rank < size(); ++rank) {
    texts[rank] = all.substr(rank * padded.size(), lengths[rank]);
  }
  return texts;
}

std::string MpiTeam::from_leader(std::string text) const {
  return broadcast_text(*everyone_, std::move(text), kLeader);
}

void MpiTeam::together(const std::function<void()>& work) const {
  std::exception_ptr own;
  std::string encoded;
  try {
    work();
  } catch (const std::exception& error) {
    own = std::current_exception();
    encoded = to_failure(error).SerializeAsString();
  }
  const std::vector<std::string> failures = gather_text(encoded);
  for (int rank = 0; rank < size(); ++rank) {
    if (failures[rank].empty()) continue;
    if (!leads()) throw TeamFailure{};
    if (rank == kLeader) throw TeamFailure{own};
    v1::Failure failure;
    failure.ParseFromString(failures[rank]);
    failure.set_message(fmt::format("{}: {}", describe(rank), failure.message()));
    throw TeamFailure{std::make_exception_ptr(to_error(failure))};
  }
}

}  // namespace berth
