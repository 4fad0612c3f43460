# ruff: noqa: RUF001
import html
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnwatch_core.events import MAX_TEXT_LENGTH
from turnwatch_core.files import read_dialogs
from turnwatch_core.redaction import mask_text
from turnwatch_core.unwrapping import unwrap_text

DIALOG_DIRECTORY = Path(__file__).with_name("wrapped_dialogs")
BODY = "Where is my order?"
ATTRIBUTION = "On Tue, 5 Jan 2027 at 09:12, Shop <help@example.com> wrote:"
SIGNATURE = "Kind regards,\nJane Doe\nCustomer Service Manager\nAcme Ltd | +44 20 7946 0958"
DISCLAIMER = (
    "This e-mail and any attachments are confidential and may be\n"
    "subject to copyright. If you are not the intended recipient, please\n"
    "delete it.\n\nUnauthorised use is prohibited and may lead to legal action."
)
ATTRIBUTIONS = [
    ATTRIBUTION,
    "On 1/5/27 9:12 AM, My Shop <me@example.com> wrote:",
    "On Tue, Jan 5, 2027 at 9:12 AM Shop <\nhelp@example.com> wrote:",
    "El mar, 5 ene 2027 a las 9:12, Shop (<help@example.com>) escribió:",
    "Em ter., 5 de jan. de 2027 às 09:12, Shop <help@example.com> escreveu:",
    "Le mar. 5 janv. 2027 à 09:12, Shop <help@example.com> a écrit\xa0:",
    "Am Di., 5. Jan. 2027 um 09:12 Uhr schrieb Shop <help@example.com>:",
    "Il giorno mar 5 gen 2027 alle ore 09:12 Shop <help@example.com> ha scritto:",
    "Op di 5 jan 2027 om 09:12 schreef Shop <help@example.com>:",
    "вт, 5 янв. 2027 г. в 09:12, Shop <help@example.com>:",
    "\u202bفي الثلاثاء، 5 يناير 2027 في 9:12 ص تمت كتابة ما يلي بواسطة <help@example.com>:\u202c",
    "मंगल, 5 जन॰ 2027, 9:12 am को Shop <help@example.com> ने लिखा:",
    "Shop <help@example.com> 于2027年1月5日周二 09:12写道：",
    "2027年1月5日(火) 9:12 Shop <help@example.com>:",
]
THREAD_HEADERS = [
    "-----Original Message-----\nFrom: Shop",
    "________________________________\nFrom: Shop\nSent: Tuesday\nTo: Jane\nSubject: Order",
    "De: Shop\nEnviado el: martes\nPara: Ana\nAsunto: Pedido",
    "De : Shop\nEnvoyé : mardi\nÀ : Anne\nObjet : Commande",
    "Von: Shop\nGesendet: Dienstag\nAn: Anna\nBetreff: Bestellung",
    "От: Shop\nОтправлено: вторник\nКому: Анна\nТема: Заказ",
    "发件人：Shop\n发送时间：星期二\n收件人：张伟\n主题：订单",
    "差出人: Shop\n送信日時: 火曜日\n宛先: 山田\n件名: 注文",
]
SIGNATURES = [
    SIGNATURE,
    f"{SIGNATURE}\n\n{DISCLAIMER}",
    f"{SIGNATURE}\nCONFIDENTIALITY NOTICE: This message is privileged. Do not forward it.",
    "Best regards, Jane Doe\nHead of customer support",
    "Thanks,\nJane",
    "Regards,\nJane\nCall Center Manager, Acme, 020 7946 0958. This e-mail is confidential.",
    "Regards,\nJane\nThis message is confidential.",
    "Please consider the environment before printing this email.",
    "-- \nJane Doe\nSenior support engineer, Acme\n12 High Street, London\nwww.example.com",
    "Jane Doe\nCustomer Service Manager\nTel: 020 7946 0958",
    "Sent from my iPhone",
    "Get Outlook for Android",
    "Von meinem iPhone gesendet",
    "iPhoneから送信",
    "发自我的iPhone",
    "Saludos cordiales,\nAna García\nGerente de atención al cliente\n\n"
    "Este mensaje es confidencial. Si no es el destinatario, elimínelo.",
    "Atenciosamente,\nAna da Silva\nGerente de atendimento\n\n"
    "Esta mensagem é confidencial e o seu uso é proibido.",
    "Cordialement,\nAnne Martin\nResponsable du service client\n\n"
    "Ce message est confidentiel. Toute diffusion est interdite.",
    "Mit freundlichen Grüßen\nAnna Müller\nLeiterin Kundenservice\nAcme GmbH\n\n"
    "Diese E-Mail enthält vertrauliche und rechtlich geschützte Informationen.",
    "Cordiali saluti,\nAnna Rossi\nResponsabile servizio clienti\n\n"
    "Questo messaggio è riservato al destinatario.",
    "Met vriendelijke groet,\nAnna de Vries\nManager klantenservice\n\n"
    "Dit bericht is vertrouwelijk en alleen bestemd voor de geadresseerde.",
    "С уважением,\nАнна Иванова\nМенеджер по работе с клиентами\n\n"
    "Это сообщение конфиденциально и предназначено только для адресата.",
    "مع خالص التحية،\nأحمد علي\nمدير خدمة العملاء\n\nهذه الرسالة سرية ومخصصة إلى المستلم فقط.",
    "सादर,\nराहुल शर्मा\nग्राहक सेवा प्रबंधक\n\nयह ईमेल गोपनीय है और केवल प्राप्तकर्ता के लिए है।",
    "此致\n敬礼\n张伟\n客服经理\n示例有限公司\n\n本邮件含有保密信息，仅限收件人使用。",
    "敬具\n山田 太郎\n株式会社サンプル 営業部\n\nこのメールは機密であり、宛先の方に限ります。",
]
REQUESTS = [
    "P.S. Get me a human",
    "Please Call Me Back",
    "manager please",
    "I want your manager",
    "Order 48213",
    "48213",
    "AGENT",
    "supervisor",
    "quiero hablar con un gerente",
    "转人工",
]
PLAIN_TEXTS = [
    "",
    "a < b and c > d",
    "<3 </3",
    "type <order number> or <link>, then <a few words>",
    "price > 20\nsize < 5",
    "filter by\n> 20 euros",
    "> is this all there is?",
    "> first\n> second",
    f"{ATTRIBUTION}\n> only a quotation",
    "still broken\n>:(",
    "Thanks",
    "Regards",
    f"{BODY}\nRegards",
    f"{BODY}\nThanks\nAgent",
    "Thanks,\n48213",
    "Thanks\nJane Doe\n12 High Street",
    "Hello\nThis email was confidential and went to the wrong recipient",
    f"Hello\nI need a person. {ATTRIBUTION}\n> old",
    "好的\n谢谢\n退货",
    "write to <jane@example.com>",
    "AT&T, R&D; https://example.com/?a=1&copy=2 &notes;",
    "f**k this s**t, card **** 1234, 2**3**4",
    "use `<b>bold</b>` for that",
    "<style>only hidden words</style>",
    "The error says:\n> card declined",
    "Your trip\nFrom: London\nTo: Paris\nDate: 5 January",
    "Hello\nOn 5 January 2027 your colleague wrote:\nrefund sent\nIt never came",
    "I got this:\nFrom: Shop\nDate: today\nSubject: Refund\nIs it real?",
    "The photo\nSent from my iPhone but it never arrived",
    "Hello\nThis email was confidential and you sent my data to the wrong recipient",
    "Ship it to\nJane Doe\n12 High Street\nLondon",
    "Your contact is:\nJane Doe\nAccount Manager\n+44 20 7946 0958",
    "  two lines \r\n\r\n with spacing\n",
]


@pytest.mark.parametrize("text", PLAIN_TEXTS)
def test_plain_text_is_unchanged(text):
    assert unwrap_text(text) == text


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ('<p class="a>b">Tom &amp; Jerry&#39;s</p><p>sh<b>op</b></p>', "Tom & Jerry's\nshop"),
        ("<ul>\n<li>one\n<li>two</ul>", "one\ntwo"),
        ("<style>p {}</style><script>f()</script><!-- x --><div>hi</div>", "hi"),
        ('<div style="display: none">preview</div><p>hi<o:p></o:p></p>', "hi"),
        ("<body>soft\nwrap<br>hard</body>", "soft wrap\nhard"),
        ("<b>Menu</b>\n1. Billing", "Menu\n1. Billing"),
        ("<table><tr><td>a</td><td>b</td></tr><tr><td>c</td></tr></table>", "a b\nc"),
        ("<p>a < b <3 <jane@example.com> <order id></p>", "a < b <3 <jane@example.com> <order id>"),
        ('<div><img src="photo.png"></div>', ""),
        ("&lt;p&gt;escaped&lt;/p&gt;", "escaped"),
        (
            "<speak><s>Hi.</s><s>Press<break/><say-as>1</say-as></s></speak>",
            "Hi. Press 1",
        ),
        ("<p>yes</p><blockquote>old<blockquote>older</blockquote></blockquote>no", "yes\nno"),
        ('yes<div class="gmail_quote">old</div>', "yes"),
        (
            f'<div class="gmail_quote"><div>{html.escape(ATTRIBUTION)}</div>'
            "<blockquote>Which?</blockquote><div>the red one</div></div>",
            "the red one",
        ),
        ('hi<div class="gmail_signature">Jane Doe<br>Sales Manager</div>', "hi"),
        ("See **[My Orders](https://example.com/orders)**.", "See My Orders."),
    ],
)
def test_markup_is_reduced_to_text(markup, expected):
    assert unwrap_text(markup) == expected


@pytest.mark.parametrize("attribution", [*ATTRIBUTIONS, "Shop wrote:", ""])
def test_quoted_lines_are_removed_and_inline_replies_kept(attribution):
    text = f"first\n\n{attribution}\n\n> Which?\n>\n> > old\nsecond\n> When?\nthird"
    assert unwrap_text(text).split() == ["first", "second", "third"]


@pytest.mark.parametrize("header", THREAD_HEADERS + ATTRIBUTIONS)
def test_a_thread_without_prefixes_is_removed(header):
    assert unwrap_text(f"{BODY}\n\n{header}\n\nSorry, I did not get that.") == BODY


@pytest.mark.parametrize("header", THREAD_HEADERS)
def test_a_reply_below_a_thread_is_kept_if_only_a_salutation_is_above(header):
    thread = f"{header}\n\nYour order has shipped."
    assert unwrap_text(f"Dear team,\n\n{thread}\n\nIt never came.").endswith("It never came.")
    assert unwrap_text(f"Thanks,\n\n{thread}") == "Thanks,"


@pytest.mark.parametrize("signature", SIGNATURES)
def test_a_signature_is_removed_and_a_request_below_it_kept(signature):
    assert unwrap_text(f"{BODY}\n\n{signature}") == BODY
    for request in REQUESTS:
        lines = unwrap_text(f"{BODY}\n{signature}\n{request}").split("\n")
        assert [line for line in lines if line] == [BODY, request]


def test_thanks_above_a_signature_is_kept_as_the_message():
    assert unwrap_text("Thanks!\nJane Doe\nCustomer Service Manager") == "Thanks!"
    assert unwrap_text(f"Thanks\n\n{SIGNATURE}") == "Thanks"


@pytest.mark.parametrize("name", ["email_quoted_history", "intercom_html_class", "ssml_bot"])
def test_a_wrapped_file_equals_the_control(name):
    wrapped, control = (
        list(read_dialogs(DIALOG_DIRECTORY / f"{stem}.jsonl")) for stem in (name, "control")
    )
    assert wrapped == control


@given(
    st.sampled_from([BODY, "Thanks", "Jane Doe", "a < b", *REQUESTS]),
    st.sampled_from(SIGNATURES),
    st.sampled_from(["", *(f"{line}\n> old" for line in ATTRIBUTIONS), *THREAD_HEADERS]),
    st.sampled_from(["\n", "\r\n", "<br>"]),
)
@settings(max_examples=300)
def test_combined_wrappers_leave_the_body(body, signature, thread, newline):
    text = f"{body}\n\n{signature}\n\n{thread}"
    text = html.escape(text) if newline == "<br>" else text
    assert unwrap_text(text.replace("\n", newline)) == body


FRAGMENTS = [
    *"\n".join(PLAIN_TEXTS + SIGNATURES + THREAD_HEADERS + ATTRIBUTIONS + REQUESTS).split("\n"),
    *["<p>", "</p>", "<br>", "<blockquote>", "<!--", "&amp;", "lt;", "**", "[a](https://b)"],
]
MIXED_TEXTS = st.lists(
    st.tuples(st.sampled_from(FRAGMENTS) | st.text(max_size=3), st.sampled_from(["\n", " ", ""])),
    max_size=12,
).map(lambda pairs: "".join(fragment + separator for fragment, separator in pairs))


@given(MIXED_TEXTS)
@settings(max_examples=500)
def test_a_second_ingress_changes_nothing(text):
    unwrapped = unwrap_text(text)
    assert unwrap_text(unwrapped) == unwrapped
    stored = mask_text(unwrapped)
    assert unwrap_text(stored) == stored


@given(MIXED_TEXTS.filter(lambda text: "<" not in text and text.strip()))
def test_text_is_never_reduced_to_nothing(text):
    assert unwrap_text(text).strip()


@pytest.mark.parametrize(
    "unit",
    ["<div>", "<a ", '<a x="', "<!--", "[", "**a", "amp;", "On ", "> a\nb\n", "From:\n", "--\n"],
)
def test_maximum_length_input_reaches_a_fixed_point(unit):
    text = ("<br>&" + unit * MAX_TEXT_LENGTH)[:MAX_TEXT_LENGTH]
    unwrapped = unwrap_text(text)
    assert unwrap_text(unwrapped) == unwrapped
