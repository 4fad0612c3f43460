"""One inference worker for many clients. A client needs no torch."""
