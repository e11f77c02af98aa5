"""The generated Verilog under Verilator."""
