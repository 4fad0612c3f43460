"""The columns of the transformer's output, and of the encoding made from it."""

# The first six are the columns of `model.heads.CUES`, which the BiLSTM has too.
SENTIMENT_CUES = ("negative", "neutral", "positive")
SHARED_CUES = (*SENTIMENT_CUES, "asks_for_human", "misunderstood", "alarming")
# Dialog files have no labels for these, so only a pretrained encoder has them.
PRETRAINED_CUES = (
    *("urgent", "complaint", "giving_up", "correction"),
    *("acceptance", "offer", "unreadable"),
)
CUE_NAMES = SHARED_CUES + PRETRAINED_CUES
CUE_COLUMN = {name: index for index, name in enumerate(CUE_NAMES)}

MEANING_WIDTH = 128
START_TOKEN, PADDING_TOKEN, END_TOKEN, UNKNOWN_TOKEN = range(4)
MAX_WINDOW_TOKENS = 64  # with the start and end tokens

# A unit sentence vector, the cues' logits, and a hash of the numbers in the text (0 for none).
ENCODING_WIDTHS = (MEANING_WIDTH, len(SHARED_CUES), len(PRETRAINED_CUES), 1)
