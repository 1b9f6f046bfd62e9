"""Start a viser server that accepts only same-origin connections."""

import socket
from http import HTTPStatus
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import viser
from websockets.asyncio import server as websockets_server

from vv_core.errors import InputError


def start_server(host: str, port: int) -> viser.ViserServer:
    """Start a server that rejects the WebSockets opened by pages from other origins.

    Browsers allow any page to connect to a loopback address, and viser has no origin check, so
    this wraps the `serve` function of websockets while the server starts.

    Args:
        host: The bind address.
        port: The first port to try; 0 lets the operating system choose.

    Raises:
        InputError: `host` cannot be bound.
    """
    try:
        with socket.socket() as test_socket:
            test_socket.bind((host, 0))
            is_loopback = ip_address(test_socket.getsockname()[0]).is_loopback
    except OSError as error:
        raise InputError(f"the viewer cannot bind to host {host!r}: {error}") from error
    original_serve = websockets_server.serve

    def serve_same_origin(*args: Any, process_request: Any, **options: Any) -> Any:
        def check_request(connection: Any, request: Any) -> Any:
            host_header = request.headers.get("Host", "")
            origin = request.headers.get("Origin", f"//{host_header}")
            is_cross_origin = urlsplit(origin).netloc != host_header
            # Another host name that resolves to a loopback address indicates DNS rebinding.
            is_rebound = is_loopback and (
                urlsplit(f"//{host_header}").hostname not in (host, "localhost")
            )
            if is_cross_origin or is_rebound:
                return connection.respond(HTTPStatus.FORBIDDEN, "Open the viewer's own address.\n")
            return process_request(connection, request)

        return original_serve(*args, process_request=check_request, **options)

    websockets_server.serve = serve_same_origin  # type: ignore[misc, assignment]
    try:
        server = viser.ViserServer(host, port, label="vv_hand_pose", verbose=False)
    finally:
        websockets_server.serve = original_serve  # type: ignore[misc]
    # The share button would relay the camera's data through a public server.
    server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
    return server
