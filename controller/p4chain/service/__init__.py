"""The controller as a service: what it stores, how it changes, and what it shows."""
