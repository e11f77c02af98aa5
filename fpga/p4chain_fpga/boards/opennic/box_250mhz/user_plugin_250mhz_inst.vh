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

// To attach elements, connect their streams here.
p4chain_plugin #(
    .NUM_CMAC_PORT(NUM_CMAC_PORT),
    .NUM_PHYS_FUNC(USE_PHYS_FUNC * NUM_PHYS_FUNC),
    .NUM_QDMA(NUM_QDMA)
) p4chain (
    .s_axis_element_tvalid('0),
    .s_axis_element_tdata('0),
    .s_axis_element_tkeep('0),
    .s_axis_element_tlast('0),
    .s_axis_element_tuser_size('0),
    .s_axis_element_tuser_src('0),
    .s_axis_element_tuser_dst('0),
    .s_axis_element_tready(),
    .m_axis_element_tvalid(),
    .m_axis_element_tdata(),
    .m_axis_element_tkeep(),
    .m_axis_element_tlast(),
    .m_axis_element_tuser_size(),
    .m_axis_element_tuser_src(),
    .m_axis_element_tuser_dst(),
    .m_axis_element_tready('1),
    .resetn(p4chain_resetn),
    .*
);
