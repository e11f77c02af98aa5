// The one source of the ids and sizes that the pipeline, the controller and the workers share.
// Python reads this file and generates the C++ header from it, so keep to one constant a line.

const bit<8> FAMILY_OTHER = 0;
const bit<8> FAMILY_IPV4 = 1;
const bit<8> FAMILY_IPV6 = 2;
const bit<8> FAMILY_ARP = 3;
const bit<8> FAMILY_RARP = 4;

// The value of key.to where no route leads anywhere.
const bit<8> NO_PORT = 255;
// The value of key.port for a switch port that leads to workers.
const bit<8> WORKER_PORT = 254;
// Set in key.vlan and key.inner_vlan beside the id, since 0 is a legal id.
const bit<16> VLAN_PRESENT = 0x1000;

// Classes that the pipeline gives out itself. The controller's start at CLASS_FIRST_PLANNED.
const bit<24> CLASS_UNCLASSIFIED = 0;
const bit<24> CLASS_TRUNCATED = 1;
const bit<24> CLASS_VLAN_DEPTH = 2;
const bit<24> CLASS_BAD_IP_HEADER = 3;
const bit<24> CLASS_EXTENSION_HEADERS = 4;
const bit<24> CLASS_BAD_TRANSPORT_HEADER = 5;
const bit<24> CLASS_NO_ROUTE = 6;
const bit<24> CLASS_UNKNOWN_PORT = 7;
const bit<24> CLASS_FIRST_PLANNED = 16;

const bit<8> VERDICT_DROP = 0;
const bit<8> VERDICT_FORWARD = 1;
const bit<8> VERDICT_CORE = 2;

// Which packets at a port might belong to a session, whatever their class says.
// Each level takes in the ones before it.
const bit<8> SESSIONS_NONE = 0;
const bit<8> SESSIONS_ICMP_ERRORS = 1;
const bit<8> SESSIONS_TO_POOL = 2;
const bit<8> SESSIONS_ANY = 3;

// The end of a packet with the higher role picks the bucket.
const bit<8> ROLE_SERVICE = 0;
const bit<8> ROLE_PLAIN = 1;
const bit<8> ROLE_INSIDE = 2;
const bit<8> ROLE_POOL = 3;

const bit<32> MAX_PORTS = 64;
const bit<32> MAX_CORES = 64;
const bit<32> MAX_BUCKETS = 256;
const bit<32> MAX_ROUTES = 4096;
const bit<32> MAX_ROLES = 4096;
const bit<32> MAX_CLASSES = 262144;
const bit<32> MAX_ENTRIES = 524288;
const bit<32> PORT_ENTRIES = 512;
const bit<32> NEIGHBOUR_ENTRIES = 4096;
// A session has two entries, and one cell in each register of gate.p4.
const bit<32> FLOW_TABLE_ENTRIES = 4096;
const bit<32> FLOW_TABLE_SESSIONS = 2048;

// How a flow entry checks TCP's windows.
const bit<8> TRACKING_NONE = 0;
const bit<8> TRACKING_STRICT = 1;
const bit<8> TRACKING_LOOSE = 2;
// However small the window is, an acknowledgement may be this far behind.
const bit<32> TRACKING_LEAST_ACK_LAG = 66000;

// What a worker tells a gate. FLOW_ORDER_NONE marks a packet that the gate has held.
const bit<8> FLOW_ORDER_NONE = 0;
const bit<8> FLOW_ORDER_OPEN = 1;
const bit<8> FLOW_ORDER_HOLD = 2;
const bit<8> FLOW_ORDER_READ = 3;
// Only for routing_gate.p4.
const bit<8> FLOW_ORDER_FORCE = 4;
const bit<8> FLOW_ORDER_STOP = 5;

// The software switch's numbers for what lies behind its ports.
const bit<16> SWITCH_PORT_FIRST_CORE = 256;
const bit<16> SWITCH_PORT_DROPPED = 510;
const bit<32> SWITCH_PORTS = 511;

// The shifts of the endpoint hash, in the order that hash.p4 uses them.
const bit<8> HASH_HIGH_RIGHT = 33;
const bit<8> HASH_HIGH_LEFT = 21;
const bit<8> HASH_LOW_RIGHT = 29;
const bit<8> HASH_LOW_LEFT = 11;
const bit<8> HASH_PORT_LEFT = 37;
const bit<8> HASH_PORT_RIGHT = 7;
const bit<8> HASH_SPREAD_LEFT = 17;
const bit<8> HASH_SPREAD_RIGHT = 23;
const bit<8> HASH_LAST_LEFT = 5;
const bit<8> HASH_LAST_RIGHT = 32;
const bit<8> HASH_BUCKET_RIGHT = 40;

// NSH (RFC 8300): version 0, TTL 63, six words, MD type 1, Ethernet inside.
const bit<16> TAG_ETHER_TYPE = 0x894F;
const bit<32> TAG_NSH_BASE = 0x0FC60103;
const bit<48> TAG_SOURCE_MAC = 0x027034FF0000;
// The class of a packet that one worker hands to another, with a note after the frame.
const bit<24> TAG_CLASS_DETOUR = 0xFFFFFF;
// The class of a frame that has flow_h after its tag.
const bit<24> TAG_CLASS_FLOW = 0xFFFFF9;
// The tag and flow_h.
const bit<16> SHORTEST_FLOW_ORDER = 90;
// The tag and an Ethernet header.
const bit<16> SHORTEST_TAGGED_FRAME = 52;
