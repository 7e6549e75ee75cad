"""A mock of an OpenAI-compatible server, on loopback. Its caption is a checksum of the frames that it is sent."""

import json
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, finish="stop"):
    return 200, {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish}]}


def refusal(status, message):
    return status, {"error": {"message": message}}


class ChatServer(ThreadingHTTPServer):
    """`answer(number, request)` may give a status and a body in place of the usual ones, or wait for `closing`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.lock, self.closing = [], threading.Lock(), threading.Event()
        self.answer = lambda number, request: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        images = [part["image_url"]["url"] for part in request["messages"][0]["content"] if "image_url" in part]
        request |= {
            "key": self.headers["Authorization"],
            "caption": f"Picture {zlib.crc32(str(images).encode())} moves.",
        }
        with self.server.lock:
            number = len(self.server.requests)
            self.server.requests.append(request)
        status, body = self.server.answer(number, request) or completion(request["caption"])
        with suppress(OSError):  # the client may have gone
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
