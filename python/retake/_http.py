"""Leads the connections of HTTP clients to the run's proxy, whatever their own proxy settings and roots.

A client is given the proxy's address in place of its server's, and speaks as it would to that server. Before its
first byte, the run is told where the connection was meant to go and whom the client trusts. Before each later
write, it is told if another tool has taken the connection from its pool.
"""

from __future__ import annotations

import errno
import os
import re
import socket
import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from ._callers import module_of
from ._channel import Message, channel
from ._patching import CALLER, Original, when_imported, wrap
from ._scope import current_scope

_HTTP_CLIENT = re.compile(r"(http\.client|httpcore\w*|websockets)(\.|$)")
"""The modules that make HTTP connections through functions that serve any protocol."""


@dataclass
class _Trust:
    """What the program has loaded into one `SSLContext`."""

    paths: set[str] = field(default_factory=set)
    certificates: list[str] = field(default_factory=list)
    has_client_certificate: bool = False
    has_proxy_root: bool = False
    verifies_afterwards: bool = False


@dataclass
class _Connection:
    host: str
    port: int
    failure: OSError | None
    tls: Message | None = None
    scope: int | None = None
    """The scope that the run was last told, or `None` before the first write."""


_proxy = ("127.0.0.1", 0)
_proxy_root = ""
_dialling: ContextVar[_Connection | None] = ContextVar("retake_dialling", default=None)
_connections: dict[int, _Connection] = {}
"""By descriptor, which stays the same when TLS takes a socket over."""
_reached: set[tuple[str, int]] = set()
_trusts: WeakKeyDictionary[Any, _Trust] = WeakKeyDictionary()


def install() -> None:
    for name in ("send", "sendall", "sendmsg"):
        wrap(socket.socket, name)(_write)
    wrap(socket, "create_connection")(_dial_for_known_client)
    when_imported("ssl", _watch_tls)
    when_imported("truststore._api", _watch_truststore)
    when_imported("asyncio.base_events", _patch_asyncio)
    when_imported("aiohttp.connector", _patch_aiohttp)
    for package in ("urllib3", "pip._vendor.urllib3", "urllib3_future"):
        when_imported(f"{package}.util.connection", _patch_urllib3)
    when_imported("anyio._core._sockets", _patch_anyio)
    when_imported("trio", _patch_trio)


def claims(connection: socket.socket, address: Any) -> bool:
    """Whether a socket that is about to connect is one that was led to the proxy. Raises if its server is down."""
    dialling = _dialling.get()
    if address != _proxy or dialling is None:
        return False
    if dialling.failure:
        raise dialling.failure
    _connections[connection.fileno()] = dialling
    return True


def _dial(host: str, port: int) -> tuple[str, int]:
    """The address to connect to in place of this one."""
    if not channel.is_open or not _sees_writes() or not _finds_proxy():
        return host, port
    server = host.strip("[]"), int(port)
    failure = _failure_to_reach(*server)
    if isinstance(failure, socket.gaierror):
        raise failure
    _dialling.set(_Connection(*server, failure))
    return _proxy


def _finds_proxy() -> bool:
    """Asks for each connection, since this process may have outlived the run."""
    global _proxy, _proxy_root
    if reply := channel.request("proxy"):
        _proxy, _proxy_root = ("127.0.0.1", reply["port"]), reply["root"]
    return channel.is_open


def _failure_to_reach(host: str, port: int) -> OSError | None:
    """What connecting would have raised, until the server has once been reached.

    Later connections are not checked, since a replay need not open as many as its recording did.
    """
    if (host, port) in _reached:
        return None
    code = channel.request("reach", host=host, port=port).get("code")
    if code is None:
        _reached.add((host, port))
        return None
    if number := getattr(errno, code, None):
        return OSError(number, os.strerror(number))
    return socket.gaierror(getattr(socket, code, socket.EAI_NONAME), "Name or service not known")


def _sees_writes() -> bool:
    """gevent's sockets and pyOpenSSL write past this module. Their connections meet the wall, like any socket."""
    uses_pyopenssl = getattr(sys.modules.get("urllib3.util"), "IS_PYOPENSSL", False)
    return socket.socket.__module__ == "socket" and not uses_pyopenssl


def _before_write(sock: socket.socket) -> None:
    connection = _connections.get(sock.fileno())
    if connection is None:
        return
    # A read that the request holds must be on the tape ahead of it.
    channel.flush()
    scope = current_scope().id
    if connection.scope == scope or not _is_to_proxy(sock):
        return
    connection.scope = scope
    to = {"host": connection.host, "port": connection.port, "tls": connection.tls}
    channel.request("connection", port=sock.getsockname()[1], to=to)


def _is_to_proxy(sock: socket.socket) -> bool:
    """A descriptor's number is used again once it has been closed."""
    try:
        return bool(sock.getpeername() == _proxy)
    except OSError:
        return False


def _write(original: Original, sock: socket.socket, *args: Any, **kwargs: Any) -> Any:
    _before_write(sock)
    return original(sock, *args, **kwargs)


def _is_called_by_client() -> bool:
    """Whether the replacement that asks was called by an HTTP client."""
    return _HTTP_CLIENT.match(module_of(sys._getframe(CALLER + 1))) is not None


def _dial_for_known_client(original: Original, address: Any, *args: Any, **kwargs: Any) -> Any:
    if _is_called_by_client():
        address = _dial(*address)
    return original(address, *args, **kwargs)


def _patch_asyncio(module: ModuleType) -> None:
    @wrap(module.BaseEventLoop, "create_connection")
    async def create_connection(
        original: Original, loop: Any, factory: Any, host: Any = None, port: Any = None, **options: Any
    ) -> Any:
        if host and _is_called_by_client():
            if options.get("ssl") and options.get("server_hostname") is None:
                options["server_hostname"] = host
            host, port = _dial(host, port)
        return await original(loop, factory, host, port, **options)


def _patch_urllib3(module: ModuleType) -> None:
    @wrap(module, "create_connection")
    def create_connection(original: Original, address: Any, *args: Any, **kwargs: Any) -> Any:
        return original(_dial(*address), *args, **kwargs)


def _patch_anyio(module: ModuleType) -> None:
    @wrap(module, "connect_tcp")
    async def connect_tcp(original: Original, remote_host: Any, remote_port: int, **options: Any) -> Any:
        if _is_called_by_client():
            remote_host, remote_port = _dial(remote_host, remote_port)
        return await original(remote_host, remote_port, **options)


def _patch_trio(module: ModuleType) -> None:
    @wrap(module, "open_tcp_stream")
    async def open_tcp_stream(original: Original, host: Any, port: int, **options: Any) -> Any:
        if _is_called_by_client():
            host, port = _dial(host, port)
        return await original(host, port, **options)


def _patch_aiohttp(module: ModuleType) -> None:
    @wrap(module.TCPConnector, "_resolve_host")
    async def resolve_host(original: Original, self: Any, host: str, port: int, *args: Any, **kwargs: Any) -> Any:
        found = await original(self, *_dial(host, port), *args, **kwargs)
        return [{**address, "hostname": host} for address in found]


def _trust_of(context: Any) -> _Trust:
    return _trusts.setdefault(context, _Trust())


def _watch_truststore(module: ModuleType) -> None:
    """On macOS, truststore turns a context's checks off for the handshake, and then has the system make them."""

    def note_checks(original: Original, context: Any, *args: Any, **kwargs: Any) -> Any:
        trust = _trust_of(context._ctx)
        trust.verifies_afterwards |= context.verify_mode != module.ssl.CERT_NONE
        if sys.platform == "darwin":
            trust.paths.add("/etc/ssl/cert.pem")
        return original(context, *args, **kwargs)

    for name in ("wrap_socket", "wrap_bio"):
        wrap(module.SSLContext, name)(note_checks)


def _watch_tls(ssl: ModuleType) -> None:
    load_roots = ssl.SSLContext.load_verify_locations

    @wrap(ssl.SSLContext, "load_verify_locations")
    def load_verify_locations(
        original: Original, context: Any, cafile: Any = None, capath: Any = None, cadata: Any = None
    ) -> None:
        original(context, cafile, capath, cadata)
        trust = _trust_of(context)
        trust.paths.update(os.path.abspath(os.fsdecode(path)) for path in (cafile, capath) if path)
        if cadata:
            trust.certificates.append(cadata if isinstance(cadata, str) else ssl.DER_cert_to_PEM_cert(cadata))

    @wrap(ssl.SSLContext, "set_default_verify_paths")
    def set_default_verify_paths(original: Original, context: Any) -> None:
        original(context)
        defaults = ssl.get_default_verify_paths()
        _trust_of(context).paths.update(filter(None, (defaults.cafile, defaults.capath)))

    @wrap(ssl.SSLContext, "load_cert_chain")
    def load_cert_chain(original: Original, context: Any, *args: Any, **kwargs: Any) -> None:
        original(context, *args, **kwargs)
        _trust_of(context).has_client_certificate = True

    def secure(context: Any, connection: _Connection | None) -> None:
        if connection is None:
            return
        trust = _trust_of(context)
        connection.tls = {
            "paths": sorted(trust.paths),
            "certificates": trust.certificates,
            "verifies": trust.verifies_afterwards or context.verify_mode != ssl.CERT_NONE,
            "hasClientCertificate": trust.has_client_certificate,
        }
        if not trust.has_proxy_root:
            load_roots(context, cadata=_proxy_root)
            trust.has_proxy_root = True

    @wrap(ssl.SSLContext, "wrap_socket")
    def wrap_socket(original: Original, context: Any, sock: socket.socket, *args: Any, **kwargs: Any) -> Any:
        if _is_to_proxy(sock):
            secure(context, _connections.get(sock.fileno()))
            # OpenSSL writes the handshake itself.
            _before_write(sock)
        return original(context, sock, *args, **kwargs)

    @wrap(ssl.SSLContext, "wrap_bio")
    def wrap_bio(original: Original, context: Any, *args: Any, **kwargs: Any) -> Any:
        secure(context, _dialling.get())
        return original(context, *args, **kwargs)

    for name in ("send", "write"):
        wrap(ssl.SSLSocket, name)(_write)
