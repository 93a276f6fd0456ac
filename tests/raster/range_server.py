"""Serves a folder by range on loopback. A URL's first part says how the server behaves."""

import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Thread


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        mood, _, name = self.path.split("?")[0].lstrip("/").partition("/")
        file = self.server.folder / name
        if mood == "flaky" and next(self.server.requests) % 3 == 0:
            return self.answer(503)
        if mood == "forbidden" or not file.is_file():
            return self.answer(403 if mood == "forbidden" else 404)
        data = file.read_bytes()
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            return self.answer(200, data)
        start, end = int(wanted[1]), min(int(wanted[2]), len(data) - 1)
        if (self.server.folder / "outage").exists() and start:
            return self.answer(500)
        return self.answer(206, data[start : end + 1], f"bytes {start}-{end}/{len(data)}")

    def answer(self, status, body=b"", part=None):
        with (self.server.folder / "requests.log").open("a") as log:
            print(len(body) if self.command == "GET" else 0, file=log)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Accept-Ranges", "bytes")
        if part:
            self.send_header("Content-Range", part)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.requests = folder, count()
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
