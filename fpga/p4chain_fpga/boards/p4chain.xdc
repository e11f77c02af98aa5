# Scoped to the generated core, and read late, since the board's design makes its two clocks.
set stream_clock [get_clocks -of_objects [get_ports axis_aclk]]
set bus_clock [get_clocks -of_objects [get_ports axil_aclk]]
set period [get_property -min PERIOD $stream_clock]

# A register access crosses between them in the registers named crossing_*. Its data stays still
# from two cycles before it is read, so any delay up to one period of the faster clock will do.
# Their paths within one clock keep their usual timing.
set asked [get_cells -hierarchical -regexp {.*crossing_(request|is_write|word|written)_reg.*}]
set answered [get_cells -hierarchical -regexp {.*crossing_(answer|read)_reg.*}]
set_max_delay -datapath_only -from [filter $asked IS_SEQUENTIAL] -to $stream_clock $period
set_max_delay -datapath_only -from [filter $answered IS_SEQUENTIAL] -to $bus_clock $period

# Each reset passes two synchronizing registers on each side.
set_false_path -through [get_ports {axis_resetn axil_resetn}]
set_property ASYNC_REG TRUE [get_cells -hierarchical -regexp {.*stage[01]_reg}]
