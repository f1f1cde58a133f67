#include "client/call.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "client/proxy.h"

namespace berth {
namespace {

constexpr std::chrono::milliseconds kRetryPause{100};
constexpr std::chrono::milliseconds kPauseForBusyServer{400};
// The list of a large cluster's workers is longer than any request may be.
constexpr int kMaxReplyBytes = 64 << 20;

std::shared_ptr<grpc::Channel> open_channel(const Address& address, const std::string& trusted) {
  grpc::ChannelArguments arguments;
  for (const auto& [key, value] : channel_settings(address)) arguments.SetInt(key, value);
  arguments.SetMaxReceiveMessageSize(kMaxReplyBytes);
  const std::string target = "dns:///" + address.text();
  if (trusted.empty()) {
    return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
  }
  if (address.written_as_localhost) arguments.SetSslTargetNameOverride("localhost");
  return grpc::CreateCustomChannel(target, grpc::SslCredentials({.pem_root_certs = trusted}),
                                   arguments);
}

}  // namespace

Client::Connection::Connection(const Address& to, const Credentials& with)
    : address(to), credentials(with), channel(open_channel(to, with.trusted_certificates)) {}

// gRPC's message is a chain of causes, of which the last is the one to act on.
std::string Client::Connection::describe_absence(std::string_view causes) const {
  const size_t last = causes.rfind(": ");
  const std::string_view cause = last == causes.npos ? causes : causes.substr(last + 2);
  std::string hint;
  if (!has_answered && credentials.trusted_certificates.empty()) {
    if (cause != "Connection refused") hint = "; if it uses TLS, pass --tls-ca";
  } else if (!has_answered && causes.find("handshake") != causes.npos) {
    hint = "; it must use TLS, with a current certificate that --tls-ca vouches for";
  }
  if (const std::string proxy = proxy_variable_for(address); !proxy.empty()) {
    hint += fmt::format(
        "; the way there is through the proxy that {} names: to go directly, add {} to no_proxy",
        proxy, address.host);
  }
  return fmt::format("no berth server answers at {} ({}){}", address.text(), cause, hint);
}

void Client::Call::stream(const std::function<grpc::Status(grpc::ClientContext&)>& call) {
  const std::string& token = client_.connection_->credentials.token;
  const std::string& worker_key = client_.connection_->credentials.worker_key;
  while (true) {
    grpc::ClientContext context;
    if (!token.empty()) context.AddMetadata(kAuthorizationKey, "Bearer " + token);
    if (!worker_key.empty()) context.AddMetadata(kWorkerKey, worker_key);
    const std::stop_callback cancel(client_.stop_, [&] { context.TryCancel(); });
    const grpc::Status status = call(context);
    if (status.ok()) return heard();
    if (client_.stop_.stop_requested()) throw Stopped();
    try {
      if (!is_worth_repeating(status)) throw_status(status);
      pause_or_give_up(status, context.GetServerTrailingMetadata().contains(kBusyKey));
    } catch (const Stopped&) {
      throw;
    } catch (const NotFound& error) {
      throw FailedCall(error, status.error_code());
    } catch (const Error& error) {
      throw FailedCall(error, status.error_code());
    }
  }
}

void Client::Call::heard() {
  client_.connection_->has_answered = true;
  away_since_.reset();
}

void Client::Call::pause_or_give_up(const grpc::Status& status, bool is_busy) {
  Connection& connection = *client_.connection_;
  const auto now = std::chrono::steady_clock::now();
  if (!away_since_) away_since_ = now;
  const Patience& patience = client_.patience_;
  if (now - *away_since_ >=
      (is_busy || connection.has_answered ? patience.after_contact : patience.at_first)) {
    const std::string& message = status.error_message();
    if (was_cut_by_proxy(status)) {
      fail(ErrorKind::kPeerLost,
           "a proxy at {} keeps cutting the call off ({}); lift its limits on a request's size and "
           "time, which in nginx are client_max_body_size and grpc_read_timeout",
           connection.address.text(), message);
    }
    throw Error(ErrorKind::kPeerLost, is_busy ? message : connection.describe_absence(message));
  }
  // A channel notices that it has connected only while some thread waits on it.
  connection.channel->WaitForConnected(std::chrono::system_clock::now() + kRetryPause);
  sleep_or_stop(is_busy ? kPauseForBusyServer : kRetryPause, client_.stop_);
  has_repeated_ = true;
}

}  // namespace berth
