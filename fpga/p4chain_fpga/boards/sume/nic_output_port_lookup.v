// p4chain in place of the lookup of NetFPGA SUME's reference NIC, with its name, parameters and
// ports. The element streams are additions, and may be left unconnected.
module nic_output_port_lookup #(
    // The core is generated for just these values. Any other fails at elaboration.
    parameter C_M_AXIS_DATA_WIDTH = 256,
    parameter C_S_AXIS_DATA_WIDTH = 256,
    parameter C_M_AXIS_TUSER_WIDTH = 128,
    parameter C_S_AXIS_TUSER_WIDTH = 128,
    parameter SRC_PORT_POS = 16,
    parameter DST_PORT_POS = 24,
    parameter C_S_AXI_DATA_WIDTH = 32,
    parameter C_S_AXI_ADDR_WIDTH = 12,  // at least 12; only the low 12 bits are decoded
    parameter C_BASEADDR = 32'h00000000,  // a multiple of 4 KiB
    parameter HAS_ELEMENTS = 0  // 1 for the element streams, in place of p4chain_elements
) (
    input axis_aclk,
    input axis_resetn,

    output [C_M_AXIS_DATA_WIDTH-1:0] m_axis_tdata,
    output [C_M_AXIS_DATA_WIDTH/8-1:0] m_axis_tkeep,
    output [C_M_AXIS_TUSER_WIDTH-1:0] m_axis_tuser,
    output m_axis_tvalid,
    input m_axis_tready,
    output m_axis_tlast,

    input [C_S_AXIS_DATA_WIDTH-1:0] s_axis_tdata,
    input [C_S_AXIS_DATA_WIDTH/8-1:0] s_axis_tkeep,
    input [C_S_AXIS_TUSER_WIDTH-1:0] s_axis_tuser,
    input s_axis_tvalid,
    output s_axis_tready,
    input s_axis_tlast,

    output [C_M_AXIS_DATA_WIDTH-1:0] m_axis_element_tdata,
    output [C_M_AXIS_DATA_WIDTH/8-1:0] m_axis_element_tkeep,
    output [C_M_AXIS_TUSER_WIDTH-1:0] m_axis_element_tuser,
    output m_axis_element_tvalid,
    input m_axis_element_tready,
    output m_axis_element_tlast,

    input [C_S_AXIS_DATA_WIDTH-1:0] s_axis_element_tdata,
    input [C_S_AXIS_DATA_WIDTH/8-1:0] s_axis_element_tkeep,
    input [C_S_AXIS_TUSER_WIDTH-1:0] s_axis_element_tuser,
    input s_axis_element_tvalid,
    output s_axis_element_tready,
    input s_axis_element_tlast,

    input S_AXI_ACLK,
    input S_AXI_ARESETN,
    input [C_S_AXI_ADDR_WIDTH-1:0] S_AXI_AWADDR,
    input S_AXI_AWVALID,
    output S_AXI_AWREADY,
    input [C_S_AXI_DATA_WIDTH-1:0] S_AXI_WDATA,
    input [C_S_AXI_DATA_WIDTH/8-1:0] S_AXI_WSTRB,  // every write sets a whole word
    input S_AXI_WVALID,
    output S_AXI_WREADY,
    output [1:0] S_AXI_BRESP,
    output S_AXI_BVALID,
    input S_AXI_BREADY,
    input [C_S_AXI_ADDR_WIDTH-1:0] S_AXI_ARADDR,
    input S_AXI_ARVALID,
    output S_AXI_ARREADY,
    output [C_S_AXI_DATA_WIDTH-1:0] S_AXI_RDATA,
    output [1:0] S_AXI_RRESP,
    output S_AXI_RVALID,
    input S_AXI_RREADY
);
  generate
    if (C_M_AXIS_DATA_WIDTH != 256 || C_S_AXIS_DATA_WIDTH != 256 || C_M_AXIS_TUSER_WIDTH != 128 ||
        C_S_AXIS_TUSER_WIDTH != 128 || SRC_PORT_POS != 16 || DST_PORT_POS != 24 ||
        C_S_AXI_DATA_WIDTH != 32 || C_S_AXI_ADDR_WIDTH < 12 || C_BASEADDR % 4096 != 0)
    begin : illegal
      p4chain_does_not_support_these_parameters error ();
    end
  endgenerate

  assign S_AXI_BRESP = 2'b00;
  assign S_AXI_RRESP = 2'b00;

  wire [255:0] data;
  wire [31:0] keep;
  wire [15:0] length;
  wire last, valid, ready;

  p4chain_elements #(
      .BYTES(32),
      .PICOSECONDS(6250)
  ) elements (
      .clk(axis_aclk),
      .resetn(axis_resetn),
      .s_axis_tdata(m_axis_element_tdata),
      .s_axis_tkeep(m_axis_element_tkeep),
      .s_axis_length(m_axis_element_tuser[15:0]),
      .s_axis_tlast(m_axis_element_tlast),
      .s_axis_tvalid(HAS_ELEMENTS == 0 && m_axis_element_tvalid),
      .s_axis_tready(ready),
      .m_axis_tdata(data),
      .m_axis_tkeep(keep),
      .m_axis_length(length),
      .m_axis_tlast(last),
      .m_axis_tvalid(valid),
      .m_axis_tready(s_axis_element_tready)
  );

  p4chain_sume core (
      .axis_aclk(axis_aclk),
      .axis_resetn(axis_resetn),
      .axil_aclk(S_AXI_ACLK),
      .axil_resetn(S_AXI_ARESETN),
      .m_axis_frames_tdata(m_axis_tdata),
      .m_axis_frames_tkeep(m_axis_tkeep),
      .m_axis_frames_tuser(m_axis_tuser),
      .m_axis_frames_tvalid(m_axis_tvalid),
      .m_axis_frames_tready(m_axis_tready),
      .m_axis_frames_tlast(m_axis_tlast),
      .s_axis_frames_tdata(s_axis_tdata),
      .s_axis_frames_tkeep(s_axis_tkeep),
      .s_axis_frames_tuser(s_axis_tuser),
      .s_axis_frames_tvalid(s_axis_tvalid),
      .s_axis_frames_tready(s_axis_tready),
      .s_axis_frames_tlast(s_axis_tlast),
      .m_axis_element_tdata(m_axis_element_tdata),
      .m_axis_element_tkeep(m_axis_element_tkeep),
      .m_axis_element_tuser(m_axis_element_tuser),
      .m_axis_element_tvalid(m_axis_element_tvalid),
      .m_axis_element_tready(HAS_ELEMENTS != 0 ? m_axis_element_tready : ready),
      .m_axis_element_tlast(m_axis_element_tlast),
      .s_axis_element_tdata(HAS_ELEMENTS != 0 ? s_axis_element_tdata : data),
      .s_axis_element_tkeep(HAS_ELEMENTS != 0 ? s_axis_element_tkeep : keep),
      .s_axis_element_tuser(HAS_ELEMENTS != 0 ? s_axis_element_tuser : {112'd0, length}),
      .s_axis_element_tvalid(HAS_ELEMENTS != 0 ? s_axis_element_tvalid : valid),
      .s_axis_element_tready(s_axis_element_tready),
      .s_axis_element_tlast(HAS_ELEMENTS != 0 ? s_axis_element_tlast : last),
      .s_axil_awaddr(S_AXI_AWADDR[11:0]),
      .s_axil_awvalid(S_AXI_AWVALID),
      .s_axil_awready(S_AXI_AWREADY),
      .s_axil_wdata(S_AXI_WDATA),
      .s_axil_wvalid(S_AXI_WVALID),
      .s_axil_wready(S_AXI_WREADY),
      .s_axil_bvalid(S_AXI_BVALID),
      .s_axil_bready(S_AXI_BREADY),
      .s_axil_araddr(S_AXI_ARADDR[11:0]),
      .s_axil_arvalid(S_AXI_ARVALID),
      .s_axil_arready(S_AXI_ARREADY),
      .s_axil_rdata(S_AXI_RDATA),
      .s_axil_rvalid(S_AXI_RVALID),
      .s_axil_rready(S_AXI_RREADY)
  );
endmodule
