"""Starts web servers on loopback, for tests to reach through the gateway."""

import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Page:
    body: str | bytes = ""
    type: str | None = "text/html"
    status: int = 200
    headers: dict = field(default_factory=dict)


def redirect(location, status=302):
    return Page(status=status, headers={"Location": location})


class Site:
    """Serves `pages` by path. A page may be a function of the handler. `seen` has every request."""

    def __init__(self, pages=None, host="127.0.0.2", context: ssl.SSLContext | None = None):
        self.pages, self.seen = dict(pages or {}), []
        site = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def answer(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                site.seen.append(Seen(self.command, self.path, self.headers, self.body))
                page = site.pages.get(self.path.partition("?")[0], site.pages.get("*"))
                if callable(page):
                    page = page(self)
                elif not page:
                    page = Page("Gone.", status=404)
                # A function that has sent its own answer returns None.
                if page is not None:
                    self.send(page if isinstance(page, Page) else Page(page))

            def send(self, page):
                body = page.body.encode() if isinstance(page.body, str) else page.body
                self.send_response(page.status)
                kind = {"Content-Type": page.type} if page.type else {}
                for name, value in {**kind, "Content-Length": len(body), **page.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

            do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer((host, 0), Handler)
        self.server.handle_error = lambda *_: None
        if context:
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        self.host, self.port = host, self.server.server_port
        self.url = f"{'https' if context else 'http'}://{host}:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def paths(self):
        return [request.path for request in self.seen]

    def close(self):
        self.server.shutdown()
        self.server.server_close()


@dataclass
class Seen:
    method: str
    path: str
    headers: object
    body: bytes
