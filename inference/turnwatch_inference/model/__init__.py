"""The live model: RSSN, two linear n-gram models, and the risk that they add up to."""
