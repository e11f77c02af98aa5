"""What every layer uses: errors, addresses, YAML documents, processes and printing."""
