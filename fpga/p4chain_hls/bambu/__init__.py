"""Elements as Verilog, by the open HLS compiler Bambu, and that Verilog against their C++."""
