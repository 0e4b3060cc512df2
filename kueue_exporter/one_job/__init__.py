"""Reading only what the answer about one job needs, and waiting for that job."""
