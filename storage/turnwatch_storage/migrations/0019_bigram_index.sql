-- For the history search: an inverted index, which also serves terms of two or three characters.
ALTER TABLE turns
    ADD INDEX IF NOT EXISTS by_bigrams lowerUTF8(ifNull(text, '')) TYPE text(tokenizer = ngrams(2));

ALTER TABLE turns DROP INDEX IF EXISTS by_text;

-- This runs in the background. Until it ends, turns stored earlier are scanned.
ALTER TABLE turns MATERIALIZE INDEX by_bigrams;
