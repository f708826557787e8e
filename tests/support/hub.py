"""A Hugging Face hub on loopback that serves files from memory."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c" * 40  # what a branch points to


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # (repository, revision, path) -> bytes
        self.requests = []  # (path, headers)
        self.in_transit = lambda data: data
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._answer()

    def do_GET(self):
        self.wfile.write(self.server.in_transit(self._answer()))

    def _answer(self):
        self.server.requests.append((self.path, self.headers))
        status, data, commit = 403, b"", COMMIT
        listing = []
        for (repository, revision, path), content in self.server.files.items():
            if self.path == f"/{repository}/resolve/{revision}/{path}":
                status, data, commit = 200, content, revision if len(revision) == 40 else COMMIT
            if self.path.startswith(f"/api/models/{repository}/tree/{revision}"):
                listing.append({"type": "file", "path": path, "size": len(content), "oid": COMMIT})
        if "Range" in self.headers:  # a download that breaks off cannot be resumed
            status, data = 503, b""
        if listing:
            status, data = 200, json.dumps(listing).encode()
        self.send_response(status)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data

    def log_message(self, *arguments):
        pass
