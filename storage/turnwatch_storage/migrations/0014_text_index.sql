-- For the history search. Turns stored earlier are searched without it until their parts merge.
ALTER TABLE turns
    ADD INDEX IF NOT EXISTS by_text lowerUTF8(ifNull(text, ''))
        TYPE ngrambf_v1(4, 16384, 1, 0) GRANULARITY 1;
