"""From a Result to the series of a scrape."""
