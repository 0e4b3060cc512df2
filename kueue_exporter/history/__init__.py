"""The jobs that have ended, kept in SQLite."""
