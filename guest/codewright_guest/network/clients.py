"""Fits urllib, urllib3 and so requests, and httpx, to make their requests through the host."""

import io
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from .. import libraries
from ..calls import Calls, ToolError
from ..channel import Message
from .exchange import TOOL, Reply, as_socket_error, check_size, describe, reply_of

_CERTIFICATES = "/dev/shm/.certificates.pem"
_CERTIFICATE_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
_PART_BYTES = 1 << 20


class Clients:
    def __init__(self, calls: Calls, settings: Message) -> None:
        self._calls = calls
        proxy = settings.get("proxy")
        self._proxy_port: int | None = proxy and proxy["port"]
        self._own_hosts: list[str] = proxy["ownHosts"] if proxy else []
        if proxy:
            _point_programs_at(proxy)

        libraries.when_imported("http.client", self._fit_connections)
        libraries.when_imported("urllib3.connection", self._fit_connections)
        libraries.when_imported("urllib.request", _fit_urllib)
        libraries.when_imported("httpx", self._fit_httpx)

    def _goes_itself(self, host: str) -> bool:
        """To a server that the code has started, or from a fork, which cannot call the host."""
        return host in self._own_hosts or bool(self._proxy_port and self._calls.is_in_forked_child)

    def _fit_connections(self, module: Any) -> None:
        for scheme in ("http", "https"):
            if kind := getattr(module, f"{scheme.upper()}Connection", None):
                kind.connect = self._connecting(scheme, kind.connect)

    def _connecting(self, scheme: str, connect: Callable[[Any], None]) -> Callable[[Any], None]:
        @wraps(connect)
        def connect_through_host(connection: Any) -> None:
            host = connection._tunnel_host or connection.host
            port = connection._tunnel_port if connection._tunnel_host else connection.port
            if self._goes_itself("" if port == self._proxy_port else host):
                return connect(connection)
            origin = f"{scheme}://{f'[{host}]' if re.match('[^[]*:', host) else host}:{port}"
            connection.sock = _Wire(self._calls, origin, connection.timeout)
            # The host checks the certificate. Without this, urllib3 would warn that nobody had.
            connection.is_verified = connection.proxy_is_verified = True
            connection._has_connected_to_proxy = True
            return None

        return connect_through_host

    def _fit_httpx(self, httpx: Any) -> None:
        calls = self._calls
        plain, eventual = httpx.HTTPTransport, httpx.AsyncHTTPTransport
        handle, handle_async = plain.handle_request, eventual.handle_async_request

        class Stream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
            def __init__(self, reply: Reply) -> None:
                self._body = reply.body

            def __iter__(self) -> Iterator[bytes]:
                try:
                    yield from iter(partial(self._body.read, _PART_BYTES), b"")
                except OSError as error:
                    raise in_its_terms(error, httpx.ReadError) from None

            async def __aiter__(self) -> AsyncIterator[bytes]:
                for part in self:
                    yield part

            def close(self) -> None:
                self._body.close()

            async def aclose(self) -> None:
                self.close()

        def in_its_terms(error: OSError, usual: Any = httpx.ConnectError) -> Any:
            return (httpx.ReadTimeout if isinstance(error, TimeoutError) else usual)(str(error))

        def arguments_of(request: Any, body: bytes) -> Message:
            timeout = request.extensions.get("timeout", {}).get("read")
            url = str(request.url.copy_with(userinfo=b""))
            return describe(request.method, url, request.headers.multi_items(), body, timeout)

        def response_of(result: Message) -> Any:
            reply = reply_of(calls, result)
            headers = [(name, value.encode("latin-1")) for name, value in reply.headers]
            return httpx.Response(reply.status, headers=headers, stream=Stream(reply))

        def handle_request(transport: Any, request: Any) -> Any:
            if self._goes_itself(request.url.host):
                return handle(transport, request)
            try:
                return response_of(calls.call(TOOL, arguments_of(request, request.read())))
            except ToolError as error:
                raise in_its_terms(as_socket_error(error)) from None

        async def handle_async_request(transport: Any, request: Any) -> Any:
            from ..event_loop import call_tool

            if self._goes_itself(request.url.host):
                return await handle_async(transport, request)
            try:
                arguments = arguments_of(request, await request.aread())
                return response_of(await call_tool(calls, TOOL, arguments))
            except ToolError as error:
                raise in_its_terms(as_socket_error(error)) from None

        plain.handle_request, eventual.handle_async_request = handle_request, handle_async_request


def _fit_urllib(module: Any) -> None:
    """Code expects a `URLError` of a host that cannot be reached. Here that is known only later."""
    do_open = module.AbstractHTTPHandler.do_open

    @wraps(do_open)
    def open_or_explain(*given: Any, **named: Any) -> Any:
        try:
            return do_open(*given, **named)
        except ConnectionError as error:
            raise module.URLError(error) from None

    module.AbstractHTTPHandler.do_open = open_or_explain


class _Wire:
    """Stands in for the socket of one request, which is made when its reply is first wanted."""

    def __init__(self, calls: Calls, origin: str, timeout: object) -> None:
        self._calls = calls
        self._origin = origin
        self._timeout = timeout
        self._sent = bytearray()

    def sendall(self, data: bytes) -> None:
        self._sent += data
        # With room for its head, and for the framing of its chunks.
        check_size(len(self._sent) // 2)

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def close(self) -> None:
        pass

    def makefile(self, *_: object) -> io.BufferedReader:
        sent = io.BytesIO(self._sent)
        method, target, _version = sent.readline().decode("latin-1").split(" ")
        lines = (line.decode("latin-1").partition(":") for line in iter(sent.readline, b"\r\n"))
        headers = [(name.lower(), value.strip()) for name, _, value in lines]
        body = _join_chunks(sent) if ("transfer-encoding", "chunked") in headers else sent.read()
        # What is meant for a proxy has the whole URL.
        url = self._origin + target if target.startswith("/") else target
        url = re.sub(r"^(https://[^/]*):443/|^(http://[^/]*):80/", r"\1\2/", url)

        try:
            arguments = describe(method, url, headers, body, self._timeout)
            reply = reply_of(self._calls, self._calls.call(TOOL, arguments))
        except ToolError as error:
            return io.BufferedReader(_Failure(as_socket_error(error)))
        except OSError as error:
            return io.BufferedReader(_Failure(error))
        # Clients hand on a stream as it comes only if it is in chunks.
        in_chunks = not reply.body.is_whole and "content-length" not in dict(reply.headers)
        framing = [("transfer-encoding", "chunked")] * in_chunks + [("connection", "close")]
        fields = "".join(f"{name}: {value}\r\n" for name, value in reply.headers + framing)
        head = f"HTTP/1.1 {reply.status} {reply.reason}\r\n{fields}\r\n"
        reply.body.put_on_wire(head.encode("latin-1", "replace"), in_chunks=in_chunks)
        return io.BufferedReader(reply.body)


class _Failure(io.RawIOBase):
    """Fails when it is read, as a socket would. An earlier error leaves a response half made."""

    def __init__(self, error: OSError) -> None:
        self._error = error

    def readable(self) -> bool:
        return True

    def readinto(self, _buffer: Any) -> int:
        raise self._error


def _join_chunks(sent: io.BytesIO) -> bytes:
    parts = []
    while size := int(sent.readline().partition(b";")[0], 16):
        parts.append(sent.read(size))
        sent.readline()
    return b"".join(parts)


def _point_programs_at(proxy: Message) -> None:
    """An image's own proxy settings would lead nowhere."""
    address, own_hosts = f"http://127.0.0.1:{proxy['port']}", ",".join(proxy["ownHosts"])
    for name, value in {"http": address, "https": address, "no": own_hosts}.items():
        os.environ[f"{name}_proxy"] = os.environ[f"{name.upper()}_PROXY"] = value
    with suppress(OSError):
        with open(_CERTIFICATES, "w") as file:
            file.write(proxy["certificates"])
        os.environ.update(dict.fromkeys(_CERTIFICATE_VARIABLES, _CERTIFICATES))
