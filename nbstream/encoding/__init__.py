"""Records to ids: cells, tokens, bins and the vocabulary."""
