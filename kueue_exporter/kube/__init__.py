"""Reading objects from an API server or from files. It imports no scheduler."""
