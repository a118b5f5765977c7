"""A loopback HTTP server around one function."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class HangUp(Exception):
    """Close the connection without a reply."""


class Refusal(Exception):
    def __init__(self, code, body):
        self.code, self.body = code, body


def run_faults(faults, method, path):
    """A fault is a function of method and path. One that raises is used up."""
    for fault in list(faults):
        try:
            fault(method, path)
        except (Refusal, HangUp):
            faults.remove(fault)
            raise


@contextmanager
def serving(answer, tls_pem=None):
    """`answer(method, path, headers, body)` returns a status and bytes or JSON. Yields the port."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle_any(self):
            try:
                status, reply = answer(
                    self.command, self.path, self.headers, self.rfile.read(int(self.headers.get("Content-Length", 0)))
                )
            except HangUp:
                self.close_connection = True
                return
            data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

        def log_message(self, *_arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls_pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls_pem)
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
