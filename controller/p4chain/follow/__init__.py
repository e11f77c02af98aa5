"""`p4chain follow`: what of Linux's own forwarding the pipeline can do in its place."""
