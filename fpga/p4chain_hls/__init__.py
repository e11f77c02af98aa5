"""Elements for Vitis HLS, and the graphs that join them."""
