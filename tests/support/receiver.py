"""A webhook receiver on loopback."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_dHVybndhdGNoLXRlc3Qtc2VjcmV0LTAxMjM0NTY3ODk="


class Receiver(ThreadingHTTPServer):
    """Keeps `(webhook id, payload, status)` for each call whose signature holds."""

    request_queue_size = 128  # past the default of 5, a burst's connections wait for seconds

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status = 204
        self.delay_seconds = 0
        self.answering = threading.Event()
        self.answering.set()
        self.calls = []
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.config = f'[webhooks.test]\nurl = "{self.url}"\nsecret = "{SECRET}"\n'

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def get_calls(self, dialog_id):
        return [call for call in self.calls if call[1]["data"].get("dialog_id") == dialog_id]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        payload = Webhook(SECRET).verify(body, dict(self.headers))
        self.server.calls.append((self.headers["webhook-id"], payload, status))
        self.server.answering.wait()
        time.sleep(self.server.delay_seconds)
        with suppress(ConnectionError):  # the caller has died, or cancelled the delivery
            self.send_response(status)
            self.end_headers()

    def log_message(self, *_):
        pass
