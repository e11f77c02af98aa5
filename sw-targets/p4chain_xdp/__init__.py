"""The XDP programs in front of AF_XDP ports, and what loads and fills them."""
