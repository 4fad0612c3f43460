"""The named signals that the risk is a sum of, each with the reason that is shown for it."""

# Events, counted with a fading memory. These need no knowledge of the language.
OBSERVED = {
    "bot_repeats": "the bot is repeating itself",
    "customer_repeats": "the customer is repeating themselves",
    "no_match": "the customer was not understood",
    "no_input": "no answer was heard",
    "error": "the bot reported an error",
    "low_confidence": "speech recognition is unsure",
    "reprompt": "the bot had to ask again",
    "help_request": "the customer asked for help",
}
# The same, for events that the model reads in the text.
READ = {
    "rephrasing": "the customer is rephrasing the request",
    "misunderstood": "the bot could not understand or help",
    "negative": "the customer sounds unhappy",
    "asks_for_human": "the customer asked for a person",
    "protest": "the customer is objecting or giving up",
}
# The heads' logits.
FORECAST = {
    "network": "the dialog is going the way of failed ones",
    "wording": "its wording is typical of failed dialogs",
    "completion": "the latest exchanges make completion unlikely",
    "handoff": "this turn calls for a human",
    "dissatisfaction": "the customer is likely to end up unsatisfied",
}
# Events that only the transformer reads. They come last, so a BiLSTM's columns are a prefix.
TRANSFORMER_READ = {
    "complaint": "the customer is complaining about the bot",
    "giving_up": "the customer is giving up",
    "missed_question": "the bot's reply missed the question",
    "bot_paraphrases": "the bot is giving the same answer in other words",
}
SIGNALS = OBSERVED | READ | FORECAST | TRANSFORMER_READ
EVENTS = OBSERVED | READ | TRANSFORMER_READ

CHAT, CALL, UNFAMILIAR = SITUATIONS = range(3)
