"""The FPGA target: a compiler from P4 to Verilog, its driver, and its simulation."""
