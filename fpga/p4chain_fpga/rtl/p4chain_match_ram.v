// One slice of a ternary table: for each value of six key bits, which entries accept it.
// Each entry's column is one LUT, used as a single-port RAM of 64 x 1.
module p4chain_match_ram #(
    parameter ENTRIES = 64  // the columns, at least 1
) (
    input clk,
    input [5:0] address,
    input [ENTRIES-1:0] columns,  // those that take `bit_in` at `address`
    input is_writing,             // 1 whenever `columns` is not 0
    input bit_in,
    output [ENTRIES-1:0] row
);
`ifndef SYNTHESIS
  // The same, a word at a time, which simulates a hundred times as fast.
  reg [ENTRIES-1:0] rows[0:63];
  always @(posedge clk)
    if (is_writing) rows[address] <= bit_in ? row | columns : row & ~columns;
  assign row = rows[address];
`else
  genvar entry;
  generate
    for (entry = 0; entry < ENTRIES; entry = entry + 1) begin : column
      (* ram_style = "distributed" *) reg bits[0:63];
      always @(posedge clk) if (columns[entry]) bits[address] <= bit_in;
      assign row[entry] = bits[address];
    end
  endgenerate
`endif
endmodule
