// The shell includes this in its 250 MHz box.
wire p4chain_resetn;

assign mod_rst_done[15:1] = '1;

generic_reset #(
    .NUM_INPUT_CLK (1),
    .RESET_DURATION(100)
) p4chain_reset (
    .mod_rstn(mod_rstn[0]),
    .mod_rst_done(mod_rst_done[0]),
    .clk(axil_aclk),
    .rstn(p4chain_resetn)
);

wire [511:0] s_axis_element_tdata, m_axis_element_tdata;
wire [63:0] s_axis_element_tkeep, m_axis_element_tkeep;
wire [15:0] s_axis_element_tuser_size, m_axis_element_tuser_size;
wire [15:0] m_axis_element_tuser_src, m_axis_element_tuser_dst;
wire s_axis_element_tlast, s_axis_element_tvalid, s_axis_element_tready;
wire m_axis_element_tlast, m_axis_element_tvalid, m_axis_element_tready;

p4chain_elements #(
    .BYTES(64),
    .PICOSECONDS(4000)
) elements (
    .clk(axis_aclk),
    .resetn(p4chain_resetn),
    .s_axis_tdata(m_axis_element_tdata),
    .s_axis_tkeep(m_axis_element_tkeep),
    .s_axis_length(m_axis_element_tuser_size),
    .s_axis_tlast(m_axis_element_tlast),
    .s_axis_tvalid(m_axis_element_tvalid),
    .s_axis_tready(m_axis_element_tready),
    .m_axis_tdata(s_axis_element_tdata),
    .m_axis_tkeep(s_axis_element_tkeep),
    .m_axis_length(s_axis_element_tuser_size),
    .m_axis_tlast(s_axis_element_tlast),
    .m_axis_tvalid(s_axis_element_tvalid),
    .m_axis_tready(s_axis_element_tready)
);

p4chain_plugin #(
    .NUM_CMAC_PORT(NUM_CMAC_PORT),
    .NUM_PHYS_FUNC(USE_PHYS_FUNC * NUM_PHYS_FUNC),
    .NUM_QDMA(NUM_QDMA)
) p4chain (
    .s_axis_element_tuser_src('0),
    .s_axis_element_tuser_dst('0),
    .resetn(p4chain_resetn),
    .*
);
