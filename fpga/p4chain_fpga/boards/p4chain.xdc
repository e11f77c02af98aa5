# Scoped to the generated core. The board's design makes its two clocks.
#
# A register access crosses between them in the registers named crossing_*. Its data stays still
# from two cycles before it is read, so any delay up to one period of the faster clock will do.
set_max_delay -datapath_only 4.0 \
    -from [get_cells -hierarchical -filter {NAME =~ *crossing_*_reg* && IS_SEQUENTIAL}]

# Each reset passes two synchronizing registers on each side.
set_false_path -through [get_ports {axis_resetn axil_resetn}]
set_property ASYNC_REG TRUE [get_cells -hierarchical -filter {NAME =~ *stage?_reg}]
