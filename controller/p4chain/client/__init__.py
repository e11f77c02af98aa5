"""What a command needs to drive a running controller."""
