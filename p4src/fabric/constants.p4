// The ids and sizes that the fabric profile shares with its controller. One constant a line.

const bit<16> TRILL_ETHER_TYPE = 0x22F3;
const bit<48> ALL_RBRIDGES = 0x0180C2000040;
const bit<16> TRILL_MULTI = 0x0800;
const bit<16> TRILL_HOPS = 0x003F;
const bit<16> TRILL_VERSION_AND_OPTIONS = 0xC7C0;

// A server's cores have one address each, which differ only in the last byte.
const bit<48> CORE_MACS = 0x027035000000;

// Switch ports. On an FPGA the CPU is behind the last of the host's queues.
const bit<16> SWITCH_PORT_COPIER = 254;
const bit<16> SWITCH_PORT_CPU = 255;
const bit<16> SWITCH_PORT_FPGA_CPU = 259;

// A node's own numbers for its ports, which are also their bits in a set. The others count from 1.
const bit<8> PORT_CPU = 0;
const bit<8> PORT_COPIER = 64;
const bit<8> PORT_NONE = 65;

// Why the CPU gets a frame.
const bit<8> REASON_CONTROL = 1;
const bit<8> REASON_NEW_SOURCE = 2;
// Tells the controller's frames from whatever else the CPU's interface sends.
const bit<16> PACKET_OUT_MARK = 0x7034;

// The cells of drop_counter.
const bit<8> DROP_NONE = 0;
const bit<8> DROP_UNKNOWN_PORT = 1;
const bit<8> DROP_TRUNCATED = 2;
const bit<8> DROP_NOT_FROM_A_NEIGHBOUR = 3;
const bit<8> DROP_BAD_HEADER = 4;
const bit<8> DROP_HOP_COUNT = 5;
const bit<8> DROP_NO_ROUTE = 6;
const bit<8> DROP_REVERSE_PATH = 7;
const bit<8> DROP_WRONG_VLAN = 8;
const bit<8> DROP_NO_RECEIVER = 9;
const bit<8> DROP_CONTROL = 10;
const bit<32> DROP_CELLS = 16;

const bit<32> FABRIC_PORTS = 128;
const bit<32> FABRIC_NODES = 1024;
const bit<32> FABRIC_MEMBERSHIPS = 4096;
const bit<32> FABRIC_FLOODS = 4096;
const bit<32> FABRIC_SOURCES = 4096;
const bit<32> FABRIC_STATIONS = 16384;
const bit<32> FABRIC_PATHS = 16;
