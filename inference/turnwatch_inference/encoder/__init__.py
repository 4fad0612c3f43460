"""The pretrained utterance encoder: a small multilingual transformer, run once for each text."""
