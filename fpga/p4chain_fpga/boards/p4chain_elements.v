// What stands at the P4 core's element port. With P4CHAIN_GRAPH, which `make bitstream` defines, it is
// what Vitis HLS makes of chain.graph. Otherwise it discards every frame.
module p4chain_elements #(
    parameter BYTES = 32,  // in a beat
    parameter PICOSECONDS = 6250  // in a cycle
) (
    input clk,
    input resetn,

    input [8*BYTES-1:0] s_axis_tdata,
    input [BYTES-1:0] s_axis_tkeep,
    input [15:0] s_axis_length,  // of the frame, with its first beat
    input s_axis_tlast,
    input s_axis_tvalid,
    output s_axis_tready,

    output [8*BYTES-1:0] m_axis_tdata,
    output [BYTES-1:0] m_axis_tkeep,
    output [15:0] m_axis_length,
    output m_axis_tlast,
    output m_axis_tvalid,
    input m_axis_tready
);
`ifndef P4CHAIN_GRAPH
  assign s_axis_tready = 1'b1;
  assign {m_axis_tdata, m_axis_tkeep, m_axis_length, m_axis_tlast, m_axis_tvalid} = 0;
`else
  localparam USER_BITS = BYTES == 32 ? 128 : 48;
  localparam [31:0] WHOLE = PICOSECONDS / 1000;
  localparam [31:0] PART = PICOSECONDS % 1000;

  // Nanoseconds. No reset turns it back, since the elements keep their deadlines through one.
  reg [63:0] now = 0;
  reg [10:0] fraction = 0;
  reg carries = 0;
  wire [10:0] sum = fraction + PART[10:0];

  always @(posedge clk) begin
    carries <= sum >= 1000;
    fraction <= sum >= 1000 ? sum - 11'd1000 : sum;
    now <= now + {32'd0, WHOLE} + {63'd0, carries};
  end

  // Both boards make their resets from the registers' clock.
  (* ASYNC_REG = "TRUE" *) reg [1:0] is_running = 0;
  always @(posedge clk) is_running <= {is_running[0], resetn};

  wire [USER_BITS-1:0] user;
  assign m_axis_length = user[15:0];

  /* verilator lint_off PINCONNECTEMPTY */
  p4chain_chain graph (
      .ap_clk(clk),
      .ap_rst_n(is_running[1]),
      .now(now),
      .from_core_TDATA(s_axis_tdata),
      .from_core_TKEEP(s_axis_tkeep),
      .from_core_TSTRB(s_axis_tkeep),
      .from_core_TUSER({{USER_BITS - 16{1'b0}}, s_axis_length}),
      .from_core_TLAST(s_axis_tlast),
      .from_core_TVALID(s_axis_tvalid),
      .from_core_TREADY(s_axis_tready),
      .to_core_TDATA(m_axis_tdata),
      .to_core_TKEEP(m_axis_tkeep),
      .to_core_TSTRB(),
      .to_core_TUSER(user),
      .to_core_TLAST(m_axis_tlast),
      .to_core_TVALID(m_axis_tvalid),
      .to_core_TREADY(m_axis_tready),
      .to_dropped_TDATA(),
      .to_dropped_TKEEP(),
      .to_dropped_TSTRB(),
      .to_dropped_TUSER(),
      .to_dropped_TLAST(),
      .to_dropped_TVALID(),
      .to_dropped_TREADY(1'b1)
  );
  /* verilator lint_on PINCONNECTEMPTY */
`endif
endmodule
