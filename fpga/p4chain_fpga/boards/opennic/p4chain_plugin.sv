// p4chain as the user logic of OpenNIC's 250 MHz box, whose signals its ports are named after.
`timescale 1ns / 1ps

`define P4CHAIN_STREAM(pins, lane) \
      .pins``_tvalid(lane.valid), .pins``_tdata(lane.data), .pins``_tkeep(lane.keep), \
      .pins``_tlast(lane.last), .pins``_tuser({lane.dst, lane.src, lane.size})
`define P4CHAIN_LANE(name, n) \
      `P4CHAIN_STREAM(s_axis_``name, entering[n]), .s_axis_``name``_tready(may_enter[n]), \
      `P4CHAIN_STREAM(m_axis_``name, leaving[n]), .m_axis_``name``_tready(may_leave[n])
`define P4CHAIN_PART(pins, n) { \
      pins``_tvalid[n], pins``_tdata[512*n+:512], pins``_tkeep[64*n+:64], pins``_tlast[n], \
      pins``_tuser_size[16*n+:16], pins``_tuser_src[16*n+:16], pins``_tuser_dst[16*n+:16]}
// Joins a lane of the core to stream n of the box. A lane that the box lacks loses what it gets.
`define P4CHAIN_JOIN(lane, from, to, n, count) \
    if (n < count) begin : present \
      assign entering[lane] = `P4CHAIN_PART(from, n); \
      assign from``_tready[n] = may_enter[lane]; \
      assign `P4CHAIN_PART(to, n) = leaving[lane]; \
      assign may_leave[lane] = to``_tready[n]; \
    end else begin : absent \
      assign entering[lane] = '0; \
      assign may_leave[lane] = 1'b1; \
    end

module p4chain_plugin #(
    parameter int NUM_CMAC_PORT = 2,  // 1 or 2: switch ports 0 and 1
    parameter int NUM_PHYS_FUNC = 4,  // 1 to 4: switch ports 256 to 259
    parameter int NUM_QDMA = 1  // only 1
) (
    input [NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tvalid,
    input [512*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tdata,
    input [64*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tkeep,
    input [NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tlast,
    input [16*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tuser_size,
    input [16*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tuser_src,
    input [16*NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tuser_dst,
    output [NUM_PHYS_FUNC-1:0] s_axis_qdma_h2c_tready,

    output [NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tvalid,
    output [512*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tdata,
    output [64*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tkeep,
    output [NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tlast,
    output [16*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tuser_size,
    output [16*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tuser_src,
    output [16*NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tuser_dst,
    input [NUM_PHYS_FUNC-1:0] m_axis_qdma_c2h_tready,

    input [NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tvalid,
    input [512*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tdata,
    input [64*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tkeep,
    input [NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tlast,
    input [16*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tuser_size,
    input [16*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tuser_src,
    input [16*NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tuser_dst,
    output [NUM_CMAC_PORT-1:0] s_axis_adap_rx_250mhz_tready,

    output [NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tvalid,
    output [512*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tdata,
    output [64*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tkeep,
    output [NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tlast,
    output [16*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tuser_size,
    output [16*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tuser_src,
    output [16*NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tuser_dst,
    input [NUM_CMAC_PORT-1:0] m_axis_adap_tx_250mhz_tready,

    input [0:0] s_axis_element_tvalid,
    input [511:0] s_axis_element_tdata,
    input [63:0] s_axis_element_tkeep,
    input [0:0] s_axis_element_tlast,
    input [15:0] s_axis_element_tuser_size,
    input [15:0] s_axis_element_tuser_src,
    input [15:0] s_axis_element_tuser_dst,
    output [0:0] s_axis_element_tready,

    output [0:0] m_axis_element_tvalid,
    output [511:0] m_axis_element_tdata,
    output [63:0] m_axis_element_tkeep,
    output [0:0] m_axis_element_tlast,
    output [15:0] m_axis_element_tuser_size,
    output [15:0] m_axis_element_tuser_src,
    output [15:0] m_axis_element_tuser_dst,
    input [0:0] m_axis_element_tready,

    input s_axil_awvalid,
    input [31:0] s_axil_awaddr,
    output s_axil_awready,
    input s_axil_wvalid,
    input [31:0] s_axil_wdata,
    output s_axil_wready,
    output s_axil_bvalid,
    output [1:0] s_axil_bresp,
    input s_axil_bready,
    input s_axil_arvalid,
    input [31:0] s_axil_araddr,
    output s_axil_arready,
    output s_axil_rvalid,
    output [31:0] s_axil_rdata,
    output [1:0] s_axil_rresp,
    input s_axil_rready,

    input axil_aclk,
    input axis_aclk,
    input resetn
);
  if (NUM_CMAC_PORT < 1 || NUM_CMAC_PORT > 2 || NUM_PHYS_FUNC < 1 || NUM_PHYS_FUNC > 4 ||
      NUM_QDMA != 1) begin : illegal
    p4chain_does_not_support_these_parameters error ();
  end

  typedef struct packed {
    logic valid;
    logic [511:0] data;
    logic [63:0] keep;
    logic last;
    logic [15:0] size, src, dst;
  } beat_t;

  // Two MACs, four host functions, and the elements.
  beat_t entering[7], leaving[7];
  wire [6:0] may_enter, may_leave;

  for (genvar n = 0; n < 2; n++) begin : mac
    `P4CHAIN_JOIN(n, s_axis_adap_rx_250mhz, m_axis_adap_tx_250mhz, n, NUM_CMAC_PORT)
  end
  for (genvar n = 0; n < 4; n++) begin : host
    `P4CHAIN_JOIN(2 + n, s_axis_qdma_h2c, m_axis_qdma_c2h, n, NUM_PHYS_FUNC)
  end
  `P4CHAIN_JOIN(6, s_axis_element, m_axis_element, 0, 1)

  assign s_axil_bresp = 2'b00;
  assign s_axil_rresp = 2'b00;

  p4chain_opennic core (
      `P4CHAIN_LANE(mac0, 0),
      `P4CHAIN_LANE(mac1, 1),
      `P4CHAIN_LANE(host0, 2),
      `P4CHAIN_LANE(host1, 3),
      `P4CHAIN_LANE(host2, 4),
      `P4CHAIN_LANE(host3, 5),
      `P4CHAIN_LANE(element, 6),
      .s_axil_awaddr(s_axil_awaddr[11:0]),
      .s_axil_araddr(s_axil_araddr[11:0]),
      .axis_resetn(resetn),
      .axil_resetn(resetn),
      .*
  );
endmodule
