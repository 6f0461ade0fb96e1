"""Relays to the host the connections that programs make to the kernel's proxy port.

It reads none of what passes. The proxy itself is src/kernel/network/tunnels.ts. Each side sends no
more data on a connection until the other has acknowledged the last.
"""

import json
import select
import socket
import struct
from collections.abc import Callable, Container
from contextlib import suppress
from itertools import count

from ..channel import PREFIX, encode_frame
from .relay import READ_BYTES, Outlet


class _Tunnel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.outlet = Outlet(connection.fileno())
        self.awaits_ack = self.owes_ack = self.is_closing = False


class Tunnels:
    def __init__(self, port: int, send: Callable[[bytes], None]) -> None:
        self._listener = socket.create_server(("127.0.0.1", port))
        self._listener.setblocking(False)
        self._send = send
        self._ids = count(1)
        self._open: dict[int, _Tunnel] = {}

    def events(self) -> dict[int, int]:
        """What to poll for."""
        events = {self._listener.fileno(): select.POLLIN}
        for tunnel in self._open.values():
            reading = 0 if tunnel.awaits_ack or tunnel.is_closing else select.POLLIN
            if mask := reading | (select.POLLOUT if tunnel.outlet.backlog else 0):
                events[tunnel.socket.fileno()] = mask
        return events

    def hear_host(self, frame: bytes) -> None:
        end = PREFIX.size + PREFIX.unpack_from(frame)[0]
        message = json.loads(frame[PREFIX.size : end])
        if not (tunnel := self._open.get(message["id"])):
            return
        if message["event"] == "data":
            tunnel.owes_ack = True
            tunnel.outlet.write(frame[end:])
        tunnel.awaits_ack &= message["event"] != "ack"
        tunnel.is_closing |= message["event"] in ("close", "reset")
        if message["event"] == "reset":
            tunnel.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def serve(self, ready: Container[int]) -> None:
        if self._listener.fileno() in ready:
            with suppress(OSError):
                connection, _ = self._listener.accept()
                number = next(self._ids)
                self._open[number] = _Tunnel(connection)
                self._tell(number, "open")

        for number, tunnel in list(self._open.items()):
            tunnel.outlet.flush()
            if tunnel.owes_ack and not tunnel.outlet.backlog:
                tunnel.owes_ack = False
                self._tell(number, "ack")
            if tunnel.socket.fileno() in ready and not (tunnel.awaits_ack or tunnel.is_closing):
                self._read(number, tunnel)
            if tunnel.is_closing and not tunnel.outlet.backlog:
                self._open.pop(number).socket.close()

    def _read(self, number: int, tunnel: _Tunnel) -> None:
        try:
            data = tunnel.socket.recv(READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        tunnel.awaits_ack, tunnel.is_closing = bool(data), not data
        self._tell(number, "data" if data else "close", data)

    def _tell(self, number: int, event: str, data: bytes = b"") -> None:
        self._send(encode_frame({"type": "tunnel", "id": number, "event": event}, data))
