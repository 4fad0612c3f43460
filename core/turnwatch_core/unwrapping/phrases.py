# ruff: noqa: RUF001
"""The wording of e-mail conventions in en, es, pt, fr, de, it, nl, ru, ar, hi, zh and ja.

Patterns are lower case, as `normalize_line` returns, and list the languages in that order.
"""

import re

_DIRECTION_MARKS = re.compile("[\u200e\u200f\u202a-\u202e\ufeff]")


def normalize_line(line: str) -> str:
    return " ".join(_DIRECTION_MARKS.sub("", line).lower().replace("’", "'").split())


def _compile_terms(words: str, substrings: str) -> re.Pattern[str]:
    r"""`substrings` is for Arabic, Devanagari, Chinese and Japanese, where `\b` is unreliable."""
    return re.compile(rf"\b(?:{words})\b|{substrings}")


def _compile_header(names: str) -> re.Pattern[str]:
    return re.compile(rf"\*?(?:{names}) ?[:：]")


# Quoted threads

ATTRIBUTION_START = re.compile(r"(?:on|el|em|no dia|le|am|il|op) |\w\w, |في |\d|在 ?\d")
ATTRIBUTION_VERB = _compile_terms(
    "wrote|escribió|escreveu|a écrit|schrieb|ha scritto|schreef|geschreven|написала?|пишет",
    "كتب|लिखा|写道|寫道|書きました|のメール|のメッセージ",
)
THREAD_SEPARATOR = re.compile(
    r"-{2,} ?(?:original message|forwarded message|mensaje original|mensagem original"
    "|message d'origine|ursprüngliche nachricht|messaggio originale|oorspronkelijk bericht"
    "|исходное сообщение|الرسالة الأصلية|मूल संदेश|原始邮件|元のメッセージ) ?-{2,}"
)
HORIZONTAL_RULE = re.compile(r"[-_=*─━]{3,}")
FROM_HEADER = _compile_header("from|de|von|da|van|от|от кого|من|प्रेषक|发件人|寄件者|差出人")
DATE_HEADER = _compile_header(
    "sent|date|enviad[oa](?: el| em)?|fecha|data|envoyé|gesendet|datum|inviato|verzonden"
    "|отправлено|дата|تم الإرسال|تاريخ الإرسال|التاريخ|भेजा गया|दिनांक|发送时间|日期|送信日時|日付"
)
SUBJECT_HEADER = _compile_header(
    "subject|asunto|assunto|objet|betreff|oggetto|onderwerp|тема|الموضوع|विषय|主题|主旨|件名"
)

# Footers

_CLIENT = (
    "(?:iphone|ipad|android|samsung|galaxy|huawei|xiaomi|pixel|blackberry|outlook|yahoo|proton"
    "|mail|gmail|windows|ios|smartphone|mobile|phone|device|tablet|for|para|pour|für|per|voor|для)"
)
_CLIENT_NAME = rf"{_CLIENT}(?: {_CLIENT}){{0,4}}"
CLIENT_FOOTER = re.compile(
    "(?:sent (?:from|with|via)(?: my)?|get|enviado (?:desde|de|do)(?: mi| meu)?|obtener|obter o"
    "|envoyé (?:de|depuis|à partir de)(?: mon)?|inviato da(?:l mio)?"
    "|(?:verstuurd|verzonden) (?:vanaf|vanuit|met)(?: mijn)?|отправлено (?:с|из)(?: моего)?"
    f"|(?:تم الإرسال|أُرسلت|أرسلت|مرسل) من(?: جهاز| الـ)?|发自我的|从我的) ?{_CLIENT_NAME}"
    r"(?: الخاص بي| ?发送)?\.?"
    rf"|(?:von meinem |gesendet von |मेरे )?{_CLIENT_NAME}"
    r"(?: gesendet| से भेजा गया|から送信)\.?"
    r"|please consider the environment before printing(?: this (?:e-?mail|message))?\.?"
)
DISCLAIMER_START = re.compile(
    r"[\W_]{0,5}(?:confidential(?:ity)?(?: notice| note|:)|(?:legal )?disclaimer|legal notice"
    "|(?:(?:important|notice|note|caution|warning)(?: notice)?: )?"
    r"(?:this|the (?:information|contents?) [\w ]{0,20}this) "
    "(?:e-?mail|message|communication|transmission|electronic)(?! was| went)"
    "|if you (?:are not the|have received this)"
    "|aviso (?:legal|de confidencialidad)|est[ea] (?:mensaje|mensagem|correo|e-?mail)"
    "|la información contenida|as informações contidas"
    "|avis de confidentialité|(?:ce|cet) (?:message|courriel|e-?mail)"
    "|vertraulichkeitshinweis|(?:der inhalt )?dieser? (?:e-?mail|nachricht)"
    "|(?:quest[oa]|il presente) (?:messaggio|e-?mail|comunicazione)|le informazioni contenute"
    "|(?:de informatie in )?(?:dit|deze) (?:bericht|e-?mail)"
    "|(?:это|данное|настоящее) (?:электронное )?(?:сообщение|письмо)|информация, содержащаяся"
    "|هذه الرسالة|هذا البريد|إخلاء (?:ال)?مسؤولية|(?:यह|इस) (?:ई-?मेल|संदेश)|अस्वीकरण"
    "|免责声明|保密声明|[本此](?:电子)?邮件|(?:この|本)(?:電子|e)?メール)",
    re.IGNORECASE,
)
LEGAL_TERM = _compile_terms(
    r"confiden[tcz]i[ae]l\w*|privileg\w+|intended|recipients?|addressees?|prohibi\w+|unlawful"
    r"|unauthori[sz]ed|disclosure|liability|in error|the sender|viruses"
    r"|destinat[aá]i?r\w+|remitente|remetente|proibid\w+|interdite?s?|expéditeur"
    r"|vertraulich\w*|adressat\w*|empfänger|absender|unbefugte\w*|irrtümlich|geschützte"
    r"|riservat\w+|vietat\w+|mittente|vertrouwelijk\w*|geadresseerde\w*|afzender|verboden"
    r"|конфиденциальн\w+|адресат\w*|получател\w+|отправител\w+|запрещен\w*",
    "سري|المرسل|المستلم|المقصود|يحظر|गोपनीय|प्राप्तकर्ता|प्रेषक|निषिद्ध"
    "|保密|机密|收件人|发件人|禁止|機密|秘密|宛先|受信者|送信者|誤って",
)

# Signatures

_REGARDS = (
    "(?:with )?(?:(?:kind|kindest|best|warm|warmest|thanks (?:and|&)) )?regards|best(?: wishes)?"
    "|(?:yours )?(?:sincerely|faithfully|truly)|sincerely yours|all the best|respectfully"
    "|(?:un )?(?:cordial )?saludos?(?: cordiales)?|atentamente|cordialmente"
    "|atenciosamente|(?:com os )?(?:melhores )?cumprimentos|abraços?"
    "|(?:bien )?cordialement|(?:sincères |meilleures )?salutations(?: distinguées)?|bien à vous"
    "|(?:mit )?(?:freundliche|beste|viele|liebe|herzliche)n? grü(?:ß|ss)en?|gruß|mfg"
    "|(?:cordiali |distinti )?saluti|(?:met )?(?:vriendelijke |hartelijke )?groet(?:en)?|mvg"
    "|с уважением|с наилучшими пожеланиями|مع (?:خالص |أطيب )?(?:التحية|التحيات|تحياتي)|تحياتي"
    "|सादर|भवदीय|此致(?:敬礼)?|敬礼|祝好|顺祝商祺|敬具"
)
_THANKS = (
    "(?:many )?thanks(?: again| in advance)?|thank you|cheers|(?:muchas )?gracias|obrigad[oa]"
    "|merci|danke|vielen dank|grazie|bedankt|спасибо|شكرا|شكراً|धन्यवाद|dhanyavaa?d|谢谢"
    "|(?:よろしく|宜しく)お願い(?:いた|致)?します"
)
# Matched against the original line, since a name may follow and is recognised by its case.
SIGN_OFF = re.compile(
    rf"--$|(?:{_REGARDS}|(?P<thanks>{_THANKS}))(?:[,.!،，。！]\s*|$)", re.IGNORECASE
)
PARTICLES = frozenset(re.findall(r"\w+", "of and for at the de del da do du la di van von der y e"))
JOB_OR_COMPANY = _compile_terms(
    r"\w*manager\w*|director\w*|head of|supervisor\w*|officer|engineer|specialist\w*|consultant"
    "|ceo|cfo|cto|attorney|solicitor|customer (?:service|support|care)|ltd|llc|llp|inc|plc"
    r"|gerente|jef[ea]|responsable|abogad[oa]|atención al cliente|s\.[al]|diretora?|atendimento"
    r"|ltda|direct(?:eur|rice)|service client\w*|sarl|\w*leiter(?:in)?|geschäftsführer\w*|gmbh"
    r"|kundenservice|responsabile|direttore|servizio clienti|s\.r\.l|s\.p\.a|klantenservice|b\.v"
    "|менеджер|директор|руководитель|начальник|специалист|ооо",
    "مدير|شركة|خدمة العملاء|प्रबंधक|मैनेजर|निदेशक|लिमिटेड|经理|总监|主管|公司"
    "|会社|部長|課長|マネージャー|事業部|営業部",
)

# Evidence that a line was typed for this message, and belongs to no signature or disclaimer

FIRST_PERSON = _compile_terms(
    r"p\.? ?s|p\.?d|i(?:'m|'ll|'ve|'d| am| want| need| will| have| was)|me|my"
    "|quiero|necesito|mi|quero|preciso|meu|minha|je|j'ai|moi|ich|mich|mir|voglio|vorrei|ik|mij"
    "|я|мне|меня|хочу|mujhe",
    "أريد|اريد|أحتاج|मुझे|मैं|我要|我想|我的|给我|帮我|私|追伸",
)
REQUEST_TERM = _compile_terms(
    "i|you|your|is|was|not|no|now|please|pls|want|need|get|give|talk|speak|connect|transfer"
    "|call(?! cent)|help(?! desk)|human(?! resources)|live agent|person|escalate|urgent|asap"
    "|^(?:agent|operator|representative|supervisor)$|refund|cancel|order|invoice"
    "|por favor|hablar|falar|humano|persona|pessoa|pedido|urgente|svp|plaît|parler|passez|humain"
    "|commande|bitte|sprechen|mensch|bestellung|per favore|parlare|ordine|graag|spreken"
    "|bestelling|пожалуйста|нужен|позовите|соедините|заказ|chahiye",
    "[?!？！؟。]|[:：]$|أرجو|من فضلك|حولني|التحدث|कृपया|चाहिए|बात"
    "|请|转|找|人工|投诉|退款|订单|ください|たい|お願い|オペレーター|注文",
)
