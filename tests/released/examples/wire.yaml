# A stateless filter in a cable. The pipeline decides every packet alone.
version: 1
ports:
  inside: {device: eth0}
  outside: {device: eth1}
chains:
  - name: filter
    from: [inside, outside]
    functions:
      - firewall: {file: wire.rules, stateful: false}
      - count
