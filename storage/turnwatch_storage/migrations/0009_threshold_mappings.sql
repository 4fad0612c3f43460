ALTER TABLE serving MODIFY COLUMN promoted Array(Tuple(
    version String,
    digest String,
    thresholds Array(Tuple(configured Float64, effective Float64))
));
