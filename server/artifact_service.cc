#include <algorithm>

#include "berth/v1/api.grpc.pb.h"
#include "client/transport.h"
#include "common/failure.h"
#include "common/sha256.h"
#include "server/services.h"

namespace berth {
namespace {

using grpc::ServerContext;
using grpc::Status;

// No user's name has a space.
constexpr std::string_view kWorkerSender = "worker ";

std::string sender_of(const Caller& caller) {
  return caller.is_worker() ? std::string(kWorkerSender) + caller.credential : caller.name;
}

// A worker takes bad input for damage, and would pass over a sound checkpoint.
File open_stored(const ArtifactStore& artifacts, const std::string& sha256) {
  try {
    return File::open(artifacts.path(sha256));
  } catch (const Error& error) {
    if (!artifacts.has(sha256)) throw NotFound("the server has no artifact " + sha256);
    throw Error(ErrorKind::kSystem, error.what());
  }
}

// Reads the whole file, and gives the sink whatever of each piece lies at `from` or beyond. A file
// that has been damaged is removed, so that nobody is told that it need not be uploaded again.
void read_checked(const ArtifactStore& artifacts, const std::string& sha256, int64_t from,
                  const ByteSink& sink) {
  File file = open_stored(artifacts, sha256);
  if (from < 0 || from > file.size()) {
    bad_input("offset {} is outside an artifact of {} bytes", from, file.size());
  }
  Sha256 digest;
  std::string buffer(kChunkBytes, '\0');
  int64_t offset = 0;
  while (const size_t got = file.read(buffer.data(), buffer.size())) {
    const std::string_view piece(buffer.data(), got);
    digest.update(piece);
    sink(piece.substr(std::clamp<int64_t>(from - offset, 0, std::ssize(piece))));
    offset += std::ssize(piece);
  }
  if (digest.finish() != sha256) {
    fs::remove(file.path());
    throw NotFound(
        fmt::format("artifact {} was damaged on the server's disk, and is gone", sha256));
  }
}

class ArtifactFront final : public v1::ArtifactService::Service {
 public:
  ArtifactFront(Gate& gate, Coordinator& coordinator, ArtifactStore& artifacts,
                PartialUploads& uploads)
      : gate_(gate), coordinator_(coordinator), artifacts_(artifacts), uploads_(uploads) {}

  Status HasArtifacts(ServerContext* context, const v1::HasArtifactsRequest* request,
                      v1::HasArtifactsResponse* response) override {
    return gate_.serve(context, kAnyRole, [&](const Caller& caller) {
      *response = coordinator_.has_artifacts(*request, caller);
    });
  }

  Status UploadArtifact(ServerContext* context,
                        grpc::ServerReader<v1::UploadArtifactRequest>* reader,
                        v1::UploadArtifactResponse*) override {
    return gate_.serve_transfer(context, kAnyRole, [&](const Caller& caller) {
      v1::UploadArtifactRequest first;
      reader->Read(&first);
      const auto chunks = [&](const ByteSink& sink) {
        sink(first.chunk());
        for (v1::UploadArtifactRequest piece; reader->Read(&piece);) sink(piece.chunk());
      };
      uploads_.require_storable(first.sha256(), first.size_bytes());
      coordinator_.take_upload(first.sha256(), first.size_bytes(), caller, [&](int64_t kept_free) {
        uploads_.receive(sender_of(caller), first.sha256(), first.size_bytes(), first.offset(),
                         chunks, kept_free);
      });
    });
  }

  Status GetUpload(ServerContext* context, const v1::GetUploadRequest* request,
                   v1::GetUploadResponse* response) override {
    return gate_.serve(context, kAnyRole, [&](const Caller& caller) {
      response->set_received_bytes(uploads_.received(sender_of(caller), request->sha256()));
    });
  }

  Status DownloadArtifact(ServerContext* context, const v1::DownloadArtifactRequest* request,
                          grpc::ServerWriter<v1::DownloadArtifactResponse>* writer) override {
    return gate_.serve_transfer(context, kAnyRole, [&](const Caller& caller) {
      coordinator_.require_download(request->sha256(), caller);
      v1::DownloadArtifactResponse piece;
      read_checked(artifacts_, request->sha256(), request->offset(), [&](std::string_view bytes) {
        if (context->IsCancelled()) throw Stopped();
        piece.mutable_chunk()->assign(bytes);
        if (!bytes.empty() && !writer->Write(piece)) throw Stopped();
      });
    });
  }

 private:
  Gate& gate_;
  Coordinator& coordinator_;
  ArtifactStore& artifacts_;
  PartialUploads& uploads_;
};

}  // namespace

std::unique_ptr<grpc::Service> make_artifact_service(Gate& gate, Coordinator& coordinator,
                                                     ArtifactStore& artifacts,
                                                     PartialUploads& uploads) {
  return std::make_unique<ArtifactFront>(gate, coordinator, artifacts, uploads);
}

void drop_stale_uploads(std::chrono::milliseconds elapsed, PartialUploads& uploads,
                        const Coordinator& coordinator) {
  uploads.pass_time(elapsed, [&](const std::string& sender) {
    return sender.starts_with(kWorkerSender) &&
           !coordinator.awaits_uploads_from(sender.substr(kWorkerSender.size()));
  });
}

}  // namespace berth
