"""What netfilter's rules mean in our terms, for `import` and `follow`."""
