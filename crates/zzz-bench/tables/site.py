"""site.py KIND SIZE: serves a site on loopback that has one thing of that size, and prints its address."""

import gzip
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KIND, SIZE = sys.argv[1], int(sys.argv[2])


def link(path: str) -> bytes:
    return f'<a href="{path}">a</a>'.encode()


def answer(path: str) -> tuple[int, dict[str, str], bytes]:
    html = {"Content-Type": "text/html"}
    match KIND, path.split("-"):
        case "robots", ["/robots.txt"]:
            rule = b"\nDisallow: /end"
            return 200, {}, b"User-agent: *\n".ljust(SIZE - len(rule), b"#") + rule
        case _, ["/robots.txt"]:
            return 404, {}, b""
        case "gzip", ["/"]:
            return 200, html, link("unpacked")
        case "gzip", ["/unpacked"]:
            return 200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(SIZE), 1)
        case "address", ["/"]:
            return 200, html, link(f"{URL}long".ljust(SIZE, "x"))
        case "redirects", ["/"]:
            return 200, html, link(f"hop-{SIZE}")
        case "redirects", ["/hop", left] if left != "0":
            return 302, {"Location": f"/hop-{int(left) - 1}"}, b""
        case "page", ["/"]:
            return 200, html, link("end").rjust(SIZE)
        case "robots", ["/"]:
            return 200, html, link("end")
        case "pages", ["/"]:
            return 200, html, b"".join(link(f"page{number}") for number in range(SIZE))
    return 200, {"Content-Type": "text/plain"}, b"a file"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        status, headers, body = answer(self.path)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
URL = f"http://127.0.0.1:{server.server_port}/"
print(URL, flush=True)
server.serve_forever()
