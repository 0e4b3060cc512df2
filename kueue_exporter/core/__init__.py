"""Jobs, troubles and incidents, for every scheduler. It knows none of them."""
