"""From a Result to rows, incidents and series."""
