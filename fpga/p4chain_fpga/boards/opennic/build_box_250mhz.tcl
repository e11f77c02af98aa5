# The shell runs this in the plugin's folder.
read_verilog {p4chain_opennic.v p4chain_match_ram.v}
read_verilog -sv p4chain_plugin.sv
add_files -norecurse [list p4chain_elements.v {*}[glob -nocomplain elements/*]]
read_xdc -ref p4chain_opennic p4chain.xdc
set_property PROCESSING_ORDER LATE [get_files p4chain.xdc]
