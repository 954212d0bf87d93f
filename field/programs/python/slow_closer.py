"""A threaded HTTP server that takes two seconds to tidy up after each connection."""

import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        body = b'{"registered": true}'
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def finish(self) -> None:
        time.sleep(2)
        super().finish()


ThreadingHTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
