"""Frozen records, codes and verdicts, for every scheduler. It knows none of them."""
