"""Customers who ask for a person and then wait, and whether the receiver heard of each once."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from tests.support.pipeline import make_request

_REQUEST_INTERVAL_SECONDS = 0.5
_DELIVERY_TIMEOUT_SECONDS = 180  # more than one round of attempts


class Requester(threading.Thread):
    """Its dialogs never end and never repeat the request, so only a delivery can serve them."""

    def __init__(self, sender):
        super().__init__(daemon=True)
        self.dialog_ids = []
        self.finishing = threading.Event()
        self._sender = sender

    def run(self):
        while not self.finishing.wait(_REQUEST_INTERVAL_SECONDS):
            dialog_id = f"waiting-{self._sender.name}-{len(self.dialog_ids)}"
            self._sender.send([make_request(dialog_id, turn_id="t0")])
            self.dialog_ids.append(dialog_id)


@dataclass
class DeliveryCounts:
    waiting_customers: int
    stranded_customers: int  # no call about them was answered with 204
    delivered_handoffs: int  # of all the traffic
    doubled_handoffs: int  # under a second `webhook-id`, which a receiver would not drop
    failed_calls: int

    @property
    def is_exact(self):
        return self.waiting_customers > 0 and self.stranded_customers + self.doubled_handoffs == 0


def finish_requests(requesters, receiver):
    """Returns the waiting customers' dialog ids, once all are delivered or the time is up."""
    for requester in requesters:
        requester.finishing.set()
        requester.join()
    dialog_ids = {dialog_id for requester in requesters for dialog_id in requester.dialog_ids}
    deadline = time.monotonic() + _DELIVERY_TIMEOUT_SECONDS
    while count_deliveries(dialog_ids, receiver).stranded_customers and time.monotonic() < deadline:
        time.sleep(0.5)
    return dialog_ids


def count_deliveries(waiting_ids, receiver):
    calls = [call for call in receiver.calls if call[1]["type"] == "dialog.handoff"]
    webhook_ids, served_ids = defaultdict(set), set()
    for webhook_id, payload, status in calls:
        dialog_id, handoff_id = payload["data"]["dialog_id"], payload["data"]["handoff_id"]
        if status == 204:
            served_ids.add(dialog_id)
            # A waiting customer has one need, whatever ids it gets. Other dialogs may have several.
            webhook_ids[dialog_id if dialog_id in waiting_ids else handoff_id].add(webhook_id)
    return DeliveryCounts(
        waiting_customers=len(waiting_ids),
        stranded_customers=len(waiting_ids - served_ids),
        delivered_handoffs=len(webhook_ids),
        doubled_handoffs=sum(len(ids) > 1 for ids in webhook_ids.values()),
        failed_calls=sum(status != 204 for _, _, status in calls),
    )
