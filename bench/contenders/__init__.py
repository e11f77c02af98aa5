"""The programs that are compared, each behind the interface in base.py."""
