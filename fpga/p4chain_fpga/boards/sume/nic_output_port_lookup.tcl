# Packages this folder as the IP core that the reference NIC asks for.
create_project -force nic_output_port_lookup ./synth -part xc7vx690t-3-ffg1761
add_files -norecurse {nic_output_port_lookup.v p4chain_sume.v p4chain_match_ram.v}
add_files -norecurse [list p4chain_elements.v {*}[glob -nocomplain elements/*]]
add_files -fileset constrs_1 -norecurse p4chain.xdc
set_property SCOPED_TO_REF p4chain_sume [get_files p4chain.xdc]
set_property PROCESSING_ORDER LATE [get_files p4chain.xdc]
set_property top nic_output_port_lookup [current_fileset]
update_compile_order -fileset sources_1

ipx::package_project -root_dir . -vendor NetFPGA -library NetFPGA -taxonomy /NetFPGA/Generic
set core [ipx::current_core]
set_property name nic_output_port_lookup $core
set_property version 1.00 $core
set_property description {p4chain's pipeline} $core
foreach stream {s_axis m_axis s_axis_element m_axis_element} {
    ipx::associate_bus_interfaces -busif $stream -clock axis_aclk $core
}
ipx::check_integrity $core
ipx::save_core $core
close_project
file delete -force ./synth
