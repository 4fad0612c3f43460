"""One dialog in the shapes that other tools export."""

import csv
import io
import json
import unicodedata
from contextlib import suppress

import pytest

from tests.support.platforms import PLATFORMS, replace_each_value
from turnwatch_core.errors import InputError
from turnwatch_core.files import FileReport, Layout, read_dialogs

EXCHANGES = [("Où est my parcel?", "Say again?"), ("my parcel", "Say again?")]
EXPECTED = [turn for texts in EXCHANGES for turn in zip(("user", "bot"), texts, strict=True)]
TIMES = [f"2027-01-14T09:30:0{second}Z" for second in range(4)]


@pytest.fixture
def read(tmp_path):
    def read(content, layout=None):
        """Text is a table, a list is JSON Lines, and anything else one indented JSON document."""
        path, report = tmp_path / ("a.csv" if isinstance(content, str) else "a.json"), FileReport()
        if isinstance(content, list):
            content = "\n".join(map(json.dumps, content))
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return list(read_dialogs(path, layout, report=report)), " ".join(report.format_lines())

    return read


def format_table(header, rows):
    text = io.StringIO()
    csv.writer(text).writerows([header.split(","), *rows])
    return text.getvalue()


def make_rows(user="user", bot="bot"):
    return [[7, user if role == "user" else bot, text] for role, text in EXPECTED]


def make_turns(role_key, text_key, user="user", bot="bot"):
    return [{role_key: role, text_key: text} for _, role, text in make_rows(user, bot)]


MESSAGES = [
    {"role": "system", "content": "Be brief."},
    *make_turns("role", "content", bot="assistant"),
]
TABLE = format_table("dialog_id,role,text", make_rows())
SHAPES = {
    "text under content": [{"dialog_id": 7, "turns": make_turns("role", "content")}],
    "text under message": [{"dialog_id": 7} | turn for turn in make_turns("role", "message")],
    "other speakers": [{"dialog_id": 7, "turns": make_turns("role", "text", "Customer", "AI")}],
    "other keys": {
        "conversations": [
            {"id": 7, "created_at": TIMES[0], "messages": make_turns("speaker", "body", "caller")}
        ]
    },
    "nested keys": tuple(
        {"conversation_id": 7, "author": {"type": role}, "content": {"text": text}}
        for role, text in EXPECTED
    ),
    "sharegpt": [{"conversations": make_turns("from", "value", "human", "gpt")}],
    "openai": [{"messages": MESSAGES}],
    "openai array": tuple(MESSAGES),
    "openai requests": [{"thread_id": 7, "messages": MESSAGES[:end]} for end in (2, 4, 5)],
    "rasa tracker": {
        "sender_id": "s",
        "events": [
            turn | {"timestamp": 1.8e9 + at} for at, turn in enumerate(make_turns("event", "text"))
        ],
    },
    "bot framework": {
        "activities": [
            {"type": "message", "from": {"role": role}, "conversation": {"id": "c"}, "text": text}
            for role, text in EXPECTED
        ]
    },
    "amazon connect": [
        {
            "ContactId": "c",
            "Transcript": make_turns("ParticipantRole", "Content", "CUSTOMER", "SYSTEM"),
        }
    ],
    "retell": [{"call_id": "c", "transcript_object": make_turns("role", "content", bot="agent")}],
    "lex": [
        {"messageVersion": "1.0", "sessionId": "s", "inputTranscript": text, "botResponse": reply}
        for text, reply in EXCHANGES
    ],
    "watson log": {
        "logs": [
            {
                "session_id": "s",
                "request": {"input": {"text": text}},
                "response": {"output": {"generic": [{"text": reply}]}},
            }
            for text, reply in EXCHANGES
        ]
    },
    "watson table": format_table(
        "conversation_id,dialog_turn_counter,input.text,output.text",
        [[7, index, *texts] for index, texts in enumerate(EXCHANGES)],
    ),
    "langfuse, newest first": format_table(
        "timestamp,sessionId,input,output",
        [
            [TIMES[1], 7, json.dumps({"messages": MESSAGES[:4]}), json.dumps(MESSAGES[4])],
            [TIMES[0], 7, *map(json.dumps, EXCHANGES[0])],
        ],
    ),
    "agent is the bot": format_table("call_id,role,content", make_rows(bot="agent")),
    "system is the bot": format_table("dialog,role,text", make_rows(bot="system")),
    "system beside a bot": TABLE + "7,system,Pat joined\n",
    "totals row": TABLE + "Total,,4\n",
    "full-width speaker": TABLE.replace("user", "\uff55\uff53\uff45\uff52"),
    "nfd": unicodedata.normalize("NFD", TABLE),
    "intercom": format_table(
        "conversation_id,author_type,body,part_type",
        [[*row, "comment"] for row in make_rows("lead")]
        + [
            [7, "admin", "Watch this one", "note"],
            [7, "admin", "", "assignment"],
            [7, "bot", "", "close"],
        ],
    ),
    "chatwoot": format_table(
        "conversation_id,sender_type,content,private,status",
        [[*row, "f", "sent"] for row in make_rows("Contact", "AgentBot")]
        + [[7, "User", "Watch this one", "t", "sent"], [7, "", "Resolved by Pat", "f", "sent"]],
    ),
} | {
    platform.name + " payloads": platform.build_payloads(1, EXCHANGES)[1]
    for platform in PLATFORMS
    if platform.name != "twilio"
}


@pytest.mark.parametrize("name", SHAPES)
def test_an_export_is_read_without_options(read, name):
    [dialog], _ = read(SHAPES[name])
    assert [(turn.role, turn.text) for turn in dialog.turns] == EXPECTED
    assert len({turn.turn_id for turn in dialog.turns}) == len(EXPECTED)


def test_messages_keep_their_own_times_and_tool_calls(read):
    dated = [message | {"created_at": TIMES[0]} for message in MESSAGES]
    assert read([{"id": 7, "messages": dated}])[0][0].turns[0].timestamp == 1_799_919_000
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find"}}]}
    result = {"role": "tool", "tool_call_id": "c", "content": "Error: timeout"}
    [dialog], _ = read([{"channel": "web", "messages": [MESSAGES[1], call, result, MESSAGES[2]]}])
    assert [call.status for call in dialog.turns[1].tool_calls] == ["error"]


@pytest.mark.parametrize("has_request_row", [False, True])
def test_a_tools_row_is_a_call_on_the_next_reply(read, has_request_row):
    request = [7, "assistant", "", "", '[{"name": "find", "arguments": {"order": 1}}]']
    rows = [
        [7, "user", "Where is it?"],
        *[request] * has_request_row,
        [7, "tool", "Error: timeout", "find"],
        [7, "tool", '{"eta": 2}', "track"],
        [7, "assistant", "In two days."],
    ]
    [dialog], _ = read(format_table("dialog,role,text,tool name,tool_calls", rows))
    assert [turn.text for turn in dialog.turns] == ["Where is it?", "In two days."]
    calls = [(call.name, call.status) for call in dialog.turns[1].tool_calls]
    assert calls == [("find", "error"), ("track", "ok")]


def test_chatwoots_user_is_staff(read):
    [dialog], report = read("dialog,sender_type,text\n1,Contact,a\n1,AgentBot,b\n1,User,c")
    assert [turn.role for turn in dialog.turns] == ["user", "bot", "agent"]
    assert "'user' is read as a human agent" in report


def test_a_layout_overrides_an_inferred_speaker(read):
    [dialog], report = read(SHAPES["agent is the bot"], Layout.parse(["agent=agent"]))
    assert dialog.turns[1].role == "agent" and "speaker" not in report


CALLS = """\
Session,Speaker,Utterance,ANI,Confidence,Recognition Result,Type,Result,Site
1,Caller,pay my bell,2025550143,41,No Match,speech,routed,Leeds
"""


def test_a_call_export_is_read_as_calls_and_reported(read):
    [dialog], report = read(CALLS)
    [turn] = dialog.turns
    assert (turn.channel, turn.asr_confidence, turn.status) == ("ivr", 0.41, "no_match")
    assert "'ANI' as customer_id, 'Confidence' as asr_confidence" in report
    assert "Ignored 'Result', 'Site'." in report and "Read as phone calls" in report


def test_the_channel_can_be_named(read):
    assert read(CALLS, Layout(channel="chat"))[0][0].turns[0].channel == "chat"
    assert read(SHAPES["openai"], Layout(channel="ivr"))[0][0].turns[0].channel == "ivr"


def test_a_loose_heading_whose_cells_do_not_fit_is_ignored(read):
    _, report = read("dialog,role,text,confidence\n1,user,a,0.5\n1,user,b,high")
    assert "Ignored 'confidence'" in report and "because of 'high'" in report


def test_an_ivr_row_has_its_prompt_first(read):
    [dialog], _ = read(
        "call id,prompt,utterance,status\n1,Your PIN?,,no input\n1,Topic?,billing,ok"
    )
    assert [(turn.role, turn.status) for turn in dialog.turns] == [
        *[("bot", None), ("user", "no_input")],
        *[("bot", None), ("user", "ok")],
    ]


def test_events_are_split_by_bot_and_revised(read):
    turn = {"dialog_id": 7, "role": "user", "turn_id": 1, "bot_id": "a"}
    events = [turn | {"text": "my", "final": False}, turn | {"text": "my parcel", "revision": 1}]
    events += [turn | {"text": "my pass"}, turn | {"text": "hello", "bot_id": "b"}]
    dialogs, _ = read(events)
    assert [[turn.text for turn in dialog.turns] for dialog in dialogs] == [
        ["my parcel"],
        ["hello"],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"dialog_id": 7, "turns": make_turns("role", "words")}], "any text.*Ignored 'words'"),
        ([{"ref": 7, "who": "user", "words": "a"}], "dialog_id.* among 'ref', 'who', 'words'"),
        ("dialog,role,text,words,status\n1,user,,a,ok", "any text.*Ignored 'words'"),
        ("dialog,role,text\n1,bot,a", "no turn is the customer's"),
        ("dialog,role,text\n1,user,a\n1,system,b\n1,agent,c", "who is 'system'"),
        ("1/5/27, 2:00 PM - Shop: Hello", "plain-text chat log"),
        ("[05.01.27, 14:00:03] Shop: Hello", "plain-text chat log"),
        ([{"sender_id": "s", "event": "user"}], "line 1, read as Rasa events.*timestamp"),
    ],
)
def test_a_file_that_would_be_misread_is_rejected(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("value", [None, [{}], {"role": []}])
def test_a_damaged_export_is_read_or_rejected(read, value):
    for shape in SHAPES.values():
        if not isinstance(shape, str):
            is_lines = isinstance(shape, list)
            for damaged in replace_each_value(shape[-1] if is_lines else shape, value):
                with suppress(InputError):
                    read([damaged] if is_lines else damaged)
