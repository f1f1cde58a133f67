"""TCP relays on loopback that lose connections, delay bytes or limit calls, as networks do."""

import collections
import contextlib
import queue
import socket
import threading
import time


class Relay:
    """Passes bytes to and from `address`. Each connection ends once it has carried `cut_after`."""

    def __init__(self, address, cut_after=float("inf")):
        self.target = ("127.0.0.1", int(address.rpartition(":")[2]))
        self.cut_after = cut_after
        self.carried = []  # For each connection, in both directions.
        self.silenced = 0  # The first so many connections stay open, but carry nothing more.
        self.sockets = [socket.create_server(("127.0.0.1", 0))]
        self.address = f"127.0.0.1:{self.sockets[0].getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        hang_up(*self.sockets)
        for end in self.sockets:
            end.close()

    def silence(self):
        self.silenced = len(self.carried)

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                ends = self.sockets[0].accept()[0], socket.create_connection(self.target)
                self.sockets += ends
                self.carried.append(0)
                for source, sink in (ends, ends[::-1]):
                    arguments = len(self.carried) - 1, source, sink
                    threading.Thread(target=self.carry, args=arguments, daemon=True).start()

    def carry(self, number, source, sink):
        with contextlib.suppress(OSError):
            while self.carried[number] < self.cut_after and (data := source.recv(1 << 16)):
                if number >= self.silenced:
                    self.carried[number] += len(data)
                    sink.sendall(data)
        if number >= self.silenced:
            hang_up(source, sink)


class DistantRelay(Relay):
    """Bytes take `seconds` to cross it, however many are on their way."""

    def __init__(self, address, seconds):
        self.seconds = seconds
        self.most_in_flight = 0
        super().__init__(address)

    def carry(self, number, source, sink):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line, taken, delivered = queue.SimpleQueue(), 0, 0

        def deliver():
            nonlocal delivered
            with contextlib.suppress(OSError):
                for due, data in iter(line.get, None):
                    time.sleep(max(0, due - time.monotonic()))
                    delivered += len(data)
                    sink.sendall(data)
            hang_up(source, sink)

        threading.Thread(target=deliver, daemon=True).start()
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                taken += len(data)
                self.most_in_flight = max(self.most_in_flight, taken - delivered)
                line.put((time.monotonic() + self.seconds, data))
        line.put(None)


class LimitingProxy(Relay):
    """As nginx does by default, it resets each HTTP/2 stream whose request outgrows `limit`."""

    PREFACE_BYTES, DATA, RST_STREAM, NO_ERROR, CANCEL = 24, 0, 3, 0, 8

    def __init__(self, address, limit):
        self.limit = limit
        self.resets = 0
        self.writing = threading.Lock()
        super().__init__(address)

    def carry(self, number, source, sink):
        is_request = sink.getpeername() == self.target
        sizes = collections.Counter()
        with contextlib.suppress(OSError), source.makefile("rb") as frames:
            sink.sendall(frames.read(self.PREFACE_BYTES * is_request))
            while len(head := frames.read(9)) == 9:
                body, stream = frames.read(int.from_bytes(head[:3])), head[5:]
                before = sizes[stream]
                sizes[stream] += len(body) * (is_request and head[3] == self.DATA)
                is_cut = before <= self.limit < sizes[stream]
                if is_cut:
                    self.resets += 1
                    self.reset(source, stream, self.NO_ERROR)
                self.send(sink, head + body)
                if is_cut:
                    self.reset(sink, stream, self.CANCEL)
        hang_up(source, sink)

    def reset(self, end, stream, code):
        self.send(end, bytes([0, 0, 4, self.RST_STREAM, 0]) + stream + code.to_bytes(4))

    def send(self, end, frame):
        with self.writing:
            end.sendall(frame)


def hang_up(*ends):
    for end in ends:
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
