"""Frozen records, codes and verdicts, which every scheduler shares. Their words are Kueue's."""
