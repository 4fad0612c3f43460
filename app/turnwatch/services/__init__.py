"""Application logic between the API and the pipeline. Nothing here depends on HTTP."""
