// What stands at the core's element port if there are no elements. It discards every frame.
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
  assign s_axis_tready = 1'b1;
  assign {m_axis_tdata, m_axis_tkeep, m_axis_length, m_axis_tlast, m_axis_tvalid} = 0;
endmodule
