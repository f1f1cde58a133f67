"""Reaching a server as the `berth` command does, and repeating calls that were cut off."""

import ipaddress
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import grpc

from berth.errors import BerthError, ServerError
from berth.proxy import proxy_variable_for

T = TypeVar("T")
StrPath = str | os.PathLike[str]

DEFAULT_ADDRESS = "127.0.0.1:7411"
# While the server has never answered, the address may be wrong.
FIRST_PATIENCE_SECONDS = 2
PAUSE_SECONDS = 0.2
WORTH_REPEATING = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.ABORTED,
}
# How gRPC words it when a reverse proxy ends a call that is silent for long or carries much.
CUT_BY_PROXY = re.compile(r"Received (RST_STREAM|http2 header with status: 413)")
# As in client/transport.h.
FOLLOWING_HEADER = "berth-following"
BUSY_TRAILER = "berth-busy"
# client/transport.cc gives the reasons.
CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.enable_retries": 0,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.min_reconnect_backoff_ms": 4000,
    "grpc.dns_min_time_between_resolutions_ms": 2000,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.keepalive_time_ms": 4000,
    "grpc.keepalive_timeout_ms": 6000,
    "grpc.http2.ping_timeout_ms": 6000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.max_receive_message_length": 64 << 20,
}


def read_text(path: StrPath, setting: str) -> str:
    """No message has the path, which may be a secret that was typed in the wrong place."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        problem = error.strerror
    except UnicodeDecodeError:
        problem = "save it as UTF-8 text"
    raise BerthError(f"cannot read the file that {setting} names: {problem}")


def read_token(path: StrPath) -> str:
    words = re.findall(r"""[^\s,;"']+""", re.sub("#.*", "", read_text(path, "token_file")))
    if len(words) != 1 or not re.fullmatch(r"[A-Za-z0-9._~+/=-]{16,512}", words[0]):
        raise BerthError(
            "token_file must hold one token and no other word: "
            "16 to 512 ASCII letters, digits and -._~+/="
        )
    return str(words[0])


def read_certificates(path: StrPath) -> bytes:
    text = read_text(path, "tls_ca")
    if "CERTIFICATE-----" not in text:
        raise BerthError("the file that tls_ca names holds no certificate in PEM form")
    return text.encode()


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return address.is_loopback if address.version == 4 else address == ipaddress.ip_address("::1")


class Connection:
    def __init__(
        self,
        server: str | None,
        tls_ca: StrPath | None,
        token_file: StrPath | None,
        insecure: bool,
        patience: float,
    ) -> None:
        server = server or os.environ.get("BERTH_SERVER") or DEFAULT_ADDRESS
        tls_ca = tls_ca or os.environ.get("BERTH_TLS_CA")
        token_file = token_file or os.environ.get("BERTH_TOKEN_FILE")
        if not re.fullmatch(r"(\[[^/ ]+\]|[^/ :]+):\d+", server):
            raise BerthError(f"{server!r} is not an address: write HOST:PORT")
        host, _, port = server.rpartition(":")
        options = dict(CHANNEL_OPTIONS)
        if host == "localhost":
            # It names two addresses, and another program could take the port on the other one.
            host, options["grpc.ssl_target_name_override"] = "127.0.0.1", host
        proxy = proxy_variable_for(host, port)
        options["grpc.enable_http_proxy"] = int(proxy is not None)
        if not is_loopback(host) and token_file and not tls_ca and not insecure:
            raise BerthError(
                f"{server} is beyond loopback, and the token would travel there in the clear; "
                "pass tls_ca, or insecure=True if that network is trusted"
            )

        token = token_file and read_token(token_file)
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        target = f"dns:///{host}:{port}"
        if tls_ca:
            trusted = grpc.ssl_channel_credentials(read_certificates(tls_ca))
            self.channel = grpc.secure_channel(target, trusted, list(options.items()))
        else:
            self.channel = grpc.insecure_channel(target, list(options.items()))
        self._proxy_hint = (
            f"; the way there is through the proxy that {proxy} names: to go directly, "
            f"add {host.strip('[]')} to no_proxy"
            if proxy
            else ""
        )
        self._patience = patience
        self._has_answered = False

    def stream(self, start: Callable[[], Iterable[T]]) -> Iterator[T]:
        """Yields the replies of `start()`, calling it again whenever that call is cut off."""
        away_since = None
        while True:
            try:
                for reply in start():
                    self._has_answered, away_since = True, None
                    yield reply
                return
            except grpc.RpcError as error:
                code, message = error.code(), error.details() or ""
                trailers = error.trailing_metadata() or ()
            away_since = away_since or time.monotonic()
            self._has_answered |= any(trailer.key == BUSY_TRAILER for trailer in trailers)
            patience = self._patience if self._has_answered else FIRST_PATIENCE_SECONDS
            if CUT_BY_PROXY.search(message):
                message += (
                    "; a proxy keeps cutting the call off: lift its limits on a request's size and "
                    "time, which in nginx are client_max_body_size and grpc_read_timeout"
                )
            elif code not in WORTH_REPEATING:
                raise ServerError(code, message)
            elif not trailers:
                message += self._proxy_hint
            if time.monotonic() - away_since >= patience:
                raise ServerError(code, message)
            time.sleep(PAUSE_SECONDS)

    def call(self, method: Callable[..., T], request: object, timeout: float | None = 30) -> T:
        (reply,) = self.stream(lambda: [method(request, timeout, self.metadata)])
        return reply

    def follow(self, method: Callable[..., Iterable[T]], request: object) -> Iterator[T]:
        """For a stream of replies. The caller keeps `request` asking for those still unseen."""

        def replies() -> Iterator[T | None]:
            call: Any = method(request, None, self.metadata)
            if FOLLOWING_HEADER in dict(call.initial_metadata() or ()):
                yield None  # It renews our patience, though the job may have no news for hours.
            yield from call

        return (reply for reply in self.stream(replies) if reply is not None)
