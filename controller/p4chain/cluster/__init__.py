"""Which core has each bucket, and how that follows the load and the servers."""
