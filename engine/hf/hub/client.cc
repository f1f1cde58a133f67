#include "engine/hf/hub/client.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/sha256.h"
#include "engine/hf/hub/cache.h"
#include "engine/hf/safetensors.h"
#include "engine/hf/settings_file.h"

namespace berth {
namespace {

constexpr size_t kSha256Digits = 64;

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

bool is_redirect(long status) { return status >= 300 && status < 400; }

// Ends a download that has brought enough.
struct EnoughReceived : std::exception {};

}  // namespace

HubClient::HubClient(const HubSettings& settings, std::string id)
    : http_(settings),
      endpoint_(settings.endpoint),
      id_(std::move(id)),
      has_token_(!settings.token.empty()) {}

std::string HubClient::url_of(const std::string& revision, const std::string& file) const {
  std::string escaped;
  for (const char c : revision) escaped += c == '/' ? "%2F" : std::string(1, c);
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, id_, escaped, file);
}

void HubClient::fail_with_status(long status) const {
  if (status != 401 && status != 403 && status != 404) {
    throw HubUnreachable(fmt::format("the hub answered with HTTP status {}", status));
  }
  throw HubDenial(fmt::format(
      "{} is not a folder here, nor a model that the hub will serve (HTTP {}). Check the name; "
      "if the model is private or gated, {}",
      id_, status, has_token_ ? "check that your token has access to it" : "set HF_TOKEN"));
}

const std::optional<std::set<std::string>>& HubClient::listing(const std::string& commit) {
  if (listing_) return listing_;
  constexpr size_t kMostBytes = 16 * kMiB;
  std::string text;
  const std::string url = fmt::format("{}/api/models/{}/revision/{}", endpoint_, id_, commit);
  try {
    http_.get(url, [&](std::string_view bytes) {
      if (text.append(bytes).size() > kMostBytes) throw HubUnreachable("the listing is too long");
    });
    const nlohmann::json model = parse_settings(text, "listing");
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
  long status = http_.head(url, /*follow_redirects=*/false);
  if (is_redirect(status) && http_.first_header("x-linked-etag").empty()) {
    status = http_.head(url, /*follow_redirects=*/true);
  }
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
  Sha256 digest;
  int64_t received = 0;
  const long status = http_.get(url_of(file.commit, file.name), [&](std::string_view bytes) {
    received += std::ssize(bytes);
    if (file.size > 0 && received > file.size) reject("size");
    digest.update(bytes);
    into.write(bytes);
    if (progress) progress(file.name, received, file.size);
  });
  if (status != 200) fail_with_status(status);
  if (received < file.size) reject("size");
  if (file.etag.size() == kSha256Digits && digest.finish() != file.etag) reject("SHA-256");
  if (progress && file.size == 0) progress(file.name, received, received);
}

// Hanging up after the header works with any server, whereas not all serve ranges.
void HubClient::download_header(const RemoteFile& file, File& into) {
  std::string start;
  uint64_t length = 0;
  const auto receive = [&](std::string_view bytes) {
    if (start.append(bytes).size() <= sizeof length) return;
    std::memcpy(&length, start.data(), sizeof length);
    if (length > kMaxHeaderBytes) throw HubUnreachable(file.name + " has no sound header");
    if (start.size() >= sizeof length + length) throw EnoughReceived();
  };
  try {
    fail_with_status(http_.get(url_of(file.commit, file.name), receive));
  } catch (const EnoughReceived&) {
    into.write(std::string_view(start).substr(0, sizeof length + length));
  }
}

}  // namespace berth
