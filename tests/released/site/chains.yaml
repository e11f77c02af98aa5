# The file that the controller was started with.
version: 1
ports:
  lan: {device: "net_null0,no-rx=1"}
  wan: {device: "net_null1,no-rx=1"}
chains:
  - name: edge
    from: lan
    to: wan
    functions:
      - balance: {service: "tcp 198.51.100.10:80", backends: ["198.51.100.11:80"]}
      - firewall: {file: edge.rules}  # beside this file
      - nat: {address: 203.0.113.1}
      - count: {per: [session]}
