// The shell reads this file. p4chain is the only slave in the box, so it needs no address map.
