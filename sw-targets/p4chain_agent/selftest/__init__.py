"""`p4chain selftest`: frames between two ports that are cabled to each other."""
