"""What each service receives, held to the limits and formats in its documentation."""

import html

import pytest

from tests.notifications.services import SECRETS, SMTP_PASSWORD, make_target
from turnwatch_core.errors import UnavailableError
from turnwatch_core.notifications.messages import Attachment, Content, Notification
from turnwatch_core.notifications.targets import Target
from turnwatch_streams.delivery.notifications.channels import send_message

HOSTILE = '<!channel> <@U1> <at>all</at> *b* [x](http://e.test) <b>&"\\ {{link}} =1+1 退款'
LINK = "https://c.test/tw/#/dialog?dialog=a&episode=1"


def send(target, title=HOSTILE, body=HOSTILE, kind="firing", attachment=None):
    content = Content(title, body, "/dialog?dialog=a&episode=1", "error")
    [recipient] = target.get("recipients", [""])
    notification = Notification("ops", kind, "wait-1", 0, content, recipient)
    send_message(Target(**target), notification, content, attachment)


def test_slack_gets_plain_text_and_one_link(vendors):
    send(make_target("slack"))
    url, payload = vendors.calls[-1]
    [attachment] = payload["attachments"]
    title, body, link = (block["text"] for block in attachment["blocks"])
    assert url == SECRETS["slack"]
    assert title["type"] == body["type"] == "plain_text"
    for text in (title["text"], body["text"], attachment["fallback"]):
        assert html.unescape(text) == HOSTILE
        assert not {"<", ">"} & set(text)
    assert link["text"] == f"<{html.escape(LINK)}|Open in Turnwatch>"


def test_teams_gets_text_runs_which_have_no_markup_and_no_mentions(vendors):
    send(make_target("teams"))
    url, payload = vendors.calls[-1]
    [attachment] = payload["attachments"]
    card = attachment["content"]
    assert url == SECRETS["teams"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    runs = [run for block in card["body"] for run in block["inlines"]]
    assert [(run["type"], run["text"]) for run in runs] == [("TextRun", HOSTILE)] * 2
    assert "msteams" not in card  # where mentions are declared
    assert [action["url"] for action in card["actions"]] == [LINK]


def test_pagerduty_resolves_the_incident_that_it_triggered(vendors):
    target = make_target("pagerduty", region="eu")
    send(target)
    send(target, kind="resolved")
    (url, trigger), (_, resolve) = vendors.calls[-2:]
    assert url == "https://events.eu.pagerduty.com/v2/enqueue"
    assert (trigger["event_action"], resolve["event_action"]) == ("trigger", "resolve")
    assert trigger["dedup_key"] == resolve["dedup_key"]
    assert trigger["routing_key"] == resolve["routing_key"] == SECRETS["pagerduty"]
    assert trigger["links"] == [{"href": LINK}]
    assert trigger["payload"] == {
        "summary": HOSTILE,
        "severity": "critical",
        "source": "Turnwatch",
        "component": "wait",
        "custom_details": {"detail": HOSTILE},
    }


def test_long_texts_are_cut_to_each_limit(vendors):
    for kind in ("slack", "pagerduty"):
        send(make_target(kind), "&" * 5000, "x" + "&" * 5000)
    (_, slack), (_, pagerduty) = vendors.calls[-2:]
    for block in slack["attachments"][0]["blocks"]:
        assert 0 < len(block["text"]["text"]) <= 3000
    assert slack["attachments"][0]["blocks"][1]["text"]["text"].endswith("&amp;")
    assert len(pagerduty["payload"]["summary"]) <= 1024


@pytest.mark.parametrize("kind", SECRETS)
def test_a_failure_names_its_cause_and_no_secret(vendors, monkeypatch, kind):
    monkeypatch.setattr(vendors, "error_status", 404)
    with pytest.raises(UnavailableError, match="404") as failure:
        send(make_target(kind))
    assert SECRETS[kind][-12:] not in str(failure.value)


def test_an_email_is_plain_text_and_takes_no_header_from_it(mailpit):
    title = f"x\r\nBcc: thief@example.com\r\n\r\n{HOSTILE}"
    report = Attachment("report.html", "<p>退款</p>")
    send(mailpit.make_target("a@example.com"), title, f"{HOSTILE}\n.\nQUIT", attachment=report)
    [message] = mailpit.list_messages("a@example.com")
    assert message["Subject"] == f"[Turnwatch] x Bcc: thief@example.com {HOSTILE}"
    assert (message["Bcc"], message["HTML"]) == ([], "")
    assert message["From"] == {"Name": "Turnwatch", "Address": "turnwatch@example.com"}
    assert message["Text"].splitlines()[2:] == [HOSTILE, ".", "QUIT", "", LINK]
    [part] = message["Attachments"]
    assert (part["FileName"], part["ContentType"]) == ("report.html", "text/html")
    assert mailpit.get(f"message/{message['ID']}/part/{part['PartID']}").text == report.html


def test_an_smtp_failure_names_its_cause(mailpit, monkeypatch):
    with pytest.raises(UnavailableError, match=r"^The SMTP server answered 535 ") as failure:
        send(mailpit.make_target("b@example.com", secret=SMTP_PASSWORD + "-wrong"))
    assert SMTP_PASSWORD not in str(failure.value)
    with pytest.raises(UnavailableError, match=r"answered 550 .* unavailable$"):
        send(mailpit.make_target("b@elsewhere.test"))
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        send(mailpit.make_target("b@example.com"))
    assert mailpit.list_messages("b@example.com") == []
