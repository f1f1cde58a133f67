#include "engine/hf/hub/client.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/json_limits.h"
#include "common/sha256.h"
#include "engine/hf/hub/cache.h"
#include "engine/hf/safetensors.h"

namespace berth {
namespace {

constexpr size_t kSha256Digits = 64;

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

bool is_redirect(long status) { return status >= 300 && status < 400; }

// All but the characters of `kept`, letters and digits.
std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool is_plain =
        (c < 0x80 && std::isalnum(c) != 0) || kept.find(static_cast<char>(c)) != kept.npos;
    encoded += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
}

std::string encoded_revision(std::string_view revision) {
  return percent_encoded(revision, "-_.+@=");
}

bool stays_within_folder(const std::string& file) {
  const fs::path path(file);
  return !file.empty() && path.is_relative() && path.lexically_normal() == file &&
         *path.begin() != ".." &&
         std::ranges::none_of(file, [](char c) { return c >= 0 && c < ' '; });
}

// Only the query is taken from the link, so that the token goes to the endpoint alone.
std::string query_of_next_page(const std::string& links) {
  const size_t relation = links.find("rel=\"next\"");
  if (relation == links.npos) return "";
  const size_t end = links.rfind('>', relation);
  const size_t query = links.find('?', links.rfind('<', relation));
  if (end == links.npos || query > end)
    throw HubUnreachable("the listing's next page has no address");
  return links.substr(query, end - query);
}

// Ends a download that has brought enough.
struct EnoughReceived : std::exception {};

}  // namespace

HubClient::HubClient(const HubSettings& settings, RepoKind kind, std::string id,
                     const RetryPause& pause, RetryFrom retry_from)
    : http_(settings),
      endpoint_(settings.endpoint),
      kind_(kind),
      id_(std::move(id)),
      has_token_(!settings.token.empty()),
      pause_(pause),
      retries_(retry_from == RetryFrom::kStart) {}

long HubClient::with_retries(const std::function<long(Backoff&)>& request) {
  for (Backoff backoff(pause_);;) {
    try {
      return request(backoff);
    } catch (const TransientFailure& failure) {
      if (!retries_) throw;
      backoff.wait_after(failure);
    }
  }
}

std::string HubClient::url_of(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}{}/resolve/{}/{}", endpoint_,
                     kind_ == RepoKind::kModel ? "" : "datasets/", id_, encoded_revision(revision),
                     percent_encoded(file, "-_./"));
}

void HubClient::fail_with_status(long status) const {
  const std::string answer = http_.describe_answer();
  if (status != 401 && status != 403 && status != 404) {
    throw HubUnreachable("the hub answered with " + answer);
  }
  const std::string reason = http_.last_header("x-error-code");
  const char* remedy = has_token_ ? "check that your token has access to it" : "set HF_TOKEN";
  if (reason == "GatedRepo") {
    throw HubDenial(fmt::format("{} is gated ({}). Ask for access on its page at the hub, and {}",
                                id_, answer, remedy));
  }
  if (status == 401 && has_token_ && reason != "RepoNotFound") {
    throw HubDenial(fmt::format(
        "the hub turned down your token for {} ({}). It may have expired: set HF_TOKEN to a new "
        "one, or run `hf auth login`",
        id_, answer));
  }
  // To a caller with no token, the hub's words for a mistyped name are of a wrong password.
  throw HubDenial(fmt::format(
      "{0} is not a folder here, nor a {3} that the hub will serve ({1}). Check the name; "
      "if the {3} is private or gated, {2}",
      id_, status == 401 && !has_token_ ? "HTTP status 401" : answer, remedy,
      kind_ == RepoKind::kModel ? "model" : "data set"));
}

nlohmann::json HubClient::ask_api(const std::string& path) {
  constexpr size_t kMostBytes = 16 * kMiB;
  std::string text;
  const std::string url = fmt::format("{}/api/{}/{}/{}", endpoint_,
                                      kind_ == RepoKind::kModel ? "models" : "datasets", id_, path);
  const long status = with_retries([&](Backoff&) {
    text.clear();
    return http_.get(url, [&](int64_t, std::string_view bytes) {
      if (text.append(bytes).size() > kMostBytes) throw HubUnreachable("the listing is too long");
    });
  });
  retries_ = true;
  if (http_.last_header("x-error-code") == "RevisionNotFound") {
    throw HubDenial(fmt::format("{} has no such revision on the hub", id_));
  }
  if (status != 200) fail_with_status(status);
  if (!json_excess(text).empty()) return {};
  return nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
}

std::string HubClient::commit_of(const std::string& revision) {
  const nlohmann::json info = ask_api("revision/" + encoded_revision(revision) + "?expand=sha");
  if (info.contains("sha") && info["sha"].is_string() &&
      is_commit(info["sha"].get<std::string>())) {
    return info["sha"];
  }
  throw HubUnreachable("the hub's answer lacks a valid commit; check HF_ENDPOINT and any proxy");
}

std::vector<std::string> HubClient::tree(const std::string& commit) {
  constexpr size_t kMostEntries = 200'000;
  std::vector<std::string> files;
  size_t entries = 0;
  for (std::string query = "?recursive=true&expand=false"; !query.empty();
       query = query_of_next_page(http_.last_header("link"))) {
    const nlohmann::json page = ask_api(fmt::format("tree/{}{}", commit, query));
    if (!page.is_array()) throw HubUnreachable("the hub's listing is not one; check HF_ENDPOINT");
    // An empty page counts too, so that pages cannot go round for ever.
    entries += std::max<size_t>(page.size(), 100);
    if (entries > kMostEntries) {
      bad_input("{} has over {} files, which is the limit", id_, kMostEntries);
    }
    for (const nlohmann::json& entry : page) {
      if (!entry.contains("type") || entry["type"] != "file") continue;
      if (!entry.contains("path") || !entry["path"].is_string() ||
          !stays_within_folder(entry["path"])) {
        throw HubUnreachable("the hub lists a file whose name cannot be used");
      }
      files.push_back(entry["path"]);
    }
  }
  std::ranges::sort(files);
  return files;
}

const std::optional<std::set<std::string>>& HubClient::listing(const std::string& commit) {
  if (listing_) return listing_;
  try {
    const nlohmann::json model = ask_api("revision/" + commit);
    std::set<std::string> names;
    for (const nlohmann::json& file : model.at("siblings")) {
      names.insert(file.at("rfilename").get<std::string>());
    }
    if (!names.empty()) listing_ = std::move(names);
    return listing_;
  } catch (const Error&) {
    return listing_;
  } catch (const nlohmann::json::exception&) {
    return listing_;
  }
}

// The hub gives a reason with its 404. One with none may be a mirror's, or a fault on the way.
void HubClient::confirm_absent(const std::string& commit, const std::string& file) {
  const std::optional<std::set<std::string>>& names = listing(commit);
  if (names && !names->contains(file)) return;
  fail(ErrorKind::kSystem,
       "the hub answered 404 for {} of {}, but {}. Try again, check HF_ENDPOINT and any proxy, or "
       "give the model as a folder",
       file, id_,
       names ? "lists that file" : "gave no reason, and will not list the model's files");
}

std::optional<RemoteFile> HubClient::describe(const std::string& revision,
                                              const std::string& file) {
  // A redirect to storage describes the file itself. Any other is a model that has moved.
  const std::string url = url_of(revision, file);
  const long status = with_retries([&](Backoff&) {
    const long first = http_.head(url, /*follow_redirects=*/false);
    const bool has_moved = is_redirect(first) && http_.first_header("x-linked-etag").empty();
    return has_moved ? http_.head(url, /*follow_redirects=*/true) : first;
  });
  retries_ = true;
  std::string etag = http_.first_header("x-linked-etag");
  if (status != 200 && etag.empty()) {
    const std::string reason = http_.last_header("x-error-code");
    if (reason == "RevisionNotFound" && is_commit(revision)) {
      throw HubDenial(fmt::format("{} has no commit {} on the hub", id_, revision));
    }
    if (status != 404 || reason == "RepoNotFound") fail_with_status(status);
    if (reason != "EntryNotFound" && is_commit(revision)) confirm_absent(revision, file);
    return std::nullopt;
  }

  std::string size = http_.first_header("x-linked-size");
  if (size.empty() && status == 200) size = http_.last_header("content-length");
  RemoteFile remote{.name = file,
                    .commit = http_.first_header("x-repo-commit"),
                    .etag = bare_etag(etag.empty() ? http_.last_header("etag") : etag),
                    .size = std::max<int64_t>(std::strtoll(size.c_str(), nullptr, 10), 0)};
  if (!is_commit(remote.commit) || !is_etag(remote.etag) ||
      (is_commit(revision) && remote.commit != revision)) {
    throw HubUnreachable(fmt::format(
        "the hub's answer about {} lacks a valid commit or etag; check HF_ENDPOINT and any proxy",
        file));
  }
  return remote;
}

void HubClient::download(const RemoteFile& file, File& into, const DownloadProgress& progress) {
  const auto reject = [&](std::string_view what) {
    fail(ErrorKind::kSystem, "{} of {} arrived with the wrong {}; try again", file.name, id_, what);
  };
  const bool has_digest = file.etag.size() == kSha256Digits;
  Sha256 digest;
  int64_t received = 0;
  int64_t furthest = 0;
  const auto start_again = [&] {
    digest = Sha256();
    received = 0;
    fs::resize_file(into.path(), 0);
  };
  with_retries([&](Backoff& backoff) {
    if (!has_digest || received >= file.size) start_again();
    const auto receive = [&](int64_t offset, std::string_view bytes) {
      if (offset < received) start_again();
      received += std::ssize(bytes);
      if (file.size > 0 && received > file.size) reject("size");
      digest.update(bytes);
      into.write_at(offset, bytes.data(), bytes.size());
      if (received > furthest) backoff.start_afresh();
      furthest = std::max(furthest, received);
      if (progress) progress(file.name, received, file.size);
    };
    const long status = http_.get(url_of(file.commit, file.name), receive, received);
    if (status != 200 && status != 206) fail_with_status(status);
    if (received < file.size) throw TransientFailure(file.name + " arrived short of its size");
    return status;
  });
  if (has_digest && digest.finish() != file.etag) reject("SHA-256");
  if (progress && file.size == 0) progress(file.name, received, received);
}

// Hanging up after the header works with any server, whereas not all serve ranges.
void HubClient::download_header(const RemoteFile& file, File& into) {
  std::string start;
  uint64_t length = 0;
  const auto receive = [&](int64_t offset, std::string_view bytes) {
    start.resize(offset);
    if (start.append(bytes).size() <= sizeof length) return;
    std::memcpy(&length, start.data(), sizeof length);
    if (length > kMaxHeaderBytes) throw HubUnreachable(file.name + " has no sound header");
    if (start.size() >= sizeof length + length) throw EnoughReceived();
  };
  try {
    const std::string url = url_of(file.commit, file.name);
    fail_with_status(with_retries([&](Backoff&) { return http_.get(url, receive); }));
  } catch (const EnoughReceived&) {
    into.write(std::string_view(start).substr(0, sizeof length + length));
  }
}

}  // namespace berth
