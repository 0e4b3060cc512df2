class ExporterError(Exception):
    """A failure that the user can fix. Its message is one line, names the cause and holds no credential."""
