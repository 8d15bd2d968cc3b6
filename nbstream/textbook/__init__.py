"""Naive Bayes as the textbook has it: one count table, no learnt weights, no forgetting."""
