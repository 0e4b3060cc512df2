"""TLS and passwords."""
