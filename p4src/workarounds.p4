// What p4c-dpdk needs. tests/test_p4_output.py checks its output for each of these faults.
//
// - It propagates a plain copy into every later use and spends a new temporary on each, which
//   soon passes the 256 bytes of metadata that DPDK's pipeline survives. It leaves "x = x op y"
//   alone, so COPY clears the target with two shifts by half its width and then ors the value in.
// - If a control sets a field once and reads it once, the read gets that value, whatever an action
//   has set in between. Give such a field its first value in an action.
// - In "a && b < c" it loses the comparison. Nest the conditions.
// - It crashes on "!a" beside && or ||.

#define COPY(target, bits, value)          \
    target = target >> (bits / 2);         \
    target = target >> (bits / 2);         \
    target = target | (bit<bits>)value;
