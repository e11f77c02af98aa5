# Sizes at which the pipeline fits an ECP5, for nextpnr.
tables:
  {classes: 2, ports: 2, routes: 2, src_roles: 2, dst_roles: 2, buckets: 16, exits: 16, flows: 2, neighbours: 2}
counters: {class_counter: 256, flow_counter: 16}
