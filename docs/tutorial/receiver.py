"""The tutorial's webhook receiver: it verifies each request's signature and prints the event."""

import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from standardwebhooks import Webhook, WebhookVerificationError

SETTINGS = tomllib.loads(Path("turnwatch.toml").read_text())["webhooks"]["platform"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            event = Webhook(SETTINGS["secret"]).verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_error(401)
            return
        if event["type"] == "dialog.handoff":  # a real platform transfers the customer here
            handoff = event["data"]
            reasons = "; ".join(handoff["reasons"])
            print(f"Transfer {handoff['source_dialog_id']} to {handoff['agent_id']}: {reasons}")
        self.send_response(204)
        self.end_headers()


server = HTTPServer(("127.0.0.1", urlsplit(SETTINGS["url"]).port or 80), Handler)
print(f"Listening at {SETTINGS['url']}")
server.serve_forever()
