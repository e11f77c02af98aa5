# A web cache and a SOCKS proxy for an office. In `p4chain lab examples/proxy.yaml`, try
# `lan curl -i wan` and `lan curl --socks5 10.0.0.1:1080 wan`.
version: 1
ports:
  lan: {device: eth0, address: 10.0.0.1/24}
  wan: {device: eth1, address: 203.0.113.1/24, gateway: 203.0.113.254}
chains:
  - name: office
    from: lan
    functions:
      - socks: {service: "tcp 10.0.0.1:1080"}
      - firewall: {rules: [allow tcp dst port (80 or 443), allow icmp]}
      - cache: {memory: 64MiB}
      - nat: {address: 203.0.113.1}
