"""The P4Runtime server of our own switches. Each brings a back end."""
