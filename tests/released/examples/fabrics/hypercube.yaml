# Eight servers in a cube. Try `p4chain lab examples/fabrics/hypercube.yaml`, or with a chain:
# `p4chain lab examples/edge.yaml --fabric examples/fabrics/hypercube.yaml`.
version: 1
nodes: [n0, n1, n2, n3, n4, n5, n6, n7]
links:
  - n0:1 n1:1
  - n2:1 n3:1
  - n4:1 n5:1
  - n6:1 n7:1
  - n0:2 n2:2
  - n1:2 n3:2
  - n4:2 n6:2
  - n5:2 n7:2
  - n0:3 n4:3
  - n1:3 n5:3
  - n2:3 n6:3
  - n3:3 n7:3
hosts:
  h0: {at: "n0:4", address: 10.9.0.1/24}
  h1: {at: "n1:4", address: 10.9.0.2/24}
  h2: {at: "n2:4", address: 10.9.0.3/24}
  h3: {at: "n3:4", address: 10.9.0.4/24}
  h4: {at: "n4:4", address: 10.9.0.5/24}
  h5: {at: "n5:4", address: 10.9.0.6/24}
  h6: {at: "n6:4", address: 10.9.0.7/24}
  h7: {at: "n7:4", address: 10.9.0.8/24}
chain:
  switch: n0:5
  workers:
    1: n3:5  # two links from the switch
    2: n7:5  # three
