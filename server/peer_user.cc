// TCP has no SO_PEERCRED, so this asks as ss(8) does; see sock_diag(7).

#include "server/peer_user.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "common/error.h"

namespace berth {

std::optional<uid_t> user_connected(const Address& peer, const Address& server) {
  const uint8_t family = server.host.find(':') == std::string::npos ? AF_INET : AF_INET6;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{.header = {.nlmsg_len = sizeof question,
                        .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                        .nlmsg_flags = NLM_F_REQUEST},
             .body = {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = ~0U}};
  inet_diag_sockid& id = question.body.id;
  id.idiag_sport = htons(peer.port);
  id.idiag_dport = htons(server.port);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  if (::inet_pton(family, peer.host.c_str(), id.idiag_src) != 1 ||
      ::inet_pton(family, server.host.c_str(), id.idiag_dst) != 1) {
    return std::nullopt;
  }

  struct {
    nlmsghdr header;
    union {
      inet_diag_msg found;
      int negated_error;
    };
  } answer{};
  const int link = ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  const bool answered = link >= 0 && ::send(link, &question, sizeof question, 0) > 0 &&
                        ::recv(link, &answer, sizeof answer, 0) > 0;
  const int error = answered ? -answer.negated_error : errno;
  if (link >= 0) ::close(link);
  if (answered && answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY) {
    // A socket that has been closed belongs to nobody, which the kernel gives as root.
    if (answer.found.idiag_state != TCP_ESTABLISHED) return std::nullopt;
    return answer.found.idiag_uid;
  }
  fail(ErrorKind::kSystem,
       "the server cannot tell which user calls it ({}); start it with --tokens-file",
       std::generic_category().message(error));
}

}  // namespace berth
