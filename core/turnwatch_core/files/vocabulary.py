"""The words that exports use for our fields and their values."""

import re
import unicodedata
from functools import lru_cache

from turnwatch_core.dialogs import TurnLabels
from turnwatch_core.events import Labels, Turn

_NOT_A_LETTER = re.compile(r"[\W_]+")


def normalise_word(word: str) -> str:
    """Without case, spaces or punctuation, so that `Conversation ID` is `conversation_id`."""
    return _NOT_A_LETTER.sub("", unicodedata.normalize("NFKC", word).casefold())


def _index_synonyms(**words: str) -> dict[str, str]:
    """Each plain spelling, with the name it stands for."""
    return {
        normalise_word(word): name
        for name, others in words.items()
        for word in (name, *others.split(","))
        if word
    }


ROLES = ("user", "bot", "agent")
TEXT_FIELDS = ("text", "user_text", "bot_text")
EVENT_FIELDS = {name for kind in (Turn, TurnLabels, Labels) for name in kind.__struct_fields__}
_COLUMN_FIELDS = EVENT_FIELDS - {"arrival", "resent", "stamps", "revision", "final"} | {
    *("offset", "date", "position", "csat")
}

HEADINGS = {normalise_word(name): name for name in _COLUMN_FIELDS} | _index_synonyms(
    dialog_id="dialog,dialogue,dialogue id,conversation,conversation id,conv id,session,"
    "session id,chat id,call id,call sid,thread id,ticket id,interaction id,contact id",
    role="speaker,sender,sender type,author,author type,from,participant,actor,direction",
    text="message,message text,message body,content,body,utterance,transcript",
    turn_id="message id,utterance id",
    timestamp="time,datetime,created,created at,sent,sent at,time sent,message time",
    position="turn,turn index,turn number,turn position,sequence",
    customer_id="user id,visitor id,caller id",
    outcome="resolution,resolved,solved",
    category="topic",
    handoff="handover,escalate",
)

# Headings that can mean something else, best first. One counts only if no heading above gives
# its field, and only if all its cells fit.
LOOSE_HEADINGS = {
    field: [normalise_word(word) for word in words.split(",")]
    for field, words in {
        "dialog_id": "contact sid,conversation sid,call,ucid,room,response context conversation id,"
        "id",
        "role": "speaker role,participant role,sender role,author role,from role,speaker type,"
        "participant type,user type,message type,type,source",
        "text": "message content,transcription,recognized text,recognised text,speech result,value",
        "user_text": "user text,user message,user input,user utterance,user query,customer message,"
        "input text,input transcript,input,question,query,request,utterance,message,text,prompt",
        "bot_text": "bot text,bot message,bot response,bot reply,assistant message,output text,"
        "assistant response,agent response,output,answer,response,reply,completion,prompt",
        "timestamp": "request timestamp,request time,message timestamp,event time,absolute time",
        "bot_timestamp": "bot timestamp,response timestamp",
        "offset": "seconds from start",
        "position": "dialog turn counter",
        "customer_id": "ani,caller number,from number,customer number",
        "intent": "intent name,detected intent,top intent",
        "tool_name": "tool name,function name,tool",
        "status": "recognition result,recognition status,match type,result",
        "confidence": "confidence,confidence score,recognition confidence",
        "modality": "input mode,input type",
        "kind": "kind,part type,message type,event type,entry type,record type,row type,type",
        "private": "private,is private,internal,is internal,private note",
        "public": "public,is public",
    }.items()
}
FIELDS = sorted({*_COLUMN_FIELDS, *LOOSE_HEADINGS})
_ANY_HEADINGS = {
    word: field for field, words in reversed(LOOSE_HEADINGS.items()) for word in words
} | HEADINGS

CALL_HEADINGS = _index_synonyms(
    ivr="call id,call sid,ani,dnis,caller id,caller number,asr confidence,barge in,dtmf,grammar,"
    "recognition result,speech result,ucid"
).keys()
NON_TURN_KINDS = _index_synonyms(
    note="private note,internal note,note and reopen,note and unsnooze,whisper,internal,private,"
    "activity,system,system message,typing,trace"
).keys()

WORDS = {
    "role": _index_synonyms(
        user="customer,client,visitor,caller,contact,end user,guest,lead,inbound,incoming",
        bot="assistant,chatbot,virtual agent,virtual assistant,ai,ai agent,ivr,agent bot,"
        "custom bot,captain assistant,model,gpt",
        agent="human agent,live agent,operator,advisor,representative,admin,staff,supervisor",
        tool="function,tool result,tool call result",
        skip="note,private note,developer,tool call,tool calls,tool call invocation,"
        "node transition",
    ),
    "channel": _index_synonyms(
        chat="web,webchat,widget,app,messaging,sms,whatsapp,messenger,facebook,telegram,slack",
        ivr="voice,phone,call,telephone",
    ),
    "status": _index_synonyms(
        ok="success,match,recognized,recognised",
        no_match="fallback,rejected",
        no_input="silence",
        error="",
    ),
    "modality": _index_synonyms(text="", speech="voice", dtmf="keypad"),
    "expected_modality": _index_synonyms(text="", speech="voice", dtmf="keypad"),
    "activity_type": _index_synonyms(
        question="", announcement="", confirmation="", reprompt="", wait=""
    ),
    "sentiment": _index_synonyms(negative="", neutral="", positive=""),
    "outcome": _index_synonyms(
        not_solved="unsolved,unresolved,not resolved,failed,no,false,0",
        partially_solved="partial,partially resolved",
        solved="resolved,success,yes,true,1",
    ),
    "satisfaction": _index_synonyms(unsatisfied="dissatisfied", met="neutral", satisfied=""),
    "verdict": _index_synonyms(right_call="", false_alarm=""),
}


@lru_cache(4096)
def get_field(heading: str) -> str | None:
    """The field that a heading or a JSON key most likely holds."""
    return _ANY_HEADINGS.get(normalise_word(heading))
