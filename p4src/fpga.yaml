# How large the tables are on an FPGA. These sizes take under half of a NetFPGA SUME.
version: 1
tables:
  classes:
    entries: 1728
    narrow:  # enough for IPv4 rules, at a quarter of the cost
      entries: 1408
      fields: [port, to, family, protocol, src_port, dst_port, src_high/32, dst_high/32, tcp_flags, generation]
  ports: 64
  routes: 128
  src_roles: 64
  dst_roles: 64
counters:
  class_counter: 4096  # a change needs cells for the old classes and the new
