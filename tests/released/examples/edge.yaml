# A small site's edge: a mail server and two web servers in a DMZ, and clients behind NAT.
# `make run` replays edge.pcap through it; name your own devices to run it live.
version: 1
ports:
  lan: {device: eth0, address: [10.0.0.1/24, "2001:db8:1::1/64"]}
  dmz: {device: eth2, address: 192.168.1.1/24}
  wan:
    device: eth1
    address: [203.0.113.1/24, "2001:db8::1/64"]
    gateway: [203.0.113.254, "fe80::1"]
chains:
  - name: edge
    from: [lan, dmz, wan]
    functions:
      - nat: {forward: ["tcp 203.0.113.1:25 > 192.168.1.3:25"]}
      - balance:
          service: tcp 203.0.113.10:80
          backends: ["192.168.1.10:80", {address: "192.168.1.11:80", weight: 2}]
      - firewall:
          rules:
            - log reject tcp dst port telnet
            - allow from lan
            - allow to dmz and tcp dst port (25 or 80)
            - log deny from dmz and to lan
      - limit: {rate: 100pps, per: source, match: icmp or icmp6}
      - nat: {address: 203.0.113.1, match: to wan}
      - count: {per: [session]}
