# Programs the one FPGA on this machine's JTAG cable with the bitstream that is given as argument.
if {[catch open_hw_manager]} open_hw
connect_hw_server
open_hw_target
set devices [get_hw_devices -filter {PART =~ xc7v* || PART =~ xcu* || PART =~ xcv*}]
if {[llength $devices] != 1} {
    error "expected one FPGA on the cable, and found: $devices"
}
set_property PROGRAM.FILE [lindex $argv 0] $devices
program_hw_devices $devices
